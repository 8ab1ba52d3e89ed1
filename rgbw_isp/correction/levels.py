"""From a file's samples to linear values with black at 0 and white at 1."""

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.base.notes import note
from rgbw_isp.model.frame import Fact, Frame, Kind, first_known
from rgbw_isp.model.layouts import WHITE

# The history of a frame that is levelled outside a pipeline, so that one can take it from there.
READ_STAGES = ("read", "linearize", "levels")
_USUAL_DEPTHS = (10, 12, 14, 16, 20, 24, 32)
# Sensors level off a little under their nominal white.
CLIP_LEVEL = 0.99


def linearize(frame: Frame, table: ArrayLike | None = None) -> Frame:
    """Undo companding: sample n becomes table[n], and the last entry serves all beyond it."""
    chosen = first_known(table, frame.tags.linearization)
    if chosen.value is None:
        return frame
    if frame.pixels.dtype.kind == "f":
        raise InputError("a linearisation table needs integer samples, but these are floats")
    values = np.asarray(chosen.value, np.float32)
    frame = frame.retag(linearization=values)
    if table is not None:
        # The file's white level, if it has one, is in the units that this table replaces.
        frame = frame.retag(white=values.max(keepdims=True))
    fact = Fact(f"table of {len(values)} entries", chosen.source)
    return frame.with_pixels(values.take(frame.pixels, mode="clip")).noting(linearization=fact)


def peak_of(samples: np.ndarray) -> float:
    """The highest sample, leaving out a few hot ones."""
    rows = samples[:: len(samples) // 512 | 1]
    return float(np.quantile(rows, 0.9999, method="higher"))


def _infer_white(frame: Frame, black: float) -> float:
    peak = peak_of(frame.pixels) if frame.tags.peak is None else frame.tags.peak
    is_float = frame.pixels.dtype.kind == "f"
    # Floats that are already scaled may overshoot, by noise or as highlights.
    if is_float and peak < 32 and black < 1:
        return 1.0
    if frame.pixels.dtype == np.uint8:
        return 255.0
    depths = (8, *_USUAL_DEPTHS) if is_float else _USUAL_DEPTHS
    # Some sensors add their black level on top of the full range.
    bits = next((b for b in depths if peak <= 2**b * 1.1 and black < 2**b - 1), depths[-1])
    if not is_float:
        bits = min(bits, int(np.iinfo(frame.pixels.dtype).max).bit_length())
    note(
        f"the file states no white level; its samples reach {peak:g}, so they are taken as "
        f"{bits}-bit (white {2**bits - 1}). Pass --white if that is wrong"
    )
    return 2.0**bits - 1


@np.errstate(all="ignore")  # an overflow is refused below, in words
def apply_levels(frame: Frame, black: ArrayLike | None = None, white: float | None = None) -> Frame:
    """Scale black to 0 and white to 1, without clipping, and mark clipped W sites as missing."""
    tags, (height, width) = frame.tags, frame.pixels.shape[:2]
    if black is not None:
        tags = frame.retag(black_by_row=None, black_by_column=None).tags
    black_fact = first_known(
        None if black is None else np.atleast_3d(black), tags.black, np.zeros((1, 1, 1))
    )
    pattern = black_fact.value.astype(np.float32)
    by_row, by_column = (
        np.zeros(size, np.float32) if deltas is None else deltas.astype(np.float32)
        for deltas, size in ((tags.black_by_row, height), (tags.black_by_column, width))
    )
    highest_black = pattern.max((0, 1)) + by_row.max() + by_column.max()
    white_fact = first_known(white, tags.white)
    if white_fact.value is None:
        white_fact = Fact(_infer_white(frame, float(highest_black.max())), "estimate")
    span = np.asarray(white_fact.value, np.float64) - highest_black
    if not (span > 0).all():
        raise InputError(
            f"the black level ({highest_black.max():g}) must be below the white level "
            f"({np.min(white_fact.value):g})"
        )

    samples = np.atleast_3d(frame.pixels)
    values = np.empty(samples.shape, np.float32)
    for phase, row in enumerate(pattern):
        rows = slice(phase, None, len(pattern))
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
    for value_map in tags.value_maps:
        part = values[value_map.region.rows, value_map.region.columns, value_map.region.planes]
        part[...] = np.interp(part, np.linspace(0, 1, len(value_map.curve)), value_map.curve)

    frame = frame.replace(tags=tags).retag(black=pattern, white=np.asarray(white_fact.value))
    if frame.pixels.dtype.kind == "f" and tags.clips and peak_of(values) > 1.5:
        frame = frame.retag(clips=False)  # high dynamic range
    frame = frame.with_pixels(values.reshape(frame.pixels.shape), kind=Kind.RAW)
    return frame.replace(missing=_clipped_white_sites(frame)).noting(
        black=black_fact, white=white_fact
    )


def _clipped_white_sites(frame: Frame) -> np.ndarray | None:
    """W clips long before the colours do. It can be spared only if they are all there."""
    if not frame.tags.clips or frame.indices is None or frame.indices.max() < WHITE:
        return None
    indices, responses = frame.layout
    others = [k for k in range(len(responses)) if k != WHITE and (indices == k).any()]
    if np.linalg.matrix_rank(responses[others]) < 3:
        return None
    is_white = indices == WHITE
    # Samples well past white show that the data was not clipped there.
    clipped = is_white & (frame.pixels >= CLIP_LEVEL)
    if not clipped.any() or np.median(frame.pixels[clipped]) > 1.1:
        return None
    return clipped
