"""The paper's recipe in plain float32 PyTorch, as the yardstick for speed and quality."""

import time

import torch
from torch import nn
from torch.nn import functional

from rgbw_isp import PaperRecipe
from rgbw_isp.ops.conv import to_first, to_last
from rgbw_isp.reconstruct.paper.fit import PaperFit

STEPS = 2100


def unit(ins, outs, size, stride=1):
    convolution = nn.Conv2d(ins, outs, size, stride, size // 2, padding_mode="reflect")
    return nn.Sequential(convolution, nn.BatchNorm2d(outs), nn.LeakyReLU(0.2, inplace=True))


class Level(nn.Module):
    def __init__(self, ins, width, below):
        super().__init__()
        self.skip = unit(ins, width, 1)
        deeper = [Level(width, width, below - 1)] if below else []
        self.down = nn.Sequential(unit(ins, width, 3, 2), unit(width, width, 3), *deeper)
        self.up = nn.Sequential(
            nn.BatchNorm2d(2 * width), unit(2 * width, width, 3), unit(width, width, 1)
        )

    def forward(self, x):
        return self.up(
            torch.cat([self.skip(x), functional.interpolate(self.down(x), x.shape[2:])], 1)
        )


def plain_network(width=128):
    return nn.Sequential(Level(32, width, 4), nn.Conv2d(width, 3, 1), nn.Sigmoid())


def same_parameters(folded, plain):
    """Each of a PaperNetwork's parameters, with its counterpart in a plain network."""
    yield from zip(folded.tail.parameters(), plain[1].parameters(), strict=True)
    levels = [(folded.levels, plain[0])]
    for ours, theirs in levels:
        yield ours.gain, theirs.up[0].weight
        units = zip(
            [ours.skip, *ours.down[:2], ours.join, ours.mix],
            [theirs.skip, *theirs.down[:2], *theirs.up[1:]],
            strict=True,
        )
        for fused, (convolution, norm, _) in units:
            yield fused.convolution.weight, convolution.weight
            yield from zip(fused.norm.parameters(), norm.parameters(), strict=True)
        levels += zip(ours.down[2:], theirs.down[2:], strict=True)


class PlainFit(PaperFit):
    """dip-paper's starting weights and inputs, with none of its folds or kernels."""

    def __init__(self, frame):
        super().__init__(frame.raw, PaperRecipe(), torch.device("cpu"))
        folded, self.network = self.network, plain_network()
        for ours, theirs in same_parameters(folded, self.network):
            theirs.data.copy_(ours.data)
        self.optimiser = torch.optim.Adam(self.network.parameters(), 1e-3)
        self.response = self.cfa.responses[self.cfa.indices.long()].permute(2, 0, 1)
        self.masks = [
            (self.cfa.indices == index).float() for index in range(len(self.cfa.responses))
        ]

    def image(self, noise):
        return self.network(to_first(noise).contiguous())

    def _descend(self, *weights):
        rgb = self.image(self.noise)
        residual = (rgb * self.response).sum(1) - self.raw
        terms = zip(weights, self.masks, strict=True)
        self.optimiser.zero_grad()
        sum(weight * (mask * residual).square().sum() for weight, mask in terms).backward()
        self.optimiser.step()
        return rgb.detach()


def demosaic(frame, callback):
    fit = PlainFit(frame)
    for step in range(1, STEPS + 1):
        callback(step, to_last(fit.advance())[0].numpy())
    return to_last(fit.image(fit.constant).detach())[0].numpy()


def seconds_per_step(frame, timed=2):
    """The fastest of `timed` steps, after one to warm up."""
    fit, times = PlainFit(frame), []
    for _ in range(1 + timed):
        start = time.perf_counter()
        fit.advance()
        times.append(time.perf_counter() - start)
    return min(times[1:])
