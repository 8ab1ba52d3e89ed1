"""Running the network on a part of a frame."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.sites import Sites, turn, unturn
from rgbw_isp.reconstruct.settings import Capture
from rgbw_isp.reconstruct.tiles import Box, window


def sites_in(capture: Capture, box: Box, device: torch.device) -> Sites:
    responses, noise = (
        torch.tensor(a, dtype=torch.float32, device=device)
        for a in (capture.responses, capture.noise)
    )
    cfa = CFA.unchecked(window(capture.indices, *box).to(device), responses)
    missing = None if capture.missing is None else window(capture.missing, *box).to(device)
    return Sites.describe(window(capture.raw, *box).to(device)[None, None], cfa, noise, missing)


@torch.no_grad()
def predict(network: Network, sites: Sites, symmetries: Sequence[int]) -> Tensor:
    """The network's mean answer over mirrored and turned copies of the sites."""
    answers = (unturn(network(Sites(*(turn(plane, s) for plane in sites))), s) for s in symmetries)
    return sum(answers, torch.zeros(())) / len(symmetries)
