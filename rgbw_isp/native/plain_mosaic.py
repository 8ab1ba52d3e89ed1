"""The mosaic kernels in PyTorch's own ops, for exported programs and for GPUs that lack ours.

The arguments have been checked, and the table has the dtype to calculate in.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def _planes(indices: Tensor, table: Tensor) -> Tensor:
    """(B, H, W) or (N, B, H, W): each site's row of the table."""
    return table[indices.long()].movedim(-1, -3)


def sense(rgb: Tensor, indices: Tensor, table: Tensor) -> Tensor:
    return (_planes(indices, table) * rgb).sum(1, keepdim=True)


def spread(raw: Tensor, indices: Tensor, table: Tensor) -> Tensor:
    return _planes(indices, table) * raw


def correlate(rgb: Tensor, raw: Tensor, indices: Tensor, table: Tensor) -> Tensor:
    products = torch.where(raw == 0, 0, rgb).to(table.dtype) * raw
    filters = range(table.shape[0])
    # Filter by filter, since adding by index does not repeat exactly on CUDA.
    return torch.stack(
        [torch.where(indices.unsqueeze(-3) == k, products, 0).sum((0, 2, 3)) for k in filters]
    )


def loss_terms(
    sensed: Tensor,
    raw: Tensor,
    indices: Tensor,
    site_weights: Tensor | None,
    weights: Sequence[float],
) -> tuple[Tensor, Tensor, Tensor]:
    """Each site's filter weight, whole weight and residual."""
    residual = sensed - raw.to(sensed.dtype)
    if all(weight == weights[0] for weight in weights):
        filter_weight = residual.new_full((), weights[0])
    else:
        table = torch.stack([residual.new_full((), weight) for weight in weights])
        filter_weight = table[indices.long()].unsqueeze(-3)
    weight = filter_weight
    if site_weights is not None:
        weight = filter_weight * torch.where(filter_weight == 0, 0, site_weights)
    return filter_weight, weight, torch.where((weight == 0) & ~residual.isfinite(), 0, residual)
