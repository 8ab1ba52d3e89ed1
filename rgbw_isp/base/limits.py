"""The limits on the size of frames, stacks and values."""

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.errors import InputError

MAX_PIXELS = 500_000_000
MAX_FRAMES = 100_000
# On the scale where white is 1. Products of a few such numbers still fit in float32.
_LARGEST = 1e8


def check_size(width: int, height: int) -> None:
    """Called on a header's word, before anything is allocated."""
    if min(width, height) < 1:
        raise InputError("the image is empty")
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"it has more frames than the limit of {MAX_FRAMES:,}")


def check_magnitude(what: str, values: ArrayLike) -> None:
    array = np.asarray(values)
    if not (array.min(initial=0) >= -_LARGEST and array.max(initial=0) <= _LARGEST):
        raise InputError(f"{what} must be finite and at most {_LARGEST:g} in size")
