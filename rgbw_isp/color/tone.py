"""Looks: a film-like tone curve, and sharpening."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError

FILM_WHITE = 2.0
FILM_CONTRAST = 1.45
FILM_PIVOT = 0.3
_KNEE = 0.2


def film(linear: np.ndarray) -> np.ndarray:
    """An S-curve that lifts the mid-tones about a stop, as cameras do, and ends at FILM_WHITE."""

    def response(light: Any) -> Any:
        return 1 - 1 / (1 + np.power(light / FILM_PIVOT, FILM_CONTRAST))

    return response(linear) / response(FILM_WHITE)


def shoulder(linear: np.ndarray, peak: float, white: float) -> np.ndarray:
    """Keeps the shadows and mid-tones, and bends the rest smoothly so that `peak` becomes `white`.

    Above its knee the curve is a logarithm, so each stop gets about the same room.

    >>> shoulder(np.array([0.18, 1, 2, 4]), 4, 1).round(2).tolist()
    [0.18, 0.6, 0.79, 1.0]
    """
    knee, widths = _KNEE * white, np.geomspace(1e-3, 1e4, 2000)
    width = np.interp(white - knee, widths * np.log1p((peak - knee) / widths), widths)
    return np.minimum(linear, knee) + width * np.log1p(np.maximum(linear - knee, 0) / width)


def check_points(points: Sequence[float]) -> None:
    """Refuse a curve, given as IN, OUT, IN, OUT, ..., that is no function of its input."""
    inputs = np.array(points[::2])
    if len(points) % 2 or len(inputs) < 2 or inputs[0] < 0 or min(np.diff(inputs)) <= 0:
        raise InputError("the curve needs two or more points whose inputs rise from 0 or above")


def sharpen(rgb: np.ndarray, amount: float, radius: float) -> np.ndarray:
    """Sharpen linear (H, W, 3) pixels in place.

    It works on the root of the luminance: in linear light, halos on an edge's dark side go black.
    """
    from skimage.filters import gaussian

    lightness = np.sqrt((rgb @ np.array([0.2126, 0.7152, 0.0722], np.float32)).clip(min=0) + 1e-3)
    sharper = lightness + amount * (lightness - gaussian(lightness, radius, truncate=3))
    rgb *= ((sharper.clip(min=0) / lightness) ** 2)[..., None]
    return rgb
