"""Working on a frame of any size in overlapping tiles."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from torch import Tensor

from rgbw_isp.model.geometry import Box
from rgbw_isp.native.network import ALIGNMENT

TILE = 800
# Sites farther away than this change a pixel by less than float32 rounding does.
HALO = 56


def round_up(size: int) -> int:
    return math.ceil(size / ALIGNMENT) * ALIGNMENT


def spans(size: int, tile: int, halo: int) -> list[tuple[int, int, int, int]]:
    """Even tiles along one axis: where each starts and ends, without and with its halo."""
    step = round_up(math.ceil(size / math.ceil(size / tile)))
    return [
        (
            start,
            min(start + step, size),
            max(start - halo, 0),
            min(start + step + halo, round_up(size)),
        )
        for start in range(0, size, step)
    ]


def run_tiled(
    result: Callable[[Box], Tensor],
    size: tuple[int, ...],
    progress: Callable[[int, int], None],
    *,
    channels: int = 3,
    scale: int = 1,
    tile: int = TILE,
) -> np.ndarray:
    """Join the (1, channels, h, w) results for boxes of a frame, `scale` times as large as it."""
    image = np.empty((channels, *(scale * side for side in size)), np.float32)
    tiles = list(itertools.product(*(spans(side, tile, HALO) for side in size)))
    for number, (rows, columns) in enumerate(tiles):
        progress(number, len(tiles))
        part = result(Box(rows[2], columns[2], rows[3] - rows[2], columns[3] - columns[2]))[0]
        (top, bottom, y, _), (left, right, x, _) = scale * np.array([rows, columns])
        image[:, top:bottom, left:right] = (
            part[:, top - y : bottom - y, left - x : right - x].cpu().numpy()
        )
    progress(len(tiles), len(tiles))
    return image
