"""The motion that a whole frame shares: a quadratic function of the place in it.

That covers a shift, a turn, a change of perspective and a rolling shutter's skew.
"""

import functools

import numpy as np

_MOST_BANDS = 48
# How firmly each term is held at zero, as if measured to 1 / sqrt(this) pixels.
_RIDGES = (1e-3, 1e-2, 1e-2, 1.0, 1.0, 1.0)


def some_bands(shape: tuple[int, ...]) -> slice:
    """Enough rows of blocks to fit the motion, whatever the frame's size."""
    step = max(shape[0] // _MOST_BANDS, 1)
    return slice(step // 2, None, step)


@functools.lru_cache(maxsize=1)
def _terms(shape: tuple[int, ...]) -> np.ndarray:
    y, x = np.meshgrid(
        *(np.linspace(-1, 1, size, dtype=np.float32) for size in shape), indexing="ij"
    )
    return np.stack([np.ones_like(y), y, x, y * y, y * x, x * x])


def fit_camera_motion(slopes: np.ndarray, pull: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The motion m, on a grid of this shape, that minimises the sum of `mᵀ slopes m - 2 mᵀ pull`.

    `slopes` (the entries yy, yx and xx) and `pull` are given for the blocks of `some_bands`.
    """
    terms = _terms(shape)[:, some_bands(shape)].reshape(len(_RIDGES), -1).astype(float)
    yy, yx, xx = ((terms * entries.ravel()) @ terms.T for entries in slopes)
    matrix = np.block([[yy, yx], [yx, xx]]) + np.diag(2 * _RIDGES)
    factors = np.linalg.solve(matrix, (pull.reshape(2, -1) @ terms.T).ravel())
    return np.tensordot(factors.reshape(2, -1).astype(np.float32), _terms(shape), 1)
