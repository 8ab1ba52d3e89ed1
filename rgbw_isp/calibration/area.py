"""Finding the part of a frame that holds the picture."""

import numpy as np

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.raw_image import RawImage

_SAMPLES_A_LINE = 32
_LEAST_PICTURE = 16


def _bar_width(lines: np.ndarray, masked: bool) -> int:
    """How many of the first lines hold one constant or, with `masked`, one dark level and noise."""
    if np.ptp(lines[:2]) == 0:
        return int(np.argmax((lines != lines[0, 0]).any(1)))
    if not masked:
        return 0
    means, level, noise = lines.mean(1), lines[:2].mean(), lines[:2].std()
    width = int(np.argmax(abs(means - level) > noise))
    # A mask ends abruptly, unlike a dark part of the scene.
    return width if width > 1 and means[width : width + 3].mean() > level + 2 * noise else 0


def picture_area(raw: RawImage, masked: bool = False) -> Box:
    """The frame less any constant bars at its edges and, with `masked`, any unlit borders."""
    spans = []
    for plane in (raw.samples, raw.samples.T):
        # An odd step meets every filter of a tile.
        lines = plane[:, :: plane.shape[1] // _SAMPLES_A_LINE | 1]
        half = len(lines) // 2
        before, after = (_bar_width(part[: half + 1], masked) for part in (lines, lines[::-1]))
        size = len(lines) - before - after
        spans.append((before, size) if size >= _LEAST_PICTURE else (0, len(lines)))
    (top, height), (left, width) = spans
    return Box(top, left, height, width)
