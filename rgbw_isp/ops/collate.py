"""Joining the samples' CFAs into one for a batch, as a DataLoader does with tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rgbw_isp.base.errors import InputError
from rgbw_isp.native.mosaic import MAX_OP_FILTERS


def join_cfas(maps: Sequence[Tensor], tables: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """(N, H, W) indices into one table, from each sample's indices and table.

    The first of the longest tables is kept as it is. A filter that has another response in another
    table becomes a further filter.
    """
    maps = [indices[0] if indices.shape[:-2] == (1,) else indices for indices in maps]
    shapes = {tuple(indices.shape) for indices in maps}
    if len(shapes) > 1 or maps[0].ndim != 2:
        raise InputError(f"the CFAs of a batch must have one (H, W) shape, not {sorted(shapes)}")
    if len(bands := {table.shape[1] for table in tables}) > 1:
        raise InputError(f"the CFAs of a batch must have one number of bands, not {sorted(bands)}")
    if all(table is tables[0] for table in tables):
        return torch.stack(maps), tables[0]

    longest = max(tables, key=len)
    rows, numbers = list(longest), {key: number for number, key in enumerate(_keys(longest))}
    for sample, table in enumerate(tables):
        keys = _keys(table)
        for key, row in zip(keys, table, strict=True):
            if numbers.setdefault(key, len(rows)) == len(rows):
                rows.append(row)
        if len(rows) > MAX_OP_FILTERS:
            raise InputError(f"the CFAs of a batch have over {MAX_OP_FILTERS} different filters")
        renumbered = [numbers[key] for key in keys]
        if renumbered != list(range(len(table))):
            maps[sample] = maps[sample].new_tensor(renumbered)[maps[sample].int()]
    return torch.stack(maps), torch.stack(rows)


def _keys(table: Tensor) -> list[object]:
    """What makes each row the same filter as another table's."""
    # A table that is being learnt keeps its own rows, so that it gets its own gradient.
    owner = id(table) if table.requires_grad else None
    return [(owner, number, *row) for number, row in enumerate(table.tolist())]
