"""FSIMc, from "FSIM: A Feature Similarity Index for Image Quality Assessment"."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.threads import in_threads
from rgbw_isp.metrics.pair import as_pair

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_WAVELENGTHS = np.array([6, 12, 24, 48], np.float32)
_ORIENTATIONS = 4


def _log_gabor_bank(height: int, width: int) -> np.ndarray:
    """(orientations, scales, H, W) frequency responses."""
    # The measure's authors stretch an odd axis to reach 0.5.
    axes = (np.fft.fftfreq(size) * size / (size - size % 2) for size in (height, width))
    down, across = np.ix_(*(axis.astype(np.float32) for axis in axes))
    radius, angle = np.hypot(down, across), np.arctan2(-across, down)
    radius[0, 0] = 1
    bands = np.exp(-0.5 * (np.log(radius * _WAVELENGTHS[:, None, None]) / math.log(0.55)) ** 2)
    bands /= 1 + (radius / 0.45) ** 30
    bands[:, 0, 0] = 0
    step = np.pi / _ORIENTATIONS
    turn = np.abs(angle - step * np.arange(_ORIENTATIONS, dtype=np.float32)[:, None, None])
    turn = np.minimum(turn, 2 * np.pi - turn)
    return np.exp(-0.5 * (1.2 * turn / step) ** 2)[:, None] * bands


def _phase_congruency(luma: np.ndarray, bank: np.ndarray) -> np.ndarray:
    from scipy import fft

    energy, amplitude, spectrum = np.zeros_like(luma), np.zeros_like(luma), fft.fft2(luma)
    for filters in bank:
        responses = fft.ifft2(spectrum * filters)
        total = responses.sum(0)
        aligned = responses * np.conj(total / (np.abs(total) + 1e-12))
        # The finest scale's median gives the noise power; the energy of noise is Rayleigh.
        power = np.median(np.abs(responses[0]) ** 2) / np.log(2) / np.sum(filters[0] ** 2)
        mode = np.sqrt(power * luma.size * np.sum(fft.ifft2(filters.sum(0)).real ** 2))
        threshold = mode * (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)) / 1.7
        energy += ((aligned.real - np.abs(aligned.imag)).sum(0) - threshold).clip(min=0)
        amplitude += np.abs(responses).sum(0)
    return (energy + 1e-7) / (amplitude + 1e-7)


def _gradient(luma: np.ndarray) -> np.ndarray:
    from scipy.ndimage import correlate

    scharr = np.outer([3, 10, 3], [1, 0, -1]) / 16
    return np.hypot(*(correlate(luma, kernel, mode="constant") for kernel in (scharr, scharr.T)))


def _similarity(first: np.ndarray, second: np.ndarray, constant: float) -> np.ndarray:
    return (2 * first * second + constant) / (first**2 + second**2 + constant)


def _shrunk_yiq(rgb: np.ndarray) -> np.ndarray:
    """(3, h, w) on a scale of 255, with the short side brought near 256."""
    factor = max(1, round(min(rgb.shape[:2]) / 256))
    height, width = (side // factor for side in rgb.shape[:2])
    rows = rgb[: height * factor, : width * factor].reshape(height, factor, width, -1).sum(1)
    weights = np.tile(255 * _TO_YIQ / factor**2, factor).astype(np.float32)
    return np.ascontiguousarray(np.moveaxis(rows @ weights.T, 2, 0))


def fsimc(reference: ArrayLike, image: ArrayLike) -> float:
    """The similarity of two (H, W, 3) sRGB images' phase congruency, gradients and colour.

    >>> fsimc(*[read_photo("photo.png")] * 2)
    1.0
    """
    first, second = map(_shrunk_yiq, as_pair(reference, image, 2))
    bank = _log_gabor_bank(*first.shape[1:])
    features = in_threads(lambda yiq: _phase_congruency(yiq[0], bank), (first, second))
    structure = _similarity(features[0], features[1], 0.85) * _similarity(
        _gradient(first[0]), _gradient(second[0]), 160
    )
    color = np.abs(_similarity(first[1:], second[1:], 200).prod(0)) ** 0.03
    return float(np.average(structure * color, weights=np.maximum(*features)))
