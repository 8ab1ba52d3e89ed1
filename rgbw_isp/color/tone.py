"""Looks: a film-like tone curve, and sharpening."""

import numpy as np

FILM_WHITE = 2.0
_FILM_CONTRAST = 1.45
_FILM_PIVOT = 0.3


def film(linear: np.ndarray) -> np.ndarray:
    """An S-curve that lifts the mid-tones about a stop, as cameras do, and ends at FILM_WHITE."""

    def response(light: np.ndarray | float) -> np.ndarray:
        return 1 - 1 / (1 + np.power(light / _FILM_PIVOT, _FILM_CONTRAST))

    return response(linear) / response(FILM_WHITE)


def sharpen(rgb: np.ndarray, amount: float, radius: float) -> np.ndarray:
    """Sharpen linear (H, W, 3) pixels in place.

    It works on the root of the luminance: in linear light, halos on an edge's dark side go black.
    """
    from skimage.filters import gaussian

    lightness = np.sqrt((rgb @ np.array([0.2126, 0.7152, 0.0722], np.float32)).clip(min=0) + 1e-3)
    sharper = lightness + amount * (lightness - gaussian(lightness, radius, truncate=3))
    rgb *= ((sharper.clip(min=0) / lightness) ** 2)[..., None]
    return rgb
