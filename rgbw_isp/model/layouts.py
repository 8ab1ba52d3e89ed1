"""Filter layouts, described without PyTorch: tiles, random layouts and index maps."""

import functools
import math
import operator
import re
import weakref
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass

import numpy as np

from rgbw_isp import native
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.model.geometry import Box
from rgbw_isp.native import random_cfa

# A filter's index is its place in this string.
FILTER_LETTERS = "RGBWCMYI"
WHITE = FILTER_LETTERS.index("W")
INFRARED = FILTER_LETTERS.index("I")
PAPER_WHITE_RESPONSE = (0.2936, 0.4905, 0.2159)
PAPER_RATIO = (1, 1, 1, 3)

NAMED_TILES = {
    "rggb": "RG/GB",
    "bggr": "BG/GR",
    "grbg": "GR/BG",
    "gbrg": "GB/RG",
    "quad": "RRGG/RRGG/GGBB/GGBB",
    "xtrans": "GGRGGB/GGBGGR/BRGRBG/GGBGGR/GGRGGB/RBGBRG",
    "kodak": "WBWG/BWGW/WGWR/GWRW",
    "sony": "WRWG/BWGW/WGWR/GWBW",
    "mipi": "WGWB/GWBW/WRWG/RWGW",
    "gindele": "GR/BW",
    "yamagami": "BWRW/WGWG/RWBW/WGWG",
    "honda": "WWWW/WGWR/WWWW/WBWG",
    "learned": "WWBW/BWRW/WBGW/WRWB",
    "rccb": "RW/WB",
    "cmy": "CY/YM",
}
# Sensors whose sites do not simply add up to a colour picture.
SPECIAL_TILES = {"mono": "W/W", "rccc": "RW/WW", "rgbir": "RGBG/GIGI/BGRG/GIGI"}
_ALL_TILES = NAMED_TILES | SPECIAL_TILES


def response_table(filters: int, white_response: Sequence[float] | None = None) -> np.ndarray:
    """Equation 3: the (K, 3) responses of R, G, B and W, then of C, M, Y and I if needed.

    I sees no visible light, so its row is zero.
    """
    white = np.asarray(PAPER_WHITE_RESPONSE if white_response is None else white_response, float)
    if white.shape != (3,) or not np.isfinite(white).all():
        raise InputError(f"the W response must be three finite numbers, not {white_response}")
    check_magnitude("the W response", white)
    if filters > len(FILTER_LETTERS):
        raise InputError(
            f"the CFA has index {filters - 1}, but only 0..7 ({FILTER_LETTERS}) have a meaning"
        )
    table = np.vstack([np.eye(3), white, 1 - np.eye(3), np.zeros(3)]).astype(np.float32)
    return table[: WHITE + 1 if filters <= WHITE + 1 else max(filters, INFRARED)]


@dataclass(frozen=True)
class Tile:
    """A block of filter letters repeated from the top-left site, such as "RG/GB"."""

    letters: str

    def __post_init__(self) -> None:
        rows = self.letters.split("/")
        if not all(rows) or set("".join(rows)) - set(FILTER_LETTERS):
            raise InputError(
                f"a tile is rows of the letters {FILTER_LETTERS} between slashes, "
                f"not {self.letters!r}"
            )
        if len(set(map(len, rows))) > 1:
            raise InputError(f"the rows of the tile {self.letters!r} differ in length")

    @classmethod
    def from_indices(cls, block: np.ndarray) -> "Tile":
        return cls("/".join("".join(FILTER_LETTERS[index] for index in row) for row in block))

    @property
    def block(self) -> np.ndarray:
        rows = self.letters.split("/")
        return np.array(
            [[FILTER_LETTERS.index(letter) for letter in row] for row in rows], np.uint8
        )

    @property
    def filters(self) -> int:
        return int(self.block.max()) + 1

    @property
    def used(self) -> list[int]:
        return np.unique(self.block).tolist()

    def indices(self, height: int, width: int) -> np.ndarray:
        block = self.block
        rows = np.ascontiguousarray(block[:, np.arange(width) % block.shape[1]])
        return rows[np.arange(height) % len(block)]

    def __str__(self) -> str:
        names = [name for name, letters in _ALL_TILES.items() if letters == self.letters]
        return f"{names[0]} ({self.letters})" if names else self.letters


_DRAWN: MutableMapping[object, np.ndarray] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class RandomLayout:
    """Filters in the given ratio, to within one site, at places that the seed decides."""

    seed: int = 0
    ratio: tuple[float, ...] = PAPER_RATIO
    stratified: bool = False

    def __post_init__(self) -> None:
        usable = all(math.isfinite(part) and part >= 0 for part in self.ratio) and any(self.ratio)
        if not usable or self.filters > native.MAX_FILTERS:
            raise InputError(
                f"a ratio is 1 to {native.MAX_FILTERS} numbers, none negative and not all zero, "
                f"not {self.ratio}"
            )

    @property
    def filters(self) -> int:
        return len(self.ratio)

    @property
    def used(self) -> list[int]:
        return np.flatnonzero(self.ratio).tolist()

    def fill(self, queue: native.Queue, address: int, size: tuple[int, int], window: Box) -> None:
        seed = operator.index(self.seed)
        random_cfa.fill(queue, address, size, window, self.ratio, seed, self.stratified)

    def indices(self, height: int, width: int) -> np.ndarray:
        """Frames that are in memory together, as a burst's are, share one array."""
        if (indices := _DRAWN.get((self, height, width))) is None:
            indices, whole = np.empty((height, width), np.uint8), Box(0, 0, height, width)
            self.fill(native.cpu_queue(), indices.ctypes.data, (height, width), whole)
            _DRAWN[self, height, width] = indices
        return indices

    def __str__(self) -> str:
        ratio = ":".join(f"{part:g}" for part in self.ratio)
        return f"{'stratified' if self.stratified else 'random'} {ratio}, seed {self.seed}"


@dataclass(frozen=True, eq=False)
class IndexMap:
    """One filter index for every site of a frame."""

    values: np.ndarray

    @functools.cached_property
    def filters(self) -> int:
        return int(self.values.max()) + 1

    @functools.cached_property
    def used(self) -> list[int]:
        return [index for index in range(self.filters) if (self.values == index).any()]

    def indices(self, height: int, width: int) -> np.ndarray:
        if self.values.shape != (height, width):
            rows, columns = self.values.shape
            raise InputError(f"the CFA map is {columns}x{rows}, but the frame is {width}x{height}")
        return np.ascontiguousarray(self.values, np.uint8)

    def __str__(self) -> str:
        return "index map"


Layout = Tile | RandomLayout | IndexMap


def parse_layout(text: str, seed: int = 0) -> Tile | RandomLayout:
    """A name (`rggb`), a tile (`RG/GB`), or `random` or `stratified` with a ratio (`:1:2:1:4`)."""
    name, *ratio = "".join(text.lower().split()).split(":")
    if name in ("random", "stratified"):
        if not all(re.fullmatch(r"\d+(\.\d*)?|\.\d+", part) for part in ratio):
            raise InputError(f"write a ratio as {name}:1:2:1:4, not {text!r}")
        return RandomLayout(seed, tuple(map(float, ratio)) or PAPER_RATIO, name == "stratified")
    if "/" in name and not ratio:
        return Tile(name.upper())
    name = name.replace("-", "")
    if name not in _ALL_TILES or ratio:
        raise InputError(
            f"unknown CFA {text!r}: give a tile such as RG/GB, or one of "
            f"random, stratified, {', '.join(_ALL_TILES)}"
        )
    return Tile(_ALL_TILES[name])
