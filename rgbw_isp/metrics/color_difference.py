"""CIE 2000 colour differences: pixel by pixel, and as the eye blurs them (S-CIELAB)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.threads import in_threads
from rgbw_isp.color.cie import to_lab
from rgbw_isp.color.science import colour
from rgbw_isp.color.spaces import decode_srgb, to_xyz
from rgbw_isp.metrics.pair import are_batches, as_pair, mean_by_strips
from rgbw_isp.native.develop import curve_step, develop, matrix_step

# ISETCam's constants: XYZ to opponent planes, and each plane's (half-width in degrees, weight).
_TO_OPPONENT = np.array(
    [
        [0.2787336, 0.7218031, -0.1065520],
        [-0.4487736, 0.2898056, 0.0771569],
        [0.0859513, -0.5899859, 0.5011089],
    ]
)
_BLURS = (
    ((0.05, 1.00327), (0.225, 0.114416), (7.0, -0.117686)),
    ((0.0685, 0.616725), (0.826, 0.383275)),
    ((0.0920, 0.567885), (0.6451, 0.432115)),
)
# colour-science makes dozens of temporaries, which should stay in cache.
_PIXELS_AT_A_TIME = 16384


def _xyz(image: np.ndarray) -> np.ndarray:
    return develop(image, [curve_step(decode_srgb), matrix_step(to_xyz())])


def _mean_difference(first: np.ndarray, second: np.ndarray) -> float:
    difference = colour().difference.delta_E_CIE2000
    return mean_by_strips(
        lambda *pair: difference(*map(to_lab, pair)).mean(),
        first.reshape(-1, 3),
        second.reshape(-1, 3),
        _PIXELS_AT_A_TIME,
    )


def delta_e(reference: ArrayLike, image: ArrayLike, *, per_image: bool = False) -> Any:
    """The mean CIE 2000 difference between two sRGB images.

    (H, W, 3) arrays give a float. (N, 3, H, W) tensors give a tensor with a gradient, or N values
    with `per_image`.

    >>> round(delta_e(np.zeros((2, 2, 3)), np.ones((2, 2, 3))))
    100
    """
    if are_batches(reference, image, per_image):
        from rgbw_isp.metrics import tensors

        return tensors.delta_e(reference, image, per_image)
    return _mean_difference(*map(_xyz, as_pair(reference, image)))


def _as_seen(xyz: np.ndarray, samples_per_degree: float) -> np.ndarray:
    from scipy.signal import oaconvolve

    reach = max(math.ceil(samples_per_degree / 2) - 1, 0)
    offsets, opponent = np.arange(-reach, reach + 1), xyz @ _TO_OPPONENT.T.astype(np.float32)
    for plane, gaussians in zip(np.moveaxis(opponent, 2, 0), _BLURS, strict=True):
        kernel = np.zeros((len(offsets),) * 2, np.float32)
        for half_width, weight in gaussians:
            taps = 0.5 ** ((offsets / (half_width * samples_per_degree)) ** 2)
            kernel += weight * np.outer(taps, taps) / taps.sum() ** 2
        plane[...] = oaconvolve(np.pad(plane, reach, "symmetric"), kernel / kernel.sum(), "valid")
    return opponent @ np.linalg.inv(_TO_OPPONENT).T.astype(np.float32)


def scielab(reference: ArrayLike, image: ArrayLike, samples_per_degree: float = 41) -> float:
    """The mean CIE 2000 difference after the eye's blur, at the given pixels a degree.

    The measure is Zhang and Wandell's, from "A spatial extension of CIELAB for digital color-image
    reproduction". On even areas it equals `delta_e`.

    >>> round(scielab(np.zeros((8, 8, 3)), np.ones((8, 8, 3))))
    100
    """
    pair = [_xyz(rgb) for rgb in as_pair(reference, image)]
    return _mean_difference(*in_threads(lambda xyz: _as_seen(xyz, samples_per_degree), pair))
