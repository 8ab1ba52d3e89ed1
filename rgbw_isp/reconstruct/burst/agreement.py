"""Whether each block of a frame shows what the estimate does, and so may be used.

A residual holds the frame's noise, the detail that the estimate lacks, and whatever has changed in
the scene. The first two have known bounds, and anything beyond them would be a ghost.
"""

import cv2
import numpy as np

from rgbw_isp.native.evidence import BlockSums
from rgbw_isp.reconstruct.burst.grids import POOLED_BLOCKS, pooled

# The estimate's squared error may be this share of the reference's noise variance, plus this share
# of its own squared slope. The latter is also what a misalignment of half a pixel would leave.
_NOISE_SHARE, _SLOPE_SHARE = 0.4, 0.16
_GRAIN_SHARE = 0.01  # of the signal: faint grain, which the estimate lacks even without noise
# Its mean over some blocks may be off by this share of the signal, and of the residual's size.
_LEVEL_SHARE, _RESIDUAL_SHARE = 0.007, 0.1
# Under shot noise, the sites that it makes too dark weigh more. That biases the mean in texture, by
# this share of the slope where neighbours' weights differ by this share or more.
_BIAS_SHARE, _UNEVEN_WEIGHTS = 0.17, 0.05
_MEAN_LIMIT = 8.0  # for the sum of the three colours' squared deviations, in sigmas


def mean_square(sums: BlockSums) -> np.ndarray:
    """Of each block's residuals, in units of the noise's variance."""
    return sums.square / (sums.sites + 1e-3)


def _fine_excess(sums: BlockSums, quieter: float) -> np.ndarray:
    """The residual's power beyond the noise, over what the estimate's errors can explain."""
    sites, slope = sums.sites + 1e-3, sums.slopes[0] + sums.slopes[2]
    power = sums.signal**2 / (sums.weight.sum(0) + 1e-9)
    explained = _NOISE_SHARE * quieter * sites + _SLOPE_SHARE * slope + _GRAIN_SHARE**2 * power
    # The stated noise may be somewhat too low, which the calmest blocks show.
    calm = np.quantile((sums.square / sites)[::3, ::3], 0.3).clip(1, 1.6)
    excess, chance = sums.square - calm * sites, 2 * calm * np.sqrt(2 * sites)
    alone = excess / (2 * (explained + chance))
    together = pooled(excess, 1) / pooled(explained + chance / POOLED_BLOCKS**0.5, 1)
    return np.maximum(alone, together)


def _coarse_excess(sums: BlockSums, quieter: float, shot: float) -> np.ndarray:
    """Each colour's mean residual, which shows changes far below the noise of single sites."""
    pull, weight = pooled(sums.pull, 1), pooled(sums.weight, 1) + 1e-9
    total = weight.sum(0)
    level, square = pooled(sums.signal, 1) / total, pooled(sums.square, 1) / total
    slope = np.sqrt(pooled(sums.slopes[0] + sums.slopes[2], 1) / total)
    # By how much a site's weight changes over one pixel of that slope.
    unevenness = slope * shot * total / (pooled(sums.sites, 1) + 1e-3)
    bias = slope * _BIAS_SHARE * (unevenness / _UNEVEN_WEIGHTS).clip(max=1)
    leeway = (_LEVEL_SHARE * level) ** 2 + _RESIDUAL_SHARE**2 * square + bias**2
    variance = (1 + quieter) / (POOLED_BLOCKS * weight) + leeway / 3
    return ((pull / weight) ** 2 / variance).sum(0) / _MEAN_LIMIT


def agreement(sums: BlockSums, quieter: float, shot: float) -> np.ndarray:
    """A grid from 0 to 1. `quieter` is the reference's noise variance over the frame's.

    `shot` is the frame's shot factor, on the estimate's scale.
    """
    excess = np.maximum(_fine_excess(sums, quieter), _coarse_excess(sums, quieter, shot))
    # A change that shows in one block reaches into the next ones.
    return (2 - cv2.dilate(excess, np.ones((3, 3), np.uint8))).clip(0, 1).astype(np.float32)
