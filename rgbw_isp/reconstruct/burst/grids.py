"""Arithmetic on grids, which hold one value for each block of sites.

A motion is two grids, down and then across, in pixels.
"""

import functools

import cv2
import numpy as np

from rgbw_isp.native.evidence import BLOCK

POOLED_BLOCKS = 4 * np.pi  # that a mean `pooled` with a sigma of 1 is worth


def block_means(plane: np.ndarray) -> np.ndarray:
    below, right = (-side % BLOCK for side in plane.shape)
    if below or right:
        plane = cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REFLECT)
    return cv2.resize(plane, None, fx=1 / BLOCK, fy=1 / BLOCK, interpolation=cv2.INTER_AREA)


def pooled(grids: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian mean over the blocks around, of one grid or of a stack of them."""
    if grids.ndim > 2:
        return np.stack([pooled(grid, sigma) for grid in grids])
    side = 2 * round(2 * sigma) + 1
    return cv2.GaussianBlur(grids, (side, side), sigma, borderType=cv2.BORDER_REFLECT)


def grown(mask: np.ndarray, reach: int = 1) -> np.ndarray:
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    return cv2.dilate(mask.view(np.uint8), square).view(bool)


def at_every_pixel(grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(grid.astype(np.float32), None, fx=BLOCK, fy=BLOCK)[: shape[0], : shape[1]]


@functools.lru_cache(maxsize=1)
def block_places(shape: tuple[int, ...]) -> np.ndarray:
    """Each block's row and column."""
    return np.indices(shape, np.float32)


def looked_up(grids: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """The values of a stack of grids at each block's place plus `motion`."""
    rows, columns = block_places(motion.shape[1:]) + motion / BLOCK
    return np.stack(
        [
            cv2.remap(grid, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            for grid in grids
        ]
    )


def solved(slopes: np.ndarray, pull: np.ndarray, ridge: float) -> np.ndarray:
    """Each block's 2x2 least squares. `slopes` are the entries yy, yx and xx of its matrix."""
    yy, yx, xx = slopes
    # The last term keeps the matrix of a straight edge regular, in spite of rounding.
    ridge = ridge + 1e-3 * (yy + xx)
    yy, xx = yy + ridge, xx + ridge
    return np.stack([xx * pull[0] - yx * pull[1], yy * pull[1] - yx * pull[0]]) / (yy * xx - yx**2)
