"""The paper's recipe in plain float32 PyTorch, as the yardstick for speed."""

import time

import torch
from torch import nn
from torch.nn import functional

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


def seconds_per_step(raw, cfa, timed=2):
    """The fastest of `timed` steps, after one to warm up."""
    network, constant = plain_network(), torch.rand(1, 32, *raw.shape)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    response = cfa.responses[cfa.indices.long()].permute(2, 0, 1)
    masks, times = [(cfa.indices == index).float() for index in range(4)], []
    for _ in range(1 + timed):
        start = time.perf_counter()
        residual = (network(constant + 0.1 * torch.randn_like(constant)) * response).sum(1) - raw
        loss = sum(
            w * (mask * residual).square().sum()
            for w, mask in zip((0.5, 0.5, 0.5, 1.5), masks, strict=True)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        times.append(time.perf_counter() - start)
    return min(times[1:])
