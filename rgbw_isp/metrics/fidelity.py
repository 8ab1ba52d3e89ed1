"""CPSNR and SSIM."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.metrics.pair import SSIM_REACH, SSIM_SIGMA, are_batches, as_pair, mean_by_strips

_SAMPLES_AT_A_TIME, _SSIM_PIXELS_AT_A_TIME = 1 << 18, 1 << 16


def _mean_square_error(first: np.ndarray, second: np.ndarray) -> float:
    error = first - second
    return float(np.square(error, out=error).mean())


def cpsnr(reference: ArrayLike, image: ArrayLike, *, per_image: bool = False) -> Any:
    """Colour PSNR in dB: one mean squared error over all pixels and channels, in any layout.

    It is `-10 log10(mean((reference - image)**2))`, on the scale where white is 1. Arrays give a
    float. (N, 3, H, W) tensors give a tensor with a gradient, or N values with `per_image`.

    >>> round(cpsnr(np.zeros((4, 4, 3)), np.full((4, 4, 3), 0.1)), 3)
    20.0
    >>> cpsnr(torch.zeros(2, 3, 4, 4), torch.full((2, 3, 4, 4), 0.1), per_image=True)
    tensor([20., 20.])
    """
    if are_batches(reference, image, per_image):
        from rgbw_isp.metrics import tensors

        return tensors.cpsnr(reference, image, per_image)
    first, second = map(np.ravel, as_pair(reference, image, None))
    error = mean_by_strips(_mean_square_error, first, second, _SAMPLES_AT_A_TIME)
    return float(-10 * np.log10(error)) if error else float("inf")


def ssim(reference: ArrayLike, image: ArrayLike, *, per_image: bool = False) -> Any:
    """Standard SSIM (an 11x11 Gaussian window of sigma 1.5), averaged over the channels.

    (H, W, 3) arrays give a float. (N, 3, H, W) tensors give a tensor with a gradient, or N values
    with `per_image`.

    >>> ssim(np.ones((16, 16, 3)), np.ones((16, 16, 3)))
    1.0
    """
    if are_batches(reference, image, per_image):
        from rgbw_isp.metrics import tensors

        return tensors.ssim(reference, image, per_image)
    from skimage.metrics import structural_similarity

    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    measure = functools.partial(structural_similarity, channel_axis=2, sigma=SSIM_SIGMA, **options)
    first, second = as_pair(reference, image, 2 * SSIM_REACH + 1)
    rows = max(_SSIM_PIXELS_AT_A_TIME // first.shape[1], 64)
    return mean_by_strips(measure, first, second, rows, SSIM_REACH)
