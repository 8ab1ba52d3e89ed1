"""What the demosaicer is shown: each site's evidence, relative to a smooth colour."""

from typing import NamedTuple

import torch
from torch import Tensor

from rgbw_isp.nn.filters import enlarge, gaussian_blur, halve
from rgbw_isp.nn.smooth_color import smooth_colors
from rgbw_isp.ops.sites import Sites

# Too small to change a feature. It keeps a root's derivative finite where there is no noise.
_LEAST_VARIANCE = 1e-36


class Features(NamedTuple):
    """(N, C, H, W) planes. The first of `inputs` is `(raw - response · base) / contrast`."""

    inputs: list[Tensor]
    base: Tensor
    contrast: Tensor
    response: Tensor  # zero at saturated sites, whose samples are only bounds


def describe_sites(sites: Sites, limit: float | None) -> Features:
    """Every input is a ratio, so the network's result scales with the exposure.

    Beside a noise-free edge the local contrast is nearly zero, and ratios to it are huge. They are
    cut at `limit`, which keeps the result near the range of the samples around it.
    """
    exact = sites.unsaturated()
    narrow, wide = smooth_colors(exact)
    base = enlarge(narrow)
    smooth = exact.sense(base)
    residual, variance = exact.raw - smooth, exact.variance(smooth)
    energy = gaussian_blur(halve(residual**2 + variance), 1.2)
    # The floor follows the level, which keeps rounding errors in flat areas from being amplified.
    energy = energy + 1e-7 * narrow.square().sum(1, keepdim=True) + 1e-14
    local = energy.sqrt()
    level = narrow / (narrow.abs() + 4 * local) * 2 - 1
    coarse = torch.cat(
        [(narrow - wide) / local, level, (energy / gaussian_blur(energy, 2.0)).log()], 1
    )
    contrast = enlarge(local)
    residual = residual / contrast
    above_base = ((sites.raw - sites.sense(base)) / contrast).clamp(-4, 4)
    mismatch = exact.doubt * smooth.abs()
    inputs = [
        residual,
        1.5 * exact.response * residual,
        2 * exact.response - 2 / 3,
        1.5 * variance.clamp(min=_LEAST_VARIANCE).sqrt() / contrast,
        enlarge(coarse if limit is None else coarse.clamp(-limit, limit)),
        sites.bound,
        0.5 * above_base * (sites.bound > 0),
        3 * mismatch / (mismatch + contrast),
    ]
    return Features(inputs, base, contrast, exact.response)
