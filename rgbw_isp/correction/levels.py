"""From a file's samples to linear values with black at 0 and white at 1."""

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.base.notes import note
from rgbw_isp.calibration.levels import estimate_saturation, estimate_white, peak_of, shift_of
from rgbw_isp.calibration.profiles import with_spreads_scaled
from rgbw_isp.calibration.resolver import resolve, with_stated
from rgbw_isp.correction.calibrated import with_calibrated_noise, without_fixed_patterns
from rgbw_isp.correction.clipping import mark_saturated
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.maps import apply_maps
from rgbw_isp.model.profile import BlackLevel

# The history of a frame that is levelled outside a pipeline, so that one can take it from there.
READ_STAGES = ("read", "linearize", "levels")


def _table_for(frame: Frame, table: np.ndarray) -> np.ndarray:
    """A user's table, made to cover the samples. DNG gives all beyond a table its last entry."""
    shift = shift_of(frame, len(table) - 1)
    if shift > 1:
        note(
            f"the samples stand at the top of 16 bits, so each is divided by {shift} for the table"
        )
    elif (peak := peak_of(frame.pixels)) >= len(table):
        raise InputError(
            f"the linearisation table has {len(table)} entries, but the samples reach {peak:g}"
        )
    elif beyond := np.count_nonzero(frame.pixels >= len(table)):
        note(f"{beyond} hot samples lie beyond the linearisation table, and get its last entry")
    return table.repeat(shift)


def linearize(frame: Frame) -> Frame:
    """Undo companding: sample n becomes table[n]."""
    stated, source = frame.sensor.fact("linearization")
    if stated is None:
        return frame
    if frame.pixels.dtype.kind == "f":
        raise InputError("a linearisation table needs integer samples, but these are floats")
    table = np.asarray(stated, np.float32)
    if source != "file":
        table = _table_for(frame, table)
        if frame.sensor.fact("white").source in ("file", "assumed"):
            # The file's white level, if it has one, is in the units that this table replaces.
            frame = frame.with_sensor(white=np.max(stated))
    fact = Fact(f"table of {len(stated)} entries", source)
    return frame.with_pixels(table.take(frame.pixels, mode="clip")).noting(linearization=fact)


def _in_the_samples_units(frame: Frame) -> Frame:
    """Levels may be stated in a sensor's counts, while the file has them at the top of 16 bits."""
    (white, source), (black, black_source) = map(frame.sensor.fact, ("white", "black"))
    shift = 1 if white is None else shift_of(frame, np.max(white))
    if shift == 1:
        return frame
    note(f"the samples stand at the top of 16 bits, so the levels are multiplied by {shift}")
    if black is not None and (black_source == source or black.block.max() < np.max(white) / 8):
        black = BlackLevel._make(None if part is None else part * shift for part in black)
    sensor = with_spreads_scaled(frame.sensor, shift)
    return frame.replace(sensor=sensor.replace(white=np.multiply(white, shift), black=black))


def _note_doubtful_levels(frame: Frame, black: Fact, white: Fact) -> None:
    is_counts = np.max(white.value) > 1
    if black.source == "assumed" and is_counts:
        note("the file states no black level, so it is taken as 0. Pass --black if that is wrong")
    if not (is_counts and frame.clips and frame.pixels.dtype.kind in "ui"):
        return
    if white.source != "estimate" and frame.pixels.max() > 2 * np.max(white.value):
        peak = peak_of(frame.pixels)
        if peak > 2 * np.max(white.value):
            note(f"the samples reach {peak:g}, far above the white level: check --white")
    if black.source == "profile" and frame.pixels[::16].mean() < black.value.block.min() * 0.75:
        note("the samples lie far below the profile's black level: is it for this sensor mode?")
    if white.source == "assumed" and (peak := peak_of(frame.pixels)) < np.max(white.value) / 4:
        note(
            f"the DNG states no white level, so it is {np.max(white.value):g}, but the samples "
            f"reach only {peak:g}. Pass --white if they have fewer bits"
        )


@np.errstate(all="ignore")  # an overflow is refused below, in words
def apply_levels(frame: Frame) -> Frame:
    """Scale black to 0 and white to 1, without clipping, and find where the sensor saturated."""
    frame, (height, width) = _in_the_samples_units(frame), frame.pixels.shape[:2]
    black_fact = resolve(frame.sensor.fact("black"), assumed=BlackLevel(np.zeros((1, 1, 1))))
    black = black_fact.value
    block = black.block.astype(np.float32)
    by_row, by_column = (
        np.zeros(size, np.float32) if deltas is None else deltas.astype(np.float32)
        for deltas, size in ((black.by_row, height), (black.by_column, width))
    )
    highest_black = block.max((0, 1)) + by_row.max() + by_column.max()
    white_fact = resolve(
        frame.sensor.fact("white"), estimate=lambda: estimate_white(frame, highest_black.max())
    )
    span = np.asarray(white_fact.value, np.float64) - highest_black
    if not (span > 0).all():
        raise InputError(
            f"the black level ({highest_black.max():g}) must be below the white level "
            f"({np.min(white_fact.value):g})"
        )
    _note_doubtful_levels(frame, black_fact, white_fact)

    samples = np.atleast_3d(frame.pixels)
    values = np.empty(samples.shape, np.float32)
    for phase, row in enumerate(block):
        rows = slice(phase, None, len(block))
        np.subtract(
            samples[rows],
            row[np.arange(width) % len(row)] + by_column[:, None],
            out=values[rows],
            dtype=np.float32,
        )
    if by_row.any():
        values -= by_row[:, None, None]
    values /= span.astype(np.float32)
    check_magnitude("the samples, over the white level,", values)
    apply_maps(values, frame.sensor.value_maps or ())

    has_high_range = frame.pixels.dtype.kind == "f" and frame.clips and peak_of(values) > 1.5
    frame = frame.with_pixels(
        values.reshape(frame.pixels.shape), kind=Kind.RAW, clips=frame.clips and not has_high_range
    )
    frame = frame.replace(sensor=with_stated(frame.sensor, white=white_fact))  # for a flat frame
    if frame.clips and frame.encoding == "linear" and (level := estimate_saturation(frame)):
        frame = frame.replace(saturation=level).noting(saturation=Fact(level, "estimate"))
    if frame.clips and frame.has_layout:
        frame = frame.replace(image=mark_saturated(frame.raw, frame.saturation))
    frame = without_fixed_patterns(frame, samples[..., 0], float(span.max()))
    frame = with_calibrated_noise(frame, float(span.max()))
    return frame.noting(black=Fact(black.block, black_fact.source), white=white_fact)
