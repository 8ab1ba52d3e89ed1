"""Working on a frame of any size in overlapping tiles."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.threads import each_in_threads
from rgbw_isp.model.geometry import Box
from rgbw_isp.native.network import ALIGNMENT

# The most columns of a tile. Its rows stay in cache, so it may be several times as tall.
TILE, _TALLNESS = 512, 3
# Sites farther away than this change a pixel by less than float32 rounding does.
HALO = 56
_SMALLEST_TO_SHARE = 192


class Tile(NamedTuple):
    box: Box  # the pixels that it makes
    window: Box  # the sites that it reads

    @property
    def inner(self) -> Box:
        """The box, within the window."""
        return self.box._replace(
            top=self.box.top - self.window.top, left=self.box.left - self.window.left
        )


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


def tiles_of(size: tuple[int, ...], tile: int = TILE, halo: int = HALO) -> list[Tile]:
    """They cover the frame with its sides rounded up, and do not depend on the number of cores."""
    height, width = map(round_up, size)
    down = math.ceil(height / (_TALLNESS * tile))
    # An even number of tiles keeps two cores busy to the end.
    if down * math.ceil(width / tile) % 2 and height >= _SMALLEST_TO_SHARE:
        down += 1
    rows, columns = spans(height, math.ceil(height / down), halo), spans(width, tile, halo)
    return [
        Tile(
            Box(top, left, bottom - top, right - left),
            Box(first_row, first_column, last_row - first_row, last_column - first_column),
        )
        for (top, bottom, first_row, last_row), (left, right, first_column, last_column) in (
            itertools.product(rows, columns)
        )
    ]


def part_of(image: np.ndarray, box: Box, scale: int = 1) -> np.ndarray:
    """A view of a (C, H, W) image that is `scale` times as large as the box's frame."""
    top, left, height, width = (scale * value for value in box)
    return image[:, top : top + height, left : left + width]


def run_tiled(
    fill: Callable[[Tile, np.ndarray], None],
    size: tuple[int, ...],
    progress: Callable[[int, int], None],
    *,
    channels: int = 3,
    scale: int = 1,
    tile: int = TILE,
    halo: int = HALO,
) -> np.ndarray:
    """A (channels, H, W) image, `scale` times `size`. Threads call `fill` for each tile's part."""
    image = np.empty((channels, *(scale * round_up(side) for side in size)), np.float32)
    tiles = tiles_of(size, tile, halo)
    progress(0, len(tiles))
    jobs = each_in_threads(lambda tile: fill(tile, part_of(image, tile.box, scale)), tiles)
    for done, _ in enumerate(jobs, 1):
        progress(done, len(tiles))
    return part_of(image, Box(0, 0, *size), scale)
