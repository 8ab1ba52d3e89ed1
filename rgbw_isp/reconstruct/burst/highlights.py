"""Filling what the reference of a bracket clipped with the picture of a darker frame."""

import cv2
import numpy as np

from rgbw_isp.base.progress import silent
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.evidence import BLOCK
from rgbw_isp.reconstruct.learned.run import fast
from rgbw_isp.reconstruct.learned.settings import FastSettings

# The darker picture takes over between these shares of the clipping level.
_BLEND_FROM, _BLEND_TO = 0.8, 0.92
_REACH = 5  # clipping spoils the colours of the pixels beside it too


def with_highlights_from(
    darker: RawImage, exposure: float, motion: np.ndarray, estimate: np.ndarray, ceiling: float
) -> None:
    """Change the (3, H, W) estimate in place. Its pixel p lies at p + motion in `darker`."""
    height, width = estimate.shape[1:]
    brightest = cv2.dilate(estimate.max(0), np.ones((_REACH, _REACH), np.uint8))
    share = ((brightest / ceiling - _BLEND_FROM) / (_BLEND_TO - _BLEND_FROM)).clip(0, 1)
    rows, columns = (cv2.resize(grid, None, fx=BLOCK, fy=BLOCK)[:height, :width] for grid in motion)
    rows += np.arange(height)[:, None]
    columns += np.arange(width)
    for own, plane in zip(estimate, fast(darker, FastSettings(), silent), strict=True):
        moved = cv2.remap(plane, columns, rows, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        own += share * (moved / exposure - own)
