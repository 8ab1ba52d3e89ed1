"""Statistics of small blocks of a mosaic."""

import math

import numpy as np


def sample_blocks(plane: np.ndarray, side: int, most: int) -> np.ndarray:
    """At most about `most` blocks spread evenly over a plane, as rows of side * side values."""
    step = side * max(1, math.sqrt(plane.size / side**2 / most))
    corners = (np.arange(0, size - side + 1, step).astype(int) for size in plane.shape)
    windows = np.lib.stride_tricks.sliding_window_view(plane, (side, side))
    return windows[np.ix_(*corners)].reshape(-1, side * side)


def filter_means(
    blocks: np.ndarray, filters: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each block's mean sample (0 if none) and number of sites, for filters 0 to count - 1."""
    members = [filters == index for index in range(count)]
    sites = np.stack([mask.sum(-1) for mask in members], -1)
    sums = np.stack([(blocks * mask).sum(-1) for mask in members], -1)
    return (sums / sites.clip(min=1)).astype(np.float32), sites


def aligned_blocks(plane: np.ndarray, side: int, most: int, margin: int = 0) -> np.ndarray:
    """At most about `most` squares, spread evenly, whose corners lie at multiples of `side`.

    They are (n, side + 2 margin, side + 2 margin), with `margin` more sites on every side.
    """
    size, step = side + 2 * margin, max(1, math.sqrt(plane.size / side**2 / most))
    if min(plane.shape) < size:
        return np.empty((0, size, size), plane.dtype)
    corners = (
        side * np.arange(min(margin, 1), (length - margin) // side, step).astype(int) - margin
        for length in plane.shape
    )
    windows = np.lib.stride_tricks.sliding_window_view(plane, (size, size))
    return windows[np.ix_(*corners)].reshape(-1, size, size)
