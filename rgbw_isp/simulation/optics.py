"""What a lens and a pixel's aperture do to a scene, in the frequency domain."""

from collections.abc import Callable

import numpy as np

from rgbw_isp.base.threads import in_threads

# In micrometres, for R, G and B.
WAVELENGTHS = (0.61, 0.54, 0.46)
_LINES_AT_A_TIME = 256

# Takes vertical and horizontal frequencies, in cycles per input pixel, and the channel.
Transfer = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


def diffraction_mtf(frequency: np.ndarray, f_number: float, wavelength: float) -> np.ndarray:
    """Of a perfect lens with a round aperture. `frequency` is in cycles per micrometre."""
    relative = np.minimum(frequency * wavelength * f_number, 1)
    return 2 / np.pi * (np.arccos(relative) - relative * np.sqrt(1 - relative**2))


def aperture_mtf(
    down: np.ndarray, across: np.ndarray, pitch: float, fill_factor: float
) -> np.ndarray:
    """Of a square that covers `fill_factor` of the pixel's area."""
    side = pitch * fill_factor**0.5
    return np.sinc(down * side) * np.sinc(across * side)


def _sum_cosines(terms: np.ndarray, step: float, count: int) -> np.ndarray:
    """Evaluate each row's cosine series at `count` points `step` apart, and transpose."""
    from scipy.signal import CZT

    size = terms.shape[1]
    series = CZT(size, count, np.exp(1j * np.pi * step / size), np.exp(-0.5j * np.pi * step / size))
    scale = np.where(np.arange(size), 1, 0.5) / size
    chunks = np.array_split(terms, len(terms) // _LINES_AT_A_TIME + 1)
    return np.vstack([series(chunk * scale).real.astype(np.float32) for chunk in chunks]).T


def filter_and_sample(
    image: np.ndarray, transfer: Transfer, step: float, size: tuple[int, int]
) -> np.ndarray:
    """Filter (H, W, 3) band-limited samples and read them at the centres of cells `step` wide.

    Both grids start at the same corner, and the image continues past its edges as in a mirror.
    Nothing is removed before sampling, so it aliases as a sensor does.
    """
    from scipy.fft import dctn

    down, across = (np.arange(side, dtype=np.float32) / (2 * side) for side in image.shape[:2])

    def sampled(channel: int) -> np.ndarray:
        terms = dctn(image[..., channel]) * transfer(down[:, None], across, channel)
        return _sum_cosines(_sum_cosines(terms, step, size[1]), step, size[0])

    return np.moveaxis(np.stack(in_threads(sampled, range(3))), 0, -1)
