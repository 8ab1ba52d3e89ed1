"""The demosaicing network. It sees each site's response, so one set of weights serves any CFA.

A small residual U-Net at half resolution corrects a smooth least-squares colour. After each of
its blocks it proposes an image and is shown how that image disagrees with the mosaic, like a
step of gradient descent on the mosaic loss. Inputs are divided by the local contrast, so the
result scales with exposure.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbw_isp.demosaicing.sites import Sites
from rgbw_isp.demosaicing.smooth_color import enlarge, smooth_colors
from rgbw_isp.filters import gaussian_blur
from rgbw_isp.ops.conv import conv3x3

# A frame's sides are multiples of this; so are the corners of tiles that must agree with it.
ALIGNMENT = 4
_FEATURES = 15


def _fold(image: Tensor) -> Tensor:
    """(N, C, H, W) to (N, 4C, H/2, W/2)."""
    batch, channels, height, width = image.shape
    cells = image.reshape(batch, channels, height // 2, 2, width // 2, 2).permute(0, 1, 3, 5, 2, 4)
    return cells.reshape(batch, 4 * channels, height // 2, width // 2)


def _last(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1)


def _first(image: Tensor) -> Tensor:
    return image.permute(0, 3, 1, 2)


class Block(nn.Module):
    """A residual block on (N, H, W, C)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3) for _ in range(2))
        self.second.weight.data *= 0.3
        for layer in (self.first, self.second):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, state: Tensor) -> Tensor:
        state = _first(state)
        hidden = conv3x3(state, self.first.weight, self.first.bias)
        return _last(conv3x3(hidden, self.second.weight, self.second.bias, addend=state, slope=0.0))


class _Feedback(nn.Module):
    """Adds the gradient of the mosaic loss at a proposed image to the state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.propose, self.absorb = nn.Linear(width, 12), nn.Linear(12, width, bias=False)
        # A folded pixel's three colours lie 4 apart; this matrix sums them, for each of the three.
        self.same_site = nn.Buffer(torch.eye(4).repeat(3, 3), persistent=False)

    def forward(self, state: Tensor, response: Tensor, residual: Tensor) -> Tensor:
        flat = state.flatten(0, 2)
        error = torch.addmm(residual, self.propose(flat) * response, self.same_site, alpha=-1)
        return torch.addmm(flat, error * response, self.absorb.weight.T, alpha=2).view_as(state)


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
        return (cells + coarse.unflatten(3, (2, -1)).transpose(2, 3)).reshape(state.shape)

    def analyse(self, sites: Sites) -> Analysis:
        """H and W are multiples of ALIGNMENT."""
        with torch.no_grad():
            features, base, contrast = _features(sites)
            residual, response = features[:, :1], sites.response
            folded = _fold(features)
            folded_residual = _last(folded[:, :4].repeat(1, 3, 1, 1)).flatten(0, 2).contiguous()
            folded_response = _last(_fold(response)).flatten(0, 2).contiguous()

        state = self.blocks[0](self.head(_last(folded)))
        for number, feedback in enumerate(self.feedback, 1):
            if number == len(self.blocks) // 2:
                state = self._through_coarse_level(state)
            state = self.blocks[number](feedback(state, folded_response, folded_residual))
        detail, trust = functional.pixel_shuffle(_first(self.tail(state)).contiguous(), 2).chunk(
            2, 1
        )
        # Last, each colour takes a learnt share of what is left of its own site's sample.
        detail = detail + (trust + 0.5) * (residual - sites.sense(detail))
        return Analysis(base, contrast, detail, state)

    def forward(self, sites: Sites) -> Tensor:
        """(N, 3, H, W) colours."""
        base, contrast, detail, _ = self.analyse(sites)
        return base + contrast * detail


def _features(sites: Sites) -> tuple[Tensor, Tensor, Tensor]:
    """The network's inputs, with the smooth colour and the contrast that they are relative to."""
    narrow, wide = smooth_colors(sites)
    base = enlarge(narrow)
    smooth = sites.sense(base)
    residual, variance = sites.raw - smooth, sites.variance(smooth)
    energy = gaussian_blur(functional.avg_pool2d(residual**2 + variance, 2), 1.2)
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
    return torch.cat(parts, 1), base, contrast
