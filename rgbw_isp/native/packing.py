"""Laying out a network's weights as the native engine reads them: layer by layer, in order of use.

A layer is one or more matrices and then a bias. A matrix is stored in panels of 16 outputs, as
[panel][input][16]. Channel counts are rounded up to multiples of 16, with zeros.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

FEATURES = 18
_PANEL = 16
_CACHE_LINE = 64
# G of Lavin and Gray's F(4x4, 3x3): a filter g becomes the 36 numbers G g Gᵀ.
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_FILTER_TRANSFORM = np.kron(_G, _G).astype(np.float32)
# As in csrc/cpu/ring_convolution.h: what the engine divides the data of each point by.
_GROWTH = np.array([10, 10, 10, 6, 6, 10], np.float32)
_POINT_GROWTH = np.outer(_GROWTH, _GROWTH).reshape(36, 1, 1)

Role = Literal["demosaicer", "upsampler", "merger"]


def check_sizes(width: int, blocks: int, coarse_width: int, coarse_blocks: int) -> None:
    """These may come from a damaged file, and must not ask for all the memory."""
    if not (
        min(width, blocks, coarse_width, coarse_blocks + 1) > 0
        and max(width, coarse_width, 8 * blocks, 8 * coarse_blocks) <= 256
    ):
        raise ValueError("a network has 1 to 256 channels, and at most 32 blocks a level")


class PackedNetwork(NamedTuple):
    weights: np.ndarray
    role: Role
    channels: int
    blocks: int
    coarse_channels: int
    coarse_blocks: int
    feature_limit: float
    integers: bool


def _whole_panels(count: int) -> int:
    return math.ceil(count / _PANEL) * _PANEL


def _widened(array: np.ndarray, *axes: int) -> np.ndarray:
    extra = [(0, -size % _PANEL * (axis in axes)) for axis, size in enumerate(array.shape)]
    return np.pad(array, extra) if any(map(any, extra)) else array


def _layer(matrix: np.ndarray, bias: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """`matrix` is (outputs, inputs)."""
    matrix = _widened(matrix, 0)
    yield matrix.reshape(-1, _PANEL, matrix.shape[1]).mT
    yield np.zeros(len(matrix), np.float32) if bias is None else _widened(bias, 0)


def _as_integers(matrices: np.ndarray) -> Iterator[np.ndarray]:
    """(36, panels, inputs, 16) floats as pairs of 16-bit integers, and then each output's scale.

    An output's weights sum to under 2¹⁶ in size, so that no sum of products can overflow 32 bits.
    """
    sizes, inputs = np.abs(matrices), matrices.shape[2]
    scales = np.maximum(sizes.sum(2) / (2**16 - inputs), sizes.max(2) / (2**15 - 1)) + 1e-30
    integers = np.rint(matrices / scales[:, :, None]).astype(np.int16)
    pairs = integers.reshape(36, -1, 2, _PANEL)
    yield np.stack([pairs[:, :, 0], pairs[:, :, 1]], -1).view(np.float32)
    yield scales * _POINT_GROWTH


class _Packer:
    """Takes each array once, and only in the shape that the sizes imply."""

    def __init__(
        self, arrays: Mapping[str, np.ndarray], width: int, coarse_width: int, integers: bool
    ) -> None:
        self.left, self.width, self.coarse_width = dict(arrays), width, coarse_width
        self.integers = integers

    def take(self, name: str, *shape: int) -> np.ndarray:
        array = self.left.pop(name)
        if array.shape != shape:
            raise ValueError(f"{name} is {array.shape}, not {shape}")
        return array.astype(np.float32)

    def linear(self, name: str, outputs: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
        return self.take(f"{name}.weight", outputs, inputs), self.take(f"{name}.bias", outputs)

    def from_state(self, name: str, outputs: int) -> Iterator[np.ndarray]:
        matrix, bias = self.linear(name, outputs, self.width)
        return _layer(_widened(matrix, 1), bias)

    def block(self, name: str, width: int) -> Iterator[np.ndarray]:
        for part in ("first", "second"):
            filters = _widened(self.take(f"{name}.{part}.weight", width, width, 3, 3), 0, 1)
            taps = filters.reshape(-1, _PANEL, len(filters), 9).transpose(3, 0, 2, 1)
            # Not a matrix product, whose rounding depends on the number of threads.
            points = np.einsum("pt,tn->pn", _FILTER_TRANSFORM, taps.reshape(9, -1))
            matrices = points.reshape(36, *taps.shape[1:])
            yield from _as_integers(matrices) if self.integers else [matrices]
            yield _widened(self.take(f"{name}.{part}.bias", width), 0)

    def coarse_level(self, prefix: str, blocks: int) -> Iterator[np.ndarray]:
        """The layers down and up are split into a half for each of two rows of cells."""
        width, coarse = self.width, self.coarse_width
        down, down_bias = self.linear(f"{prefix}down", coarse, 4 * width)
        for row, half in enumerate(_widened(down.reshape(coarse, 2, 2, width), 3).swapaxes(0, 1)):
            yield from _layer(half.reshape(coarse, -1), None if row else down_bias)
        for number in range(blocks):
            yield from self.block(f"{prefix}coarse.{number}", coarse)
        up, up_bias = self.linear(f"{prefix}up", 4 * width, coarse)
        halves = _widened(up.reshape(2, 2, width, coarse), 2, 3)
        for half, bias in zip(halves, _widened(up_bias.reshape(2, 2, width), 2), strict=True):
            yield from _layer(half.reshape(bias.size, -1), bias.ravel())

    def trunk(self, prefix: str, blocks: int, coarse_blocks: int) -> Iterator[np.ndarray]:
        yield from _layer(*self.linear(f"{prefix}head", self.width, 4 * FEATURES))
        coarse_level = list(self.coarse_level(prefix, coarse_blocks))
        for number in range(blocks):
            if number and number == blocks // 2:
                yield from coarse_level
            if number:
                name = f"{prefix}feedback.{number - 1}"
                yield from self.from_state(f"{name}.propose", 12)
                yield from _layer(2 * self.take(f"{name}.absorb.weight", self.width, 12))
            yield from self.block(f"{prefix}blocks.{number}", self.width)
        yield from self.from_state(f"{prefix}tail", 24)

    def finer_grid(self) -> Iterator[np.ndarray]:
        yield from self.block("block", self.width)
        yield from self.from_state("tail", 48)
        yield self.take("sharpen.weight", 12, 3, 3, 3)
        yield self.take("sharpen.bias", 12)


def pack(
    arrays: Mapping[str, np.ndarray], config: Mapping[str, Any], role: Role, integers: bool
) -> PackedNetwork:
    """From a module's `state_dict` and `config`. Raises KeyError or ValueError if they misfit."""
    sizes = [config[key] for key in ("width", "blocks", "coarse_width", "coarse_blocks")]
    check_sizes(*sizes)
    width, blocks, coarse_width, coarse_blocks = sizes
    packer, upsamples = _Packer(arrays, width, coarse_width, integers), role == "upsampler"
    parts = list(packer.trunk("demosaicer." if upsamples else "", blocks, coarse_blocks))
    parts += packer.finer_grid() if upsamples else []
    if packer.left or config.get("merges", False) != (role == "merger"):
        raise ValueError("the weights are another network's")

    count = sum(part.size for part in parts)
    memory = np.empty(count + _CACHE_LINE, np.float32)
    weights = memory[-memory.ctypes.data % _CACHE_LINE // 4 :][:count]
    np.concatenate([part.ravel() for part in parts], out=weights)
    limit = float(config.get("feature_limit") or math.inf)
    channels, coarse_channels = _whole_panels(width), _whole_panels(coarse_width)
    return PackedNetwork(
        weights, role, channels, blocks, coarse_channels, coarse_blocks, limit, integers
    )
