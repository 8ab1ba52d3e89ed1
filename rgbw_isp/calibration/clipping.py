"""Finding the levels at which a sensor's samples stop."""

import math

import numpy as np

from rgbw_isp.calibration.area import picture_area
from rgbw_isp.calibration.blocks import sample_blocks
from rgbw_isp.model.frame import CLIP_LEVEL
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage

# Sites saturate within about this share of one level.
_SATURATION_SPREAD = 0.015
_MOST_SAMPLES = 100_000
_LEAST_CUT_SHARE = 0.002

# For a normal variable of sigma 1 whose mean is _HEIGHT above a cut: the share of it that is cut
# off, and the mean and variance that the cut leaves.
_HEIGHT = np.linspace(-2, 4, 121)
_DENSITY = np.exp(-(_HEIGHT**2) / 2) / math.sqrt(2 * math.pi)
_SHARE = np.array([math.erfc(height / math.sqrt(2)) / 2 for height in _HEIGHT])
_MEAN = _HEIGHT * (1 - _SHARE) + _DENSITY
_VARIANCE = (_HEIGHT**2 + 1) * (1 - _SHARE) + _HEIGHT * _DENSITY - _MEAN**2


def white_saturation(raw: RawImage, saturation: float = 1) -> float | None:
    """The level from which W samples are saturated, or None if none is.

    `saturation` is under 1 if the sensor is known to clip there. Samples that pass the white
    level were clipped only if they pile up at their own top.
    """
    if WHITE not in raw.layout.used:
        return None
    if saturation < 1:
        return CLIP_LEVEL * saturation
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


def lowest_pile(samples: np.ndarray) -> float | None:
    """The lowest level, if it is at or below black and many samples lie exactly there."""
    lowest = float(samples.min())
    piled = np.count_nonzero(samples == lowest) > _LEAST_CUT_SHARE * samples.size + 8
    return lowest if piled and lowest <= 1e-6 else None


def black_cut(raw: RawImage) -> float | None:
    """The level at which the sensor cut its noise off, or None if it did not."""
    read = float(np.sqrt(raw.noise_table[raw.layout.used, 0].min()))
    if min(raw.shape) < 8 or not read:
        return None
    blocks = sample_blocks(picture_area(raw).of(raw.samples), 8, 1000)
    # Blocks that are black all over were painted so.
    blocks = blocks[blocks.max(1) > blocks.min()]
    level = lowest_pile(blocks) if len(blocks) else None
    return level if level is not None and level > -2.5 * read else None


def variance_left(cut_share: np.ndarray) -> np.ndarray:
    """The share of the noise's variance that remains where this share of the samples is cut off."""
    return np.interp(-cut_share, -_SHARE, _VARIANCE).astype(np.float32)


def depth_below_cut(mean: np.ndarray) -> np.ndarray:
    """How far below the cut its samples lay on average, where the local mean is this far above it.

    Both are in sigmas of the noise. The light is taken as not negative.
    """
    lit = _HEIGHT >= 0
    return np.interp(mean, _MEAN[lit], (_DENSITY / _SHARE - _HEIGHT)[lit])
