"""Patterns: the rules that give a tiled or seeded CFA's indices at any size.

A pattern is JSON text, so that it can be an op's argument and be stored beside tensors. It is
`{"tile": [[0, 1], [1, 2]]}`, or `{"seed": 0, "ratio": ["1", "3"], "stratified": false}`.
"""

import json
import operator
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.model.geometry import Box
from rgbw_isp.native import MAX_FILTERS, cpu_queue, random_cfa
from rgbw_isp.native.mosaic import lacks_kernels, queue_for
from rgbw_isp.ops.library import define_op, is_exporting

Device = torch.device | str | int | None


def tile_pattern(block: Tensor | np.ndarray) -> str:
    return json.dumps({"tile": block.tolist()})


def seeded_pattern(seed: int, ratio: Sequence[float], stratified: bool) -> str:
    # The parts are text, which keeps a fraction such as 1/3 exact.
    rule = {"seed": operator.index(seed), "ratio": list(map(str, ratio))}
    return json.dumps(rule | {"stratified": bool(stratified)})


def tile_of(pattern: str | None, device: Device) -> Tensor | None:
    block = json.loads(pattern or "{}").get("tile")
    return None if block is None else torch.tensor(block, dtype=torch.uint8, device=device)


def filters_of(pattern: str) -> int:
    """One more than the highest index that the pattern can give."""
    rule = json.loads(pattern)
    return max(map(max, rule["tile"])) + 1 if "tile" in rule else len(rule["ratio"])


def repeat_tile(tile: Tensor, height: int, width: int) -> Tensor:
    """(height, width) indices. The sizes may be symbolic."""
    for axis, size in ((1, width), (0, height)):
        tile = tile.index_select(axis, torch.arange(size, device=tile.device) % tile.shape[axis])
    return tile


def draw_seeded(pattern: str, size: tuple[int, int], window: Box, device: Device) -> Tensor:
    """A window of a seeded pattern's indices."""
    rule, shape = json.loads(pattern), (window.height, window.width)

    def draw(first: int) -> Tensor:
        part = torch.empty(shape, dtype=torch.uint8, device=device)
        # In an export, tensors have no memory, but an array becomes a constant.
        if is_exporting() or lacks_kernels(part):
            array = np.empty(shape, np.uint8)
            random_cfa.fill(cpu_queue(), array.ctypes.data, size, window, **rule, first=first)
            return torch.from_numpy(array).to(part.device)
        random_cfa.fill(queue_for(part), part.data_ptr(), size, window, **rule, first=first)
        return part

    indices = draw(0)
    for first in range(MAX_FILTERS - 1, len(rule["ratio"]) - 1, MAX_FILTERS - 1):
        indices = indices + draw(first)
    return indices


def _seeded_like(like: Tensor, pattern: str, height: int, width: int, fake: bool = False) -> Tensor:
    if fake:
        return like.new_empty((height, width), dtype=torch.uint8)
    return draw_seeded(pattern, (height, width), Box(0, 0, height, width), like.device)


_seeded_op = define_op(
    "seeded_indices(Tensor like, str pattern, SymInt height, SymInt width) -> Tensor", _seeded_like
)


def seeded_indices(like: Tensor, pattern: str, height: int, width: int) -> Tensor:
    """All of a seeded pattern's indices, on the device of `like`. An export fixes the size."""
    if is_exporting():
        return _seeded_like(like, pattern, int(height), int(width))
    return _seeded_op(like, pattern, height, width)
