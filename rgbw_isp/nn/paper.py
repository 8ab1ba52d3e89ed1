"""The paper's network: the inpainting encoder-decoder of "Deep Image Prior"."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbw_isp.ops.conv import conv3x3, conv3x3_halving, to_first, to_last
from rgbw_isp.ops.norm import EPSILON, norm_and_activate

INPUT_CHANNELS = 32
LEVELS = 5
_SLOPE = 0.2

# Row p, tap t: which of a 3-tap filter's weights fall on the low-resolution pixel t when the
# filter is applied, at phase p, to an image that was doubled by repeating pixels.
_TAPS_AFTER_DOUBLING = ((1, 0, 0), (0, 1, 1), (0, 0, 0)), ((0, 0, 0), (1, 1, 0), (0, 0, 1))


def _reflect(image: Tensor) -> Tensor:
    return functional.pad(image, (1, 1, 1, 1), mode="reflect")


def _mix(image: Tensor, convolution: nn.Conv2d) -> Tensor:
    """A 1x1 convolution as a matrix product, which spares a CPU two passes over the image."""
    weight = convolution.weight.flatten(1)
    return to_first(functional.linear(to_last(image), weight, convolution.bias))


class _Unit(nn.Module):
    """Convolution, batch norm and Leaky ReLU. The norm would cancel a bias, so there is none.

    It pads nothing itself, and gives the result with each channel's variance.
    """

    def __init__(self, ins: int, outs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(ins, outs, size, stride, bias=False)
        # The batch is always the one image, so there is nothing to keep statistics for.
        self.norm = nn.BatchNorm2d(outs, track_running_stats=False)

    def finish(self, convolved: Tensor, margin: int = 0) -> tuple[Tensor, Tensor]:
        return norm_and_activate(convolved, self.norm.weight, self.norm.bias, _SLOPE, margin)

    def forward(self, image: Tensor, margin: int = 0) -> tuple[Tensor, Tensor]:
        if self.convolution.kernel_size == (1, 1):
            return self.finish(_mix(image, self.convolution), margin)
        if self.convolution.stride == (2, 2):
            return self.finish(conv3x3_halving(image, self.convolution.weight))
        return self.finish(conv3x3(image, self.convolution.weight, padding=0))


class _Level(nn.Module):
    def __init__(self, ins: int, width: int, below: int) -> None:
        super().__init__()
        deeper = [_Level(width, width, below - 1)] if below else []
        self.skip = _Unit(ins, width, 1)
        self.down = nn.ModuleList([_Unit(ins, width, 3, 2), _Unit(width, width, 3), *deeper])
        self.gain = nn.Parameter(torch.ones(2 * width))
        self.join, self.mix = _Unit(2 * width, width, 3), _Unit(width, width, 1)
        self.taps = nn.Buffer(
            torch.tensor(_TAPS_AFTER_DOUBLING, dtype=torch.float32), persistent=False
        )

    def _convolve_doubled(self, deep: Tensor, weight: Tensor) -> Tensor:
        """The deep half is convolved at its own resolution, once for each of the four phases."""
        by_phase = torch.einsum("pty,qux,oiyx->pqoitu", self.taps, self.taps, weight).flatten(0, 2)
        phases = conv3x3(functional.pad(deep, (1, 1, 1, 1), mode="replicate"), by_phase, padding=0)
        cells = to_last(phases).unflatten(3, (2, -1)).transpose(2, 3).flatten(1, 2)
        return to_first(cells.unflatten(3, (2, -1)).flatten(2, 3))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """`mix(join(batch_norm(cat(skip, doubled deep))))`, without making those three tensors.

        The norm's scale goes into the weights; its shift is a bias, which `join` cancels. The skip
        works on each pixel alone, so it gets its padding from its input's.
        """
        padded = _reflect(image)
        skip, skip_variance = self.skip(padded, margin=1)
        deep, deep_variance = self.down[1](_reflect(self.down[0](padded)[0]))
        for deeper in self.down[2:]:
            deep, deep_variance = deeper(deep)
        scale = self.gain * (torch.cat([skip_variance, deep_variance]) + EPSILON).rsqrt()
        for_skip, for_deep = (self.join.convolution.weight * scale[:, None, None]).chunk(2, 1)
        joined = conv3x3(skip, for_skip, addend=self._convolve_doubled(deep, for_deep), padding=0)
        return self.mix(self.join.finish(joined)[0])


class PaperNetwork(nn.Module):
    """It maps (1, 32, H, W) noise to colours. H and W are multiples of 32, and at least 64."""

    def __init__(self, width: int, generator: torch.Generator | None = None) -> None:
        super().__init__()
        self.levels, self.tail = _Level(INPUT_CHANNELS, width, LEVELS - 1), nn.Conv2d(width, 3, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                weight = torch.randn(layer.weight.shape, generator=generator) * 0.03
                layer.weight.data = weight.contiguous(memory_format=torch.channels_last)
        assert self.tail.bias is not None
        nn.init.uniform_(self.tail.bias, -(width**-0.5), width**-0.5, generator)

    def forward(self, noise: Tensor) -> Tensor:
        return _mix(self.levels(noise)[0], self.tail).to(noise.dtype).sigmoid()
