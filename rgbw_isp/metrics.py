"""Image quality."""

import numpy as np
from numpy.typing import ArrayLike


def cpsnr(reference: ArrayLike, image: ArrayLike) -> float:
    """Colour PSNR in dB over all pixels and channels, with `image` clipped to 0..1."""
    error = np.mean(np.square(np.clip(image, 0, 1) - np.asarray(reference)), dtype=np.float64)
    return float(-10 * np.log10(error)) if error else float("inf")
