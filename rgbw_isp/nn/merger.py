"""The network that improves an estimate of a picture with the evidence of a burst.

csrc/cpu/burst_features.h makes the same inputs without PyTorch.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from rgbw_isp.nn.filters import enlarge, gaussian_blur, halve
from rgbw_isp.nn.smooth_color import solve_symmetric
from rgbw_isp.nn.trunk import Trunk, fold
from rgbw_isp.ops.evidence import Evidence, times_symmetric

_RIDGE = 0.02
_DETAIL_SHARE = 0.04  # of the estimate's own detail, in the local contrast


class _Scaled(NamedTuple):
    inputs: list[Tensor]
    matrix: Tensor
    pull: Tensor
    contrast: Tensor


def _describe(estimate: Tensor, evidence: Evidence, merged_before: bool | Tensor) -> _Scaled:
    """The evidence relative to its local weight and contrast, so that all inputs are near 1."""
    matrix, pull, others = evidence
    # Each site's response sums to 1, so all nine entries of A sum to the sites' precision.
    precision = matrix[:, :3].sum(1, keepdim=True) + 2 * matrix[:, 3:].sum(1, keepdim=True)
    variance = 1 / (gaussian_blur(halve(precision), 1.2) + 1e-3)
    # No pixel may outweigh its neighbours more than a few times, or the feedback would diverge.
    scale = 1 / (1 / enlarge(variance) + 0.25 * precision)
    matrix, pull = matrix * scale, pull * scale
    smooth = enlarge(gaussian_blur(halve(estimate), 0.8))
    detail = estimate - smooth
    spread = (pull.square() + _DETAIL_SHARE * detail.square()).sum(1, keepdim=True)
    contrast = enlarge((gaussian_blur(halve(spread), 1.2) + variance).sqrt())
    pull = pull / contrast
    solved = solve_symmetric(torch.cat([matrix[:, :3] + _RIDGE, matrix[:, 3:]], 1), pull)
    inputs = [
        2 * smooth / (smooth.abs() + 2 * contrast) - 1,  # a colour near zero has no room for detail
        0.5 * solved,
        3 * matrix - 1 / 3,
        0.4 * detail / contrast,
        2 * enlarge(variance).sqrt() / contrast - 1,
        2 * others / (others + 3) - 1,
        torch.ones_like(others) * merged_before,
    ]
    return _Scaled(inputs, matrix, pull, contrast)


class Merger(Trunk):
    def __init__(self, merges: bool = True, **sizes: Any) -> None:
        super().__init__(**sizes)
        self.config["merges"] = merges  # so that a demosaicer cannot be built from these weights

    def forward(
        self, estimate: Tensor, evidence: Evidence, merged_before: bool | Tensor = False
    ) -> Tensor:
        """Better (N, 3, H, W) colours, from the evidence that was gathered against `estimate`.

        `merged_before` says that the estimate owes something to the other frames already.
        """
        with torch.autocast(estimate.device.type, enabled=False):
            inputs, matrix, pull, contrast = _describe(estimate, evidence, merged_before)
        cell_matrix, cell_pull = fold([matrix]).view(1, 6, 4, -1), fold([pull]).view(3, 4, -1)

        def descent(proposal: Tensor) -> Tensor:
            return cell_pull - times_symmetric(cell_matrix, proposal[None])[0]

        detail, trust, _ = self.propose(inputs, descent)
        detail = detail + trust * (pull - times_symmetric(matrix, detail))
        # Where no other frame is used, the single frame's picture stays exactly as it is.
        return estimate + evidence.others.clamp(max=1) * contrast * detail
