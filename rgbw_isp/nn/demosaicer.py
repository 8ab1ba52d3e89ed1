"""The demosaicing network. It sees each site's response, so one set of weights serves any CFA.

A small residual U-Net at half resolution corrects a smooth least-squares colour. After each of
its blocks it proposes an image and is shown how that image disagrees with the mosaic, like a
step of gradient descent on the mosaic loss. Inputs are divided by the local contrast, so the
result scales with exposure.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbw_isp.nn.filters import gaussian_blur, halve
from rgbw_isp.nn.smooth_color import enlarge, smooth_colors
from rgbw_isp.ops.conv import conv3x3, to_first, to_last
from rgbw_isp.ops.sites import Sites, turn, unturn

# A frame's sides are multiples of this; so are the corners of tiles that must agree with it.
ALIGNMENT = 4
_FEATURES = 15


def _fold(images: list[Tensor]) -> Tensor:
    """(N, C, H, W) images as one matrix: a row for each channel and place in a 2x2 cell."""
    cells = [
        i.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(1, 3, 5, 0, 2, 4) for i in images
    ]
    return torch.cat(cells).flatten(0, 2).flatten(1)


def _own(state: Tensor) -> Tensor:
    """A tensor to update in place, which spares a large frame's trip through memory."""
    return state.clone() if torch.is_grad_enabled() else state


class Block(nn.Module):
    """A residual block on (N, H, W, C). With gradients off, it overwrites its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3) for _ in range(2))
        self.second.weight.data *= 0.3
        for layer in (self.first, self.second):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, state: Tensor) -> Tensor:
        state = to_first(state)
        hidden = conv3x3(state, self.first.weight, self.first.bias)
        weight, bias = self.second.weight, self.second.bias
        return to_last(conv3x3(hidden, weight, bias, addend=state, slope=0.0, overwrite=True))


class _Feedback(nn.Module):
    """Adds the gradient of the mosaic loss at a proposed image to the state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.propose, self.absorb = nn.Linear(width, 12), nn.Linear(12, width, bias=False)

    def forward(self, state: Tensor, response: Tensor, residual: Tensor) -> Tensor:
        flat = state.flatten(0, 2)
        proposal = torch.addmm(self.propose.bias[:, None], self.propose.weight, flat.T)
        error = residual - (proposal.view(3, 4, -1) * response).sum(0)
        gradient = (error * response).flatten(0, 1)
        return _own(flat).addmm_(gradient.T, self.absorb.weight.T, alpha=2).view_as(state)


class Analysis(NamedTuple):
    """The colours are `base + contrast * detail`. `state` is (N, H/2, W/2, width)."""

    base: Tensor
    contrast: Tensor
    detail: Tensor
    state: Tensor


class Network(nn.Module):
    def __init__(
        self, width: int = 64, blocks: int = 6, coarse_width: int = 96, coarse_blocks: int = 2
    ) -> None:
        super().__init__()
        # These may come from a damaged file, and must not ask for all the memory.
        if not (
            min(width, blocks, coarse_width) > 0
            and max(width, coarse_width, 8 * blocks, 8 * coarse_blocks) <= 256
        ):
            raise ValueError("a network has 1 to 256 channels, and at most 32 blocks a level")
        self.config = {
            "width": width,
            "blocks": blocks,
            "coarse_width": coarse_width,
            "coarse_blocks": coarse_blocks,
        }
        self.head = nn.Linear(4 * _FEATURES, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.feedback = nn.ModuleList(_Feedback(width) for _ in range(blocks - 1))
        self.down = nn.Linear(4 * width, coarse_width)
        self.coarse = nn.Sequential(*(Block(coarse_width) for _ in range(coarse_blocks)))
        self.up = nn.Linear(coarse_width, 4 * width)
        self.tail = nn.Linear(width, 4 * 6)
        self.tail.weight.data *= 0.1

    def _through_coarse_level(self, state: Tensor) -> Tensor:
        batch, height, width, channels = state.shape
        cells = state.reshape(batch, height // 2, 2, width // 2, 2 * channels)
        coarse = self.up(self.coarse(self.down(cells.transpose(2, 3).flatten(3))))
        return _own(cells).add_(coarse.unflatten(3, (2, -1)).transpose(2, 3)).reshape(state.shape)

    def analyse(self, sites: Sites) -> Analysis:
        """H and W are multiples of ALIGNMENT."""
        with torch.no_grad():
            features, base, contrast = _features(sites)
            residual, folded = features[0], _fold(features)
            folded_residual = folded[:4].clone()
            folded_response = _fold([sites.response]).view(3, 4, -1)

        batch, _, height, width = base.shape
        state = self.head(folded.T).view(batch, height // 2, width // 2, -1)
        del features, folded
        state = self.blocks[0](state)
        for number, feedback in enumerate(self.feedback, 1):
            if number == len(self.blocks) // 2:
                state = self._through_coarse_level(state)
            state = self.blocks[number](feedback(state, folded_response, folded_residual))
        planes = torch.addmm(self.tail.bias[:, None], self.tail.weight, state.flatten(0, 2).T)
        planes = planes.unflatten(1, state.shape[:3]).transpose(0, 1)
        detail, trust = functional.pixel_shuffle(planes, 2).chunk(2, 1)
        # Last, each colour takes a learnt share of what is left of its own site's sample.
        detail = detail + (trust + 0.5) * (residual - sites.sense(detail))
        return Analysis(base, contrast, detail, state)

    def forward(self, sites: Sites) -> Tensor:
        """(N, 3, H, W) colours."""
        base, contrast, detail, _ = self.analyse(sites)
        return base + contrast * detail

    @torch.no_grad()
    def averaged(self, sites: Sites, symmetries: Sequence[int]) -> Tensor:
        """The mean of the colours from mirrored and turned copies of the sites."""
        results = (unturn(self(Sites(*(turn(plane, s) for plane in sites))), s) for s in symmetries)
        return sum(results, torch.zeros(())) / len(symmetries)


def _features(sites: Sites) -> tuple[list[Tensor], Tensor, Tensor]:
    """The network's inputs, with the smooth colour and the contrast that they are relative to."""
    narrow, wide = smooth_colors(sites)
    base = enlarge(narrow)
    smooth = sites.sense(base)
    residual, variance = sites.raw - smooth, sites.variance(smooth)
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
    parts = [
        residual,
        1.5 * sites.response * residual,
        2 * sites.response - 2 / 3,
        1.5 * variance.sqrt() / contrast,
        enlarge(coarse),
    ]
    return parts, base, contrast
