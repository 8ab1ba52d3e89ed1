"""CPSNR and SSIM."""

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.metrics.pair import as_pair


def cpsnr(reference: ArrayLike, image: ArrayLike) -> float:
    """Colour PSNR in dB: one mean squared error over all pixels and channels, in any layout."""
    error = np.mean(np.square(np.subtract(*as_pair(reference, image, None))), dtype=np.float64)
    return float(-10 * np.log10(error)) if error else float("inf")


def ssim(reference: ArrayLike, image: ArrayLike) -> float:
    """Standard SSIM (an 11x11 Gaussian window of sigma 1.5), averaged over the channels."""
    from skimage.metrics import structural_similarity

    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    return float(structural_similarity(*as_pair(reference, image, 11), channel_axis=2, **options))
