"""From a file's samples to linear values with black at 0 and white at 1."""

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.calibration.levels import estimate_white, peak_of
from rgbw_isp.calibration.resolver import resolve, with_stated
from rgbw_isp.correction.clipping import mark_saturated
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.profile import BlackLevel

# The history of a frame that is levelled outside a pipeline, so that one can take it from there.
READ_STAGES = ("read", "linearize", "levels")


def linearize(frame: Frame) -> Frame:
    """Undo companding: sample n becomes table[n], and the last entry serves all beyond it."""
    table, source = frame.sensor.fact("linearization")
    if table is None:
        return frame
    if frame.pixels.dtype.kind == "f":
        raise InputError("a linearisation table needs integer samples, but these are floats")
    if source != "file" and frame.sensor.fact("white").source == "file":
        # The file's white level, if it has one, is in the units that this table replaces.
        frame = frame.with_sensor(white=np.max(table))
    values = np.asarray(table, np.float32).take(frame.pixels, mode="clip")
    fact = Fact(f"table of {len(table)} entries", source)
    return frame.with_pixels(values).noting(linearization=fact)


@np.errstate(all="ignore")  # an overflow is refused below, in words
def apply_levels(frame: Frame) -> Frame:
    """Scale black to 0 and white to 1, without clipping, and mark clipped W sites."""
    height, width = frame.pixels.shape[:2]
    black, black_source = resolve(
        frame.sensor.fact("black"), assumed=BlackLevel(np.zeros((1, 1, 1)))
    )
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
    for value_map in frame.sensor.value_maps or ():
        part = values[value_map.region.rows, value_map.region.columns, value_map.region.planes]
        part[...] = np.interp(part, np.linspace(0, 1, len(value_map.curve)), value_map.curve)

    has_high_range = frame.pixels.dtype.kind == "f" and frame.clips and peak_of(values) > 1.5
    frame = frame.with_pixels(
        values.reshape(frame.pixels.shape), kind=Kind.RAW, clips=frame.clips and not has_high_range
    )
    frame = frame.replace(sensor=with_stated(frame.sensor, white=white_fact))  # for a flat frame
    if frame.clips and frame.has_layout:
        frame = frame.replace(image=mark_saturated(frame.raw))
    return frame.noting(black=Fact(black.block, black_source), white=white_fact)
