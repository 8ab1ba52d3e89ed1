"""What the frames of a burst say about each pixel of one of them, the reference.

A site says `c · rgb = raw`, with a variance v. Against an estimate x, the sites near a pixel sum
to the matrix `A = Σ w c cᵀ / v` and the vector `g = Σ w c (raw - c · x) / v`, where w is a site's
nearness to the pixel. The estimate is moved to each frame and the residuals are moved back, so no
sample is ever interpolated. csrc/cpu/evidence.h does the same without PyTorch.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.ops.sites import Sites

# Even a noise-free site is trusted only this far, relative to its signal and absolutely.
_LEAST_DOUBT, _LEAST_VARIANCE = 2e-3, 1e-9


class Evidence(NamedTuple):
    matrix: Tensor  # (N, 6, H, W): the entries rr, gg, bb, rg, rb and gb of A
    pull: Tensor  # (N, 3, H, W): g
    others: Tensor  # (N, 1, H, W): how many frames besides the reference are used


def times_symmetric(matrix: Tensor, colors: Tensor) -> Tensor:
    """The product of (N, 6, ...) entries of A and (N, 3, ...) colours."""
    (rr, gg, bb, rg, rb, gb), (r, g, b) = matrix.unbind(1), colors.unbind(1)
    rows = rr * r + rg * g + rb * b, rg * r + gg * g + gb * b, rb * r + gb * g + bb * b
    return torch.stack(rows, 1)


def warp(image: Tensor, motion: Tensor, mode: str, padding: str = "border") -> Tensor:
    """The image's values at each pixel plus `motion`: (N, 2, H or 1, W or 1), down then across."""
    height, width = image.shape[2:]
    rows = torch.arange(height, device=image.device)[:, None] + motion[:, 0]
    columns = torch.arange(width, device=image.device) + motion[:, 1]
    places = torch.broadcast_tensors((2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1)
    return functional.grid_sample(image, torch.stack(places, -1), mode, padding, False)


def frame_evidence(estimate: Tensor, sites: Sites, motion: Tensor) -> Tensor:
    """(N, 9, H, W): one frame's terms of A and g. It sees the pixel p at p + motion."""
    sites = sites.unsaturated()
    c, signal = sites.response, sites.sense(warp(estimate, -motion, "bicubic"))
    doubt = (sites.doubt**2 + _LEAST_DOUBT**2) * signal**2 + _LEAST_VARIANCE
    weighted = c / (sites.variance(signal) + doubt)
    terms = [
        weighted * c,
        weighted[:, :1] * c[:, 1:],
        weighted[:, 1:2] * c[:, 2:],
        weighted * (sites.raw - signal),
    ]
    return warp(torch.cat(terms, 1), motion, "bilinear", "zeros")
