"""Making a NumPy array fit to be passed to a kernel by its address."""

import numpy as np
from numpy.typing import DTypeLike


def dense(array: np.ndarray, *shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    if np.shape(array) != shape:
        raise ValueError(f"an array is {np.shape(array)}, where {shape} is needed")
    return np.ascontiguousarray(array, dtype)
