"""Finding the levels at which a sensor's samples stop."""

import numpy as np

from rgbw_isp.calibration.levels import CLIP_LEVEL
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage

# Sites saturate within about this share of one level.
_SATURATION_SPREAD = 0.015
_MOST_SAMPLES = 100_000


def white_saturation(raw: RawImage) -> float | None:
    """The level from which W samples are saturated, or None if none is.

    Samples that pass the white level were clipped only if they pile up at their own top.
    """
    if WHITE not in raw.layout.used:
        return None
    bright = raw.samples[(raw.samples >= CLIP_LEVEL) & (raw.indices == WHITE)]
    if not len(bright):
        return None
    bright = bright[:: len(bright) // _MOST_SAMPLES + 1]
    top = float(np.quantile(bright, 0.98, method="lower"))
    if top <= 1 + _SATURATION_SPREAD:
        return CLIP_LEVEL
    depth = (1 - bright / top) / _SATURATION_SPREAD
    at_top, just_below = np.sum(abs(depth) < 1), np.sum((depth >= 1) & (depth < 3))
    piled = at_top > 2 * just_below + 8 and np.median(depth[abs(depth) < 1]) < 0.3
    return CLIP_LEVEL * top if piled else None
