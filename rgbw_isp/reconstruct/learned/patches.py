"""The parts of a frame that the fit looks at, with a first estimate of their colours."""

from typing import NamedTuple

import numpy as np

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.packing import PackedNetwork
from rgbw_isp.reconstruct.learned.engine import fill_tile
from rgbw_isp.reconstruct.tiles import Tile, round_up

SMALLEST_SIDE = 100  # of a frame that can be fitted
# Of a larger frame, the fit looks at this many patches, so its cost does not grow.
_PATCH, _PATCHES = 160, 20
_ORIENTATIONS = 1, 7


class Patch(NamedTuple):
    box: Box
    estimate: np.ndarray  # (3, height, width)


def _boxes(shape: tuple[int, ...], rng: np.random.Generator) -> list[Box]:
    height, width = shape
    if height * width <= _PATCHES * _PATCH**2:
        return [Box(0, 0, round_up(height), round_up(width))]
    rows, columns = (min(_PATCH, round_up(side)) for side in (height, width))
    # A golden-ratio lattice covers the frame more evenly than random places do.
    places = (np.arange(_PATCHES)[:, None] * [1 / _PATCHES, 0.618034] + rng.random(2)) % 1
    corners = (places * [max(height - rows, 0), max(width - columns, 0)]).astype(int).tolist()
    return [Box(top, left, rows, columns) for top, left in corners]


def estimate_patches(network: PackedNetwork, raw: RawImage, seed: int) -> list[Patch]:
    patches = [
        Patch(box, np.empty((3, box.height, box.width), np.float32))
        for box in _boxes(raw.shape, np.random.default_rng(seed % 2**64))
    ]
    for box, estimate in patches:
        fill_tile(network, raw, _ORIENTATIONS, Tile(box, box), estimate)
    return patches
