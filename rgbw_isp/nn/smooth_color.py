"""The network's starting point: the colour that best explains the sites in a small window."""

import torch
from torch import Tensor

from rgbw_isp.nn.filters import enlarge, gaussian_blur, halve
from rgbw_isp.ops.sites import Sites

# Ridge weights, relative to a window in which every site has unit response.
_PULL_TO_GREY = 1e-4
_PULL_TO_WIDE_HUE = 0.02
_PULL_TO_LEVEL = 1e-3
# A site whose response is in doubt by this share counts half.
_HALF_WEIGHT_DOUBT = 0.1


def solve_symmetric(matrix: Tensor, sums: Tensor) -> Tensor:
    """Cramer's rule at each pixel. The matrix's channels are rr, gg, bb, rg, rb and gb."""
    rr, gg, bb, rg, rb, gb = matrix.unbind(1)
    r, g, b = sums.unbind(1)
    k_rr, k_rg, k_rb = gg * bb - gb * gb, rb * gb - rg * bb, rg * gb - rb * gg
    k_gg, k_gb, k_bb = rr * bb - rb * rb, rg * rb - rr * gb, rr * gg - rg * rg
    solution = [
        k_rr * r + k_rg * g + k_rb * b,
        k_rg * r + k_gg * g + k_gb * b,
        k_rb * r + k_gb * g + k_bb * b,
    ]
    return torch.stack(solution, 1) / (rr * k_rr + rg * k_rg + rb * k_rb)[:, None]


def solve_with_ridge(moments: Tensor, prior: Tensor | None, strength: float) -> Tensor:
    """The normal equations' solution, with the chroma pulled towards the prior's."""
    diagonal = moments[:, :3] + strength * (2 / 3 + _PULL_TO_LEVEL)
    sums = moments[:, 6:]
    if prior is not None:
        sums = sums + strength * (prior * (1 + _PULL_TO_LEVEL) - prior.mean(1, keepdim=True))
    return solve_symmetric(torch.cat([diagonal, moments[:, 3:6] - strength / 3], 1), sums)


def smooth_colors(sites: Sites) -> tuple[Tensor, Tensor]:
    """Least-squares colours in a narrow and a wide window, at half resolution.

    The frame's sides are multiples of 4.
    """
    weight = (1 + (sites.doubt / _HALF_WEIGHT_DOUBT) ** 2).rsqrt()
    c, raw = weight * sites.response, weight * sites.raw
    pairs = (c, c), (c[:, :1], c[:, 1:]), (c[:, 1:2], c[:, 2:]), (c, raw)
    moments = torch.cat([halve(first * second) for first, second in pairs], 1)
    # Double precision: where a window lacks a colour, only the tiny ridge keeps it solvable.
    wide_moments = gaussian_blur(halve(moments), 1.2).double()
    wide = enlarge(solve_with_ridge(wide_moments, None, _PULL_TO_GREY).to(moments.dtype))
    return solve_with_ridge(gaussian_blur(moments, 0.8), wide, _PULL_TO_WIDE_HUE), wide
