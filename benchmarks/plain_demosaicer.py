"""The demosaicing network in PyTorch's standard layers, as one would write it without our ops."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbw_isp import Demosaicer
from rgbw_isp.nn.smooth_color import solve_with_ridge


def halve(image: Tensor) -> Tensor:
    return functional.avg_pool2d(image, 2)


def enlarge(image: Tensor) -> Tensor:
    return functional.interpolate(image, scale_factor=2, mode="bilinear")


def blur(image: Tensor, sigma: float) -> Tensor:
    reach, channels = math.ceil(2.5 * sigma), image.shape[1]
    offsets = torch.arange(-reach, reach + 1, dtype=image.dtype, device=image.device)
    taps = torch.softmax(-0.5 * (offsets / sigma) ** 2, 0).expand(channels, 1, 1, -1)
    padded = functional.pad(image, (reach,) * 4, mode="replicate")
    across = functional.conv2d(padded, taps, groups=channels)
    return functional.conv2d(across, taps.mT, groups=channels)


def pointwise(weight: Tensor, bias: Tensor | None) -> nn.Conv2d:
    layer = nn.Conv2d(weight.shape[1], weight.shape[0], 1, bias=bias is not None)
    layer.weight.data = weight.detach().clone()[..., None, None]
    if bias is not None:
        layer.bias.data = bias.detach().clone()
    return layer


class Block(nn.Module):
    def __init__(self, ours: nn.Module) -> None:
        super().__init__()
        width = len(ours.first.weight)
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.load_state_dict(ours.state_dict())

    def forward(self, state: Tensor) -> Tensor:
        return state + self.second(self.first(state).relu_())


class PlainDemosaicer(nn.Module):
    """A copy of a `Demosaicer` for one image size, with its per-site tables ready made."""

    def __init__(self, layer: Demosaicer, like: Tensor, layout: torch.memory_format) -> None:
        super().__init__()
        network, cfa, self.layout = layer.network, layer.cfa_for(like), layout
        response = cfa.responses[cfa.indices.long()].permute(2, 0, 1)[None]
        self.scale = 1 / response.sum(1, keepdim=True)
        self.response = (response * self.scale).contiguous()
        self.sigma = layer.read.expand(len(cfa.responses))[cfa.indices.long()] * self.scale
        self.limit = network.config["feature_limit"] or math.inf

        def by_channel(values: Tensor, axis: int) -> Tensor:
            """From our order, place in the cell then channel, to that of `pixel_shuffle`."""
            return values.unflatten(axis, (4, -1)).transpose(axis, axis + 1).flatten(axis, axis + 1)

        self.head, self.tail = (pointwise(f.weight, f.bias) for f in (network.head, network.tail))
        self.down = pointwise(by_channel(network.down.weight, 1), network.down.bias)
        self.up = pointwise(by_channel(network.up.weight, 0), by_channel(network.up.bias, 0))
        self.blocks = nn.ModuleList(map(Block, network.blocks))
        self.coarse = nn.Sequential(*map(Block, network.coarse))
        feedback = network.feedback
        self.propose = nn.ModuleList(pointwise(f.propose.weight, f.propose.bias) for f in feedback)
        self.absorb = nn.ModuleList(pointwise(2 * f.absorb.weight, None) for f in feedback)
        self.to(like.device, memory_format=layout).requires_grad_(network.head.bias.requires_grad)

    def features(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        c = self.response.expand(len(raw), -1, -1, -1)
        products = [c * c, c[:, :1] * c[:, 1:], c[:, 1:2] * c[:, 2:], c * raw]
        moments = halve(torch.cat(products, 1))
        wide = enlarge(solve_with_ridge(blur(halve(moments), 1.2).double(), None, 1e-4).float())
        narrow = solve_with_ridge(blur(moments, 0.8), wide, 0.02)
        base = enlarge(narrow)
        residual = raw - (c * base).sum(1, keepdim=True)
        energy = blur(halve(residual**2 + self.sigma**2), 1.2)
        energy = energy + 1e-7 * narrow.square().sum(1, keepdim=True) + 1e-14
        local = energy.sqrt()
        level = narrow / (narrow.abs() + 4 * local) * 2 - 1
        coarse = torch.cat([(narrow - wide) / local, level, (energy / blur(energy, 2.0)).log()], 1)
        contrast = enlarge(local)
        residual = residual / contrast
        planes = [
            residual,
            1.5 * c * residual,
            2 * c - 2 / 3,
            1.5 * self.sigma / contrast,
            enlarge(coarse.clamp(-self.limit, self.limit)),
            torch.zeros_like(base),  # no site is saturated or in doubt
        ]
        return torch.cat(planes, 1), base, contrast, residual

    def forward(self, raw: Tensor) -> Tensor:
        planes, base, contrast, residual = self.features(raw * self.scale)
        c, fold, unfold = self.response, functional.pixel_unshuffle, functional.pixel_shuffle
        state = self.blocks[0](self.head(fold(planes, 2).contiguous(memory_format=self.layout)))
        for number, (propose, absorb) in enumerate(zip(self.propose, self.absorb, strict=True), 1):
            if number == len(self.blocks) // 2:
                state = state + unfold(self.up(self.coarse(self.down(fold(state, 2)))), 2)
            descent = (residual - (unfold(propose(state), 2) * c).sum(1, keepdim=True)) * c
            descent = fold(descent, 2).contiguous(memory_format=self.layout)
            state = self.blocks[number](state + absorb(descent))
        detail, trust = unfold(self.tail(state), 2).chunk(2, 1)
        detail = detail + (trust + 0.5) * (residual - (c * detail).sum(1, keepdim=True))
        return base + contrast * detail
