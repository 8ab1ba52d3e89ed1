"""Plain-PyTorch twins of the kernels, and inputs for them."""

import torch

from rgbw_isp import CFA


def site_responses(cfa):
    return cfa.responses[cfa.indices.long()].movedim(-1, -3)


def mosaic(rgb, cfa):
    return (site_responses(cfa).to(rgb.dtype) * rgb).sum(-3, keepdim=True)


def adjoint(raw, cfa):
    return site_responses(cfa).to(raw.dtype) * raw


def loss(rgb, raw, cfa, weights=None, site_weights=1.0):
    """The paper's form: one masked term for each filter."""
    squares = (mosaic(rgb, cfa) - raw) ** 2 * site_weights
    weights = [1.0] * len(cfa.responses) if weights is None else weights
    return sum(
        w * (squares * (cfa.indices.unsqueeze(-3) == k)).sum() for k, w in enumerate(weights)
    )


def problem(
    batch=2,
    height=5,
    width=7,
    *,
    filters=4,
    bands=3,
    dtype=torch.float32,
    device="cpu",
    per_sample=False,
):
    shape = (batch, height, width) if per_sample else (height, width)
    table = torch.rand(filters, bands, dtype=torch.promote_types(dtype, torch.float32))
    cfa = CFA(torch.randint(filters, shape), table).to(device)
    rgb = torch.rand(batch, bands, height, width).to(device, dtype)
    return rgb, torch.rand(batch, 1, height, width).to(device, dtype), cfa
