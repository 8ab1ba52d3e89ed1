"""The paper's network: the inpainting encoder-decoder of "Deep Image Prior"."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbw_isp.ops.conv import conv3x3

INPUT_CHANNELS = 32
LEVELS = 5
_SLOPE = 0.2

# Row p, tap t: which of a 3-tap filter's weights fall on the low-resolution pixel t when the
# filter is applied, at phase p, to an image that was doubled by repeating pixels.
_TAPS_AFTER_DOUBLING = ((1, 0, 0), (0, 1, 1), (0, 0, 0)), ((0, 0, 0), (1, 1, 0), (0, 0, 1))


def _reflect(image: Tensor) -> Tensor:
    return functional.pad(image, (1, 1, 1, 1), mode="reflect")


def _batch_norm(channels: int) -> nn.BatchNorm2d:
    # The batch is always the one image, so there is nothing to keep statistics for.
    return nn.BatchNorm2d(channels, track_running_stats=False)


class _Unit(nn.Module):
    """Convolution, batch norm and Leaky ReLU. The norm would cancel a bias, so there is none."""

    def __init__(self, ins: int, outs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(ins, outs, size, stride, bias=False)
        self.norm = _batch_norm(outs)

    def finish(self, convolved: Tensor) -> Tensor:
        return functional.leaky_relu(self.norm(convolved), _SLOPE, inplace=True)

    def forward(self, image: Tensor) -> Tensor:
        if self.convolution.kernel_size == (1, 1):
            return self.finish(self.convolution(image))
        if self.convolution.stride == (2, 2):
            return self.finish(self.convolution(_reflect(image)))
        return self.finish(conv3x3(_reflect(image), self.convolution.weight, padding=0))


def _inverse_deviation(image: Tensor) -> Tensor:
    pixels = image.permute(0, 2, 3, 1).flatten(0, 2)
    pixels = pixels.to(torch.promote_types(pixels.dtype, torch.float32))
    return (
        torch.einsum("pc,pc->c", pixels, pixels) / len(pixels) - pixels.mean(0) ** 2 + 1e-5
    ).rsqrt()


class _Level(nn.Module):
    def __init__(self, ins: int, width: int, below: int) -> None:
        super().__init__()
        deeper = [_Level(width, width, below - 1)] if below else []
        self.skip = _Unit(ins, width, 1)
        self.down = nn.Sequential(_Unit(ins, width, 3, 2), _Unit(width, width, 3), *deeper)
        self.gain = nn.Parameter(torch.ones(2 * width))
        self.join, self.mix = _Unit(2 * width, width, 3), _Unit(width, width, 1)
        self.taps = nn.Buffer(
            torch.tensor(_TAPS_AFTER_DOUBLING, dtype=torch.float32), persistent=False
        )

    def forward(self, image: Tensor) -> Tensor:
        """`mix(join(batch_norm(cat(skip, doubled deep))))`, without making those three tensors.

        The norm's scale goes into the weights; its shift is a bias, which `join` cancels. The deep
        half is convolved at its own resolution, once for each of the four phases.
        """
        skip, deep = self.skip(image), self.down(image)
        scale = self.gain * torch.cat([_inverse_deviation(skip), _inverse_deviation(deep)])
        for_skip, for_deep = (self.join.convolution.weight * scale[:, None, None]).chunk(2, 1)
        by_phase = torch.einsum("pty,qux,oiyx->pqoitu", self.taps, self.taps, for_deep).flatten(
            0, 2
        )
        phases = conv3x3(functional.pad(deep, (1, 1, 1, 1), mode="replicate"), by_phase, padding=0)
        doubled = (
            phases.unflatten(1, (2, 2, -1)).permute(0, 4, 1, 5, 2, 3).flatten(3, 4).flatten(1, 2)
        )
        joined = conv3x3(_reflect(skip), for_skip, addend=doubled.permute(0, 3, 1, 2), padding=0)
        return self.mix(self.join.finish(joined))


def paper_network(width: int) -> nn.Module:
    """It maps (1, 32, H, W) noise to colours. H and W are multiples of 32, and at least 64."""
    network = nn.Sequential(
        _Level(INPUT_CHANNELS, width, LEVELS - 1), nn.Conv2d(width, 3, 1), nn.Sigmoid()
    )
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = (
                torch.randn(layer.weight.shape)
                .mul_(0.03)
                .contiguous(memory_format=torch.channels_last)
            )
    return network
