"""A frame's guide: a small grey picture, for what needs no fine detail."""

import cv2
import numpy as np

from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.evidence import BLOCK, grid_shape
from rgbw_isp.native.mosaic_image import cell_means

GUIDE_CELL = BLOCK // 2  # the sites along each side of a guide's pixel
_SAMPLE_SIDE = 96  # of the corner in which the filters are counted


def _without_holes(means: np.ndarray) -> np.ndarray:
    """A cell with no site of a filter takes the mean of the cells around it."""
    known = ~np.isnan(means)
    if known.all():
        return means
    values = cv2.patchNaNs(means, 0)
    around = cv2.blur(values, (5, 5)) / (cv2.blur(known.astype(np.float32), (5, 5)) + 1e-9)
    return np.where(known, values, around)


def guide_of(raw: RawImage) -> np.ndarray:
    """The mean sample of each cell, as if every cell held the filters in their usual shares.

    A plain mean would show a random CFA as a texture that stays put while the scene moves.
    """
    means = cell_means(raw.samples, raw.indices, raw.noise_table, GUIDE_CELL)
    corner = raw.indices[:_SAMPLE_SIDE, :_SAMPLE_SIDE]
    shares = (np.bincount(corner.ravel()) / corner.size).tolist()
    guide = sum(share * _without_holes(means[k]) for k, share in enumerate(shares) if share)
    beyond = 2 * np.array(grid_shape(raw.shape)) - np.shape(guide)
    return np.pad(guide, ((0, beyond[0]), (0, beyond[1])), "edge")
