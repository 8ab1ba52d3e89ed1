"""The small pictures in a report, as PNG in base64."""

import base64

import imagecodecs
import numpy as np
from torch import Tensor

CROP_SIDE = 96
ERROR_GAIN = 8


def _png(image: np.ndarray) -> str:
    pixels = np.ascontiguousarray(np.rint(image.clip(0, 1) * 255.0), np.uint8)
    return base64.b64encode(imagecodecs.png_encode(pixels)).decode()


def _busiest_square(image: np.ndarray) -> tuple[slice, slice]:
    side = min(CROP_SIDE, *image.shape[:2])
    detail, step = np.abs(np.diff(image, axis=1, append=image[:, -1:])).sum(2), max(side // 2, 1)
    totals = np.lib.stride_tricks.sliding_window_view(detail, (side, side))[::step, ::step].sum(
        (2, 3)
    )
    top, left = step * np.array(np.unravel_index(totals.argmax(), totals.shape))
    return slice(top, top + side), slice(left, left + side)


def _histogram(image: np.ndarray) -> np.ndarray:
    """Each channel's histogram drawn in its own colour, the height being the root of its share."""
    counts = np.stack([np.histogram(plane, CROP_SIDE, (0, 1))[0] for plane in image.T], 1)
    return np.linspace(1, 0, CROP_SIDE)[:, None, None] < 3 * np.sqrt(counts / counts.sum(0))


def crops(
    truth: np.ndarray, result: np.ndarray, with_analysis: bool = False
) -> dict[str, dict[str, str]]:
    """Pictures of both by name, at the truth's busiest square, the same for every method."""
    from skimage.feature import canny

    square = _busiest_square(truth)
    shown = {"truth": {"crop": truth[square]}, "result": {"crop": result[square]}}
    # In steps, since mypy is very slow over NumPy's overloads when they are nested.
    clipped: np.ndarray = result[square].clip(0, 1)
    error: np.ndarray = clipped - truth[square]
    shown["result"]["error"] = ERROR_GAIN * abs(error)
    for name, image in (("truth", truth), ("result", result)) if with_analysis else ():
        shown[name] |= {"Canny edges": canny(image[square].mean(2)), "histogram": _histogram(image)}
    return {
        side: {name: _png(image) for name, image in images.items()}
        for side, images in shown.items()
    }


def sheet(planes: Tensor) -> str:
    """(n, h, w) planes, each stretched to its own range, eight to a row."""
    from skimage.util import montage

    values = planes.detach().numpy()
    values = (values - values.min((1, 2), keepdims=True)) / (
        np.ptp(values, (1, 2), keepdims=True) + 1e-9
    )
    return _png(montage(values, 1, grid_shape=(len(values) // 8, 8), padding_width=1))
