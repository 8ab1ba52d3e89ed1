"""A first look at every frame of a burst: its exposure, its sharpness and its scene."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from rgbw_isp.model.raw_image import RawImage

_CELL = 4
_SHARES = np.linspace(0.005, 0.995, 100)
_THUMBNAIL = 16, 12
# Frames within this factor of each other's exposure are one step of a bracket.
SAME_EXPOSURE = 4 / 3
# Noise and the scene's edges move the measure of sharpness by about this factor.
_SAME_SHARPNESS = 1.04


class Look(NamedTuple):
    quantiles: np.ndarray  # of the means of cells
    ceiling: float
    detail: float  # the power of their finest structure
    thumbnail: np.ndarray  # with zero mean and unit length


def look_at(raw: RawImage, ceiling: float) -> Look:
    # Plain means of cells are much quicker than a guide, and a CFA marks all frames alike.
    height, width = (max(side // _CELL, 1) for side in raw.shape)
    whole_cells = raw.samples[: height * _CELL, : width * _CELL]
    small = cv2.resize(whole_cells, (width, height), interpolation=cv2.INTER_AREA)
    thumbnail = cv2.resize(small, _THUMBNAIL, interpolation=cv2.INTER_AREA).clip(min=0).ravel()
    thumbnail = np.sqrt(thumbnail) - np.sqrt(thumbnail).mean()
    # Blocks that straddle an edge change with the smallest shift, unless they are smoothed first.
    detail = cv2.Laplacian(cv2.GaussianBlur(small, (3, 3), 0.6), cv2.CV_32F)
    return Look(
        np.quantile(small[::3, ::3], _SHARES),
        ceiling,
        float(np.square(detail).mean()),
        thumbnail / (np.linalg.norm(thumbnail) + 1e-12),
    )


def _ratio(look: Look, base: Look) -> float:
    """From the darkest part of both scenes, up to where some filter of either may clip."""
    unclipped = (look.quantiles < look.ceiling / 2) & (base.quantiles < base.ceiling / 2)
    part = unclipped if unclipped.sum() > 2 else slice(None)
    own, other = look.quantiles[part].mean(), base.quantiles[part].mean()
    return float(own / other) if min(own, other) > 0 else 1.0


def relative_exposures(looks: Sequence[Look]) -> np.ndarray:
    """Each frame is measured against the next darker one, with which it shares the most tones."""
    order = np.argsort([look.quantiles.mean() for look in looks], kind="stable")
    steps = [_ratio(looks[n], looks[darker]) for darker, n in itertools.pairwise(order)]
    exposures = np.empty(len(looks))
    exposures[order] = np.cumprod([1, *steps])
    return exposures


def best_reference(looks: Sequence[Look], exposures: np.ndarray) -> int:
    """The sharpest of the frames that show the usual scene at the middle exposure.

    Of frames that are about as sharp, it is the first.
    """
    thumbnails = np.array([look.thumbnail for look in looks])
    likeness = thumbnails @ np.median(thumbnails, 0)
    usual = likeness >= np.median(likeness) - 0.3
    stops = np.log(exposures / np.quantile(exposures[usual], 0.5, method="lower"))
    sharpness = np.array([look.detail for look in looks]) / exposures**2
    sharpness[~usual | (abs(stops) > np.log(SAME_EXPOSURE))] = -1
    return int(np.argmax(sharpness * _SAME_SHARPNESS >= sharpness.max()))
