"""The limit on the size of samples, gains and noise."""

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.errors import InputError

# On the scale where white is 1. Products of a few such numbers still fit in float32.
_LARGEST = 1e8


def check_magnitude(what: str, values: ArrayLike) -> None:
    if not (np.min(values, initial=0) >= -_LARGEST and np.max(values, initial=0) <= _LARGEST):
        raise InputError(f"{what} must be finite and at most {_LARGEST:g} in size")
