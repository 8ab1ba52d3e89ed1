"""Running the network over a frame of any size, in overlapping tiles."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.cfa import CFA
from rgbw_isp.demosaicing.capture import Capture
from rgbw_isp.demosaicing.network import ALIGNMENT, Network
from rgbw_isp.demosaicing.sites import Sites, turn, unturn

Box = tuple[int, int, int, int]  # top, left, height, width

TILE = 800
# Sites farther away than this change a pixel by less than float32 rounding does.
HALO = 56


def window(plane: np.ndarray, top: int, left: int, height: int, width: int) -> Tensor:
    """A copy of part of a plane, mirrored where it runs past the bottom or the right."""
    part = plane[top : top + height, left : left + width]
    return torch.from_numpy(
        np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1])), "reflect")
    )


def sites_in(capture: Capture, box: Box, device: torch.device) -> Sites:
    responses, noise = (
        torch.tensor(a, dtype=torch.float32, device=device)
        for a in (capture.responses, capture.noise)
    )
    cfa = CFA.unchecked(window(capture.indices, *box).to(device), responses)
    missing = None if capture.missing is None else window(capture.missing, *box).to(device)
    return Sites.describe(window(capture.raw, *box).to(device)[None, None], cfa, noise, missing)


def round_up(size: int) -> int:
    return math.ceil(size / ALIGNMENT) * ALIGNMENT


@torch.no_grad()
def predict(network: Network, sites: Sites, symmetries: Sequence[int]) -> Tensor:
    """The network's mean answer over mirrored and turned copies of the sites."""
    answers = (unturn(network(Sites(*(turn(plane, s) for plane in sites))), s) for s in symmetries)
    return sum(answers, torch.zeros(())) / len(symmetries)


def spans(size: int, tile: int, halo: int) -> list[tuple[int, int, int, int]]:
    """Even tiles along one axis: where each starts and ends, without and with its halo."""
    step = round_up(math.ceil(size / math.ceil(size / tile)))
    return [
        (
            start,
            min(start + step, size),
            max(start - halo, 0),
            min(start + step + halo, round_up(size)),
        )
        for start in range(0, size, step)
    ]


def run_tiled(
    answer: Callable[[Sites], Tensor],
    capture: Capture,
    device: torch.device,
    progress: Callable[[int, int], None],
    tile: int = TILE,
) -> np.ndarray:
    """(3, H, W) colours."""
    rgb = np.empty((3, *capture.raw.shape), np.float32)
    tiles = list(itertools.product(*(spans(size, tile, HALO) for size in capture.raw.shape)))
    for number, ((top, bottom, y0, y1), (left, right, x0, x1)) in enumerate(tiles):
        progress(number, len(tiles))
        colors = answer(sites_in(capture, (y0, x0, y1 - y0, x1 - x0), device))[0]
        rgb[:, top:bottom, left:right] = (
            colors[:, top - y0 : bottom - y0, left - x0 : right - x0].cpu().numpy()
        )
    progress(len(tiles), len(tiles))
    return rgb
