"""The checks that every measure makes."""

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.errors import InputError


def _unit_floats(image: ArrayLike) -> np.ndarray:
    values = np.asarray(image)
    if values.dtype in (np.uint8, np.uint16):
        return np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32)
    if values.dtype.kind != "f" or not np.isfinite(values).all():
        raise InputError("an image must be uint8, uint16, or finite floats in 0..1")
    return values.clip(0, 1).astype(np.float32, copy=False)


def as_pair(
    reference: ArrayLike, image: ArrayLike, smallest: int | None = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Both as float32 clipped to 0..1. With `smallest=None`, any one shape will do."""
    first, second = _unit_floats(reference), _unit_floats(image)
    if first.shape != second.shape:
        raise InputError(f"the reference has shape {first.shape}, but the image has {second.shape}")
    if smallest and (first.shape[2:] != (3,) or min(first.shape[:2]) < smallest):
        raise InputError(
            f"the images must be (H, W, 3) with sides of {smallest} or more, not {first.shape}"
        )
    return first, second
