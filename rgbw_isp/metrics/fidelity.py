"""CPSNR and SSIM."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.metrics.pair import as_pair, mean_by_strips

_SAMPLES_AT_A_TIME, _SSIM_PIXELS_AT_A_TIME = 1 << 18, 1 << 16
_SSIM_REACH = 5


def _mean_square_error(first: np.ndarray, second: np.ndarray) -> float:
    error = first - second
    return float(np.square(error, out=error).mean())


def cpsnr(reference: ArrayLike, image: ArrayLike) -> float:
    """Colour PSNR in dB: one mean squared error over all pixels and channels, in any layout.

    It is `-10 log10(mean((reference - image)**2))`, on the scale where white is 1.

    >>> round(cpsnr(np.zeros((4, 4, 3)), np.full((4, 4, 3), 0.1)), 3)
    20.0
    """
    first, second = map(np.ravel, as_pair(reference, image, None))
    error = mean_by_strips(_mean_square_error, first, second, _SAMPLES_AT_A_TIME)
    return float(-10 * np.log10(error)) if error else float("inf")


def ssim(reference: ArrayLike, image: ArrayLike) -> float:
    """Standard SSIM (an 11x11 Gaussian window of sigma 1.5), averaged over the channels.

    >>> ssim(np.ones((16, 16, 3)), np.ones((16, 16, 3)))
    1.0
    """
    from skimage.metrics import structural_similarity

    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    measure = functools.partial(structural_similarity, channel_axis=2, **options)
    first, second = as_pair(reference, image, 2 * _SSIM_REACH + 1)
    rows = max(_SSIM_PIXELS_AT_A_TIME // first.shape[1], 64)
    return mean_by_strips(measure, first, second, rows, _SSIM_REACH)
