"""The checks that every measure makes, and its walk over the two images."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.threads import in_threads

SSIM_SIGMA, SSIM_REACH = 1.5, 5


def are_batches(reference: Any, image: Any, per_image: bool) -> bool:
    """Whether one of them is an (N, C, H, W) or (3, H, W) tensor, and not an (H, W, 3) image."""
    torch = sys.modules.get("torch")  # without it there are no tensors, and it is slow to import
    shapes = [given.shape for given in (reference, image) if torch and torch.is_tensor(given)]
    found = any(len(s) == 4 or (len(s) == 3 and s[0] == 3 != s[2]) for s in shapes)
    if per_image and not found:
        raise InputError("per_image needs (N, 3, H, W) tensors")
    return found


def _unit_floats(image: ArrayLike) -> np.ndarray:
    values = np.asarray(image)
    if values.dtype in (np.uint8, np.uint16):
        return np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32)
    ends = (values.min(initial=0), values.max(initial=1)) if values.dtype.kind == "f" else np.nan
    if not np.isfinite(ends).all():
        raise InputError("an image must be uint8, uint16, or finite floats in 0..1")
    return (values if ends == (0, 1) else values.clip(0, 1)).astype(np.float32, copy=False)


def as_pair(
    reference: ArrayLike, image: ArrayLike, smallest: int | None = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Both as float32 clipped to 0..1. With `smallest=None`, any one shape will do."""
    first, second = _unit_floats(reference), _unit_floats(image)
    if first.shape != second.shape:
        raise InputError(f"the reference has shape {first.shape}, but the image has {second.shape}")
    if not first.size:
        raise InputError("the images are empty")
    if smallest and (first.shape[2:] != (3,) or min(first.shape[:2]) < smallest):
        raise InputError(
            f"the images must be (H, W, 3) with sides of {smallest} or more, not {first.shape}"
        )
    return first, second


def mean_by_strips(
    measure: Callable[[np.ndarray, np.ndarray], float],
    first: np.ndarray,
    second: np.ndarray,
    rows: int,
    margin: int = 0,
) -> float:
    """A mean over pixels, from strips that stay in cache. `measure` ignores `margin` end rows."""
    inner = len(first) - 2 * margin
    tops = range(0, inner, rows)
    strips = [slice(top, top + rows + 2 * margin) for top in tops]
    means = in_threads(lambda strip: measure(first[strip], second[strip]), strips)
    return float(np.average(means, weights=[min(rows, inner - top) for top in tops]))
