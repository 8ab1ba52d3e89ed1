"""Filling what the reference of a bracket clipped with the picture of a darker frame."""

import cv2
import numpy as np

from rgbw_isp.native.evidence import BLOCK

# The darker picture takes over between these shares of the clipping level.
_BLEND_FROM, _BLEND_TO = 0.8, 0.92
_REACH = 5  # clipping spoils the colours of the pixels beside it too


def take_highlights(
    darker: np.ndarray, motion: np.ndarray, estimate: np.ndarray, ceiling: float
) -> None:
    """Change the (3, H, W) estimate in place. Its pixel p lies at p + motion in `darker`."""
    height, width = estimate.shape[1:]
    rows, columns = (cv2.resize(grid, None, fx=BLOCK, fy=BLOCK)[:height, :width] for grid in motion)
    rows += np.arange(height)[:, None]
    columns += np.arange(width)
    seen = (rows > -1) & (rows < height) & (columns > -1) & (columns < width)
    # Beyond the darker frame's edge its nearest pixel is a guess, which only beats a clipped one.
    brightest = estimate.max(0)
    np.copyto(brightest, cv2.dilate(brightest, np.ones((_REACH, _REACH), np.uint8)), where=seen)
    share = ((brightest / ceiling - _BLEND_FROM) / (_BLEND_TO - _BLEND_FROM)).clip(0, 1)
    for own, plane in zip(estimate, darker, strict=True):
        moved = cv2.remap(plane, columns, rows, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        own += share * (moved - own)
