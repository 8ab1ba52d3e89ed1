"""The colour filter array as tensors."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data._utils.collate import default_collate_fn_map

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import PAPER_RATIO, Tile, parse_layout, response_table
from rgbw_isp.native.mosaic import MAX_OP_FILTERS
from rgbw_isp.ops import patterns
from rgbw_isp.ops.collate import join_cfas
from rgbw_isp.ops.patterns import Device

Responses = Tensor | np.ndarray | Sequence[Sequence[float]]


def _as_tensor(values: Any) -> Tensor:
    # A copy, since NumPy's read-only and reversed views cannot be shared.
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))


def _check_size(height: int, width: int) -> None:
    if not all(0 <= operator.index(side) < 2**30 for side in (height, width)):
        raise InputError(f"a CFA's sides must lie between 0 and 2^30, not {height} and {width}")


@dataclass(frozen=True, eq=False, init=False)
class CFA:
    """Site (y, x) records `responses[indices[y, x]] @ rgb[y, x]`.

    `indices` is (H, W), or (N, H, W) for a CFA per sample. `responses` is (K, B), for up to 255
    filters and any number of bands, and may require a gradient. Without it, the bands are red,
    green and blue, and indices 0..6 mean R, G, B, W, C, M, Y. A tiled or seeded CFA remembers its
    `pattern`, from which a layer makes the indices for images of other sizes.

    >>> CFA.named("rggb", 2, 4).indices
    tensor([[0, 1, 0, 1],
            [1, 2, 1, 2]], dtype=torch.uint8)
    """

    indices: Tensor
    responses: Tensor
    pattern: str | None = field(default=None, init=False)

    def __init__(
        self,
        indices: Tensor | np.ndarray | Sequence[Any],
        responses: Responses | None = None,
        *,
        white_response: Sequence[float] | None = None,
    ) -> None:
        indices = _as_tensor(indices)
        if indices.ndim not in (2, 3) or indices.is_floating_point() or indices.is_complex():
            raise InputError(
                "CFA indices must be integers of shape (H, W) or (N, H, W), "
                f"not {indices.dtype} of shape {tuple(indices.shape)}"
            )
        if not indices.dtype.is_signed and indices.dtype != torch.uint8:
            indices = indices.long()
        lowest, highest = 0, 0
        # Reading values would break a compiled graph; the kernels never trust the indices anyway.
        if indices.numel() and not (torch.compiler.is_compiling() and responses is not None):
            lowest, highest = int(indices.min()), int(indices.max())
        table = _table(highest + 1, responses, white_response)
        if lowest < 0 or highest >= len(table):
            raise InputError(
                f"the CFA has index {lowest if lowest < 0 else highest}, "
                f"outside its table of {len(table)} filters"
            )
        self._set(indices.to(torch.uint8).contiguous(), table.to(indices.device))

    def _set(self, indices: Tensor, responses: Tensor, pattern: str | None = None) -> None:
        object.__setattr__(self, "indices", indices)
        object.__setattr__(self, "responses", responses)
        object.__setattr__(self, "pattern", pattern)

    @classmethod
    def unchecked(cls, indices: Tensor, responses: Tensor, pattern: str | None = None) -> "CFA":
        """Wrap tensors as they are: no pass over the indices, and no wait for a GPU."""
        cfa = object.__new__(cls)
        cfa._set(indices, responses, pattern)
        return cfa

    @classmethod
    def random(
        cls,
        height: int,
        width: int,
        seed: int = 0,
        *,
        ratio: Sequence[float] = PAPER_RATIO,
        stratified: bool = False,
        window: tuple[int, int, int, int] | None = None,
        responses: Responses | None = None,
        white_response: Sequence[float] | None = None,
        device: Device = None,
    ) -> "CFA":
        """Filters at random places, with counts in `ratio` to within one site.

        `stratified` keeps the ratio in every small cell too (2x3 sites for 1:1:1:3).
        `window=(top, left, height, width)` makes only that part, at that part's cost.
        """
        _check_size(height, width)
        ratio = tuple(ratio)
        if not (all(math.isfinite(part) and part >= 0 for part in ratio) and any(ratio)):
            raise InputError(f"a ratio is numbers, none negative and not all zero, not {ratio}")
        top, left, rows, columns = window = Box(*window or (0, 0, height, width))
        if min(window) < 0 or top + rows > height or left + columns > width:
            raise InputError(f"the window {tuple(window)} lies outside the {height} x {width} CFA")
        table = _table(len(ratio), responses, white_response)
        if len(table) < len(ratio):
            raise InputError(f"the ratio has {len(ratio)} parts for {len(table)} responses")
        pattern = patterns.seeded_pattern(seed, ratio, stratified)
        indices = patterns.draw_seeded(pattern, (height, width), window, device)
        whole = (rows, columns) == (height, width)
        return cls.unchecked(indices, table.to(indices.device), pattern if whole else None)

    @classmethod
    def tiled(
        cls,
        tile: str | Tensor | np.ndarray | Sequence[Sequence[int]],
        height: int,
        width: int,
        *,
        responses: Responses | None = None,
        white_response: Sequence[float] | None = None,
        device: Device = None,
    ) -> "CFA":
        """Repeat a tile from the top left: letters ("RG/GB"), a name ("kodak"), or indices.

        >>> CFA.tiled([[0, 1], [2, 3]], 2, 4, responses=torch.rand(4, 31)).indices
        tensor([[0, 1, 0, 1],
                [2, 3, 2, 3]], dtype=torch.uint8)
        """
        _check_size(height, width)
        if isinstance(tile, str):
            if not isinstance(layout := parse_layout(tile), Tile):
                raise InputError(f"{tile!r} is not a tile: use CFA.random or CFA.named")
            tile = layout.block
        one = cls(tile, responses, white_response=white_response)
        if one.indices.ndim != 2 or not one.indices.numel():
            raise InputError(f"a tile is (H, W) and not empty, not {tuple(one.shape)}")
        indices = patterns.repeat_tile(torch.as_tensor(one.indices, device=device), height, width)
        pattern = patterns.tile_pattern(one.indices)
        return cls.unchecked(indices, one.responses.to(indices.device), pattern)

    @classmethod
    def named(
        cls,
        name: str,
        height: int,
        width: int,
        seed: int = 0,
        *,
        white_response: Sequence[float] | None = None,
        device: Device = None,
    ) -> "CFA":
        """Any name or tile that `--cfa` takes, "random" and "stratified" included."""
        _check_size(height, width)
        layout = parse_layout(name, seed)
        indices = torch.tensor(layout.indices(height, width), device=device)
        table = _table(layout.filters, None, white_response)
        if isinstance(layout, Tile):
            pattern = patterns.tile_pattern(layout.block)
        else:
            pattern = patterns.seeded_pattern(seed, layout.ratio, layout.stratified)
        return cls.unchecked(indices, table.to(indices.device), pattern)

    @property
    def shape(self) -> torch.Size:
        return self.indices.shape

    @property
    def device(self) -> torch.device:
        return self.indices.device

    def to(self, device: Device, non_blocking: bool = False) -> "CFA":
        """The same CFA on another device."""
        indices = self.indices.to(device=device, non_blocking=non_blocking)
        responses = self.responses.to(indices.device, non_blocking=non_blocking)
        return CFA.unchecked(indices, responses, self.pattern)

    def pin_memory(self) -> "CFA":
        # A DataLoader with pin_memory=True calls this.
        return CFA.unchecked(self.indices.pin_memory(), self.responses.pin_memory(), self.pattern)

    def with_responses(self, responses: Responses) -> "CFA":
        """The same layout with another table, such as one being learnt."""
        table = _table(0, responses, None)
        if len(table) != len(self.responses):
            raise InputError(f"the CFA has {len(self.responses)} filters, not {len(table)}")
        return CFA.unchecked(self.indices, table.to(self.device), self.pattern)

    def crop(self, top: int, left: int, height: int, width: int) -> "CFA":
        """The CFA of `image[..., top : top + height, left : left + width]`."""
        indices = self.indices.narrow(-2, top, height).narrow(-1, left, width)
        return CFA.unchecked(indices.contiguous(), self.responses)

    def __repr__(self) -> str:
        return (
            f"CFA(shape={tuple(self.shape)}, filters={len(self.responses)}, device={self.device})"
        )


def _table(filters: int, responses: Responses | None, white: Sequence[float] | None) -> Tensor:
    if responses is None:
        return torch.from_numpy(response_table(filters, white))
    if white is not None:
        raise InputError("give either responses or white_response, not both")
    table = _as_tensor(responses)
    if table.ndim != 2 or not table.shape[1] or not 1 <= len(table) <= MAX_OP_FILTERS:
        raise InputError(
            f"responses must have shape (K, bands) with K from 1 to {MAX_OP_FILTERS}, "
            f"not {tuple(table.shape)}"
        )
    return table if isinstance(responses, Tensor) and table.is_floating_point() else table.float()


# So that a CFA can be an input of torch.export, be mapped by vmap, and pass torch.load's checks.
torch.utils._pytree.register_pytree_node(
    CFA,
    lambda cfa: ([cfa.indices, cfa.responses], None),
    lambda tensors, _: CFA.unchecked(*tensors),
    serialized_type_name="rgbw_isp.CFA",
    flatten_with_keys_fn=lambda cfa: (
        [(torch.utils._pytree.GetAttrKey(n), getattr(cfa, n)) for n in ("indices", "responses")],
        None,
    ),
)
# PyTorch's documented way to teach `default_collate` a type.
default_collate_fn_map[CFA] = lambda cfas, **_: CFA.unchecked(
    *join_cfas([cfa.indices for cfa in cfas], [cfa.responses for cfa in cfas])
)
torch.serialization.add_safe_globals([CFA, (CFA, "rgbw_isp.cfa.CFA")])  # as 0.2 saved it
