"""The upsampling methods that only interpolate. Each gives a (1, 2H, 2W) mosaic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.layouts import Tile
from rgbw_isp.model.raw_image import RawImage

_REACH = 2


def _box(distance: float) -> float:
    return float(distance < 0.5)


def _tent(distance: float) -> float:
    return max(1 - distance, 0)


def _cubic(distance: float) -> float:
    """The kernel of Keys, "Cubic Convolution Interpolation for Digital Image Processing"."""
    slope = -0.75
    if distance < 1:
        return ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    return slope * (distance - 1) * (distance - 2) ** 2 if distance < 2 else 0


class _Interpolation(NamedTuple):
    kernel: Callable[[float], float]
    # The study's baselines move whole tiles, so they ignore where in its tile a site lies.
    minds_phase: bool


INTERPOLATIONS = {
    "nearest": _Interpolation(_box, False),
    "bilinear": _Interpolation(_tent, False),
    "bicubic": _Interpolation(_cubic, True),
}


def _double_rows(plane: np.ndarray, kernel: Callable[[float], float], shift: float) -> np.ndarray:
    padded = np.pad(plane, ((_REACH, _REACH), (0, 0)), "edge")
    doubled = np.zeros((len(plane), 2, plane.shape[1]), np.float32)
    for half, place in enumerate((shift - 0.25, shift + 0.25)):
        for tap in range(2 * _REACH + 1):
            if weight := kernel(abs(tap - _REACH - place)):
                doubled[:, half] += np.float32(weight) * padded[tap : tap + len(plane)]
    return doubled.reshape(-1, plane.shape[1])


def doubled(plane: np.ndarray, name: str, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
    """An (H, W) plane at twice its size, read `shift` samples farther down and across."""
    kernel = INTERPOLATIONS[name].kernel
    return _double_rows(_double_rows(plane.T, kernel, shift[1]).T, kernel, shift[0])


def by_phase(name: str, raw: RawImage, *_: object) -> np.ndarray:
    """Each place in the tile makes a small image of its own, which is enlarged alone."""
    tile = raw.layout
    if not isinstance(tile, Tile) or min(np.subtract(raw.shape, tile.block.shape)) < 0:
        raise InputError(f"{name} needs a CFA that repeats a tile; best takes any CFA")
    rows, columns = tile.block.shape
    result = np.empty((1, *(2 * side for side in raw.shape)), np.float32)
    for y, x in np.ndindex(rows, columns):
        # How far this phase's fine sites are from where plain doubling puts them, in its samples.
        shift = 0.25 - (y + 0.5) / (2 * rows), 0.25 - (x + 0.5) / (2 * columns)
        plane = np.pad(raw.samples[y::rows, x::columns], (0, 1), "edge")
        fine = doubled(plane, name, shift if INTERPOLATIONS[name].minds_phase else (0, 0))
        target = result[0, y::rows, x::columns]
        target[...] = fine[: len(target), : target.shape[1]]
    return result
