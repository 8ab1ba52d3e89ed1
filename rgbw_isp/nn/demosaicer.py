"""The demosaicing network. It sees each site's response, so one set of weights serves any CFA.

It corrects a smooth least-squares colour. Its inputs are divided by the local contrast, so the
result scales with exposure. csrc/cpu/network.h runs the same network without PyTorch.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rgbw_isp.nn.features import describe_sites
from rgbw_isp.nn.trunk import Trunk, fold
from rgbw_isp.ops.sites import Sites


class Analysis(NamedTuple):
    """The colours are `base + contrast * detail`. `state` is (N, H/2, W/2, width)."""

    base: Tensor
    contrast: Tensor
    detail: Tensor
    state: Tensor


class Network(Trunk):
    def analyse(self, sites: Sites) -> Analysis:
        """H and W are multiples of 4."""
        # The features are small differences of large values, which half precision would lose.
        with torch.autocast(sites.raw.device.type, enabled=False):
            inputs, base, contrast, response = describe_sites(sites, self.config["feature_limit"])
        residual = inputs[0]
        cell_residual, cell_response = fold([residual]), fold([response]).view(3, 4, -1)

        def descent(proposal: Tensor) -> Tensor:
            return (cell_residual - (proposal * cell_response).sum(0)) * cell_response

        detail, trust, state = self.propose(inputs, descent)
        detail = detail + trust * (residual - (response * detail).sum(1, keepdim=True))
        return Analysis(base, contrast, detail, state)

    def forward(self, sites: Sites) -> Tensor:
        """(N, 3, H, W) colours."""
        base, contrast, detail, _ = self.analyse(sites)
        return base + contrast * detail
