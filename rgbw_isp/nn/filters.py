"""Small image filters on (N, C, H, W) tensors.

Each is defined in PyTorch's ops. For float32 on a CPU, where those ops and their gradients are
slow, one kernel applies the same taps.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.native import linear as kernels
from rgbw_isp.ops.library import has_plain_memory, try_shortcut


class _Taps(NamedTuple):
    """Along each axis, output n is the sum of `weights[k] * input[(n * down + start + k) // up]`.

    Past the ends, the edge pixels repeat.
    """

    weights: tuple[float, ...]
    start: int = 0
    down: int = 1
    up: int = 1


@functools.lru_cache(maxsize=64)
def _axis_filter(taps: _Taps, size: int, transposed: bool) -> kernels.AxisFilter:
    targets, k = np.indices((size * taps.up // taps.down, len(taps.weights)))
    sources = ((targets * taps.down + taps.start + k) // taps.up).clip(0, size - 1)
    if transposed:
        targets, sources = sources, targets
    return kernels.AxisFilter.from_entries(targets, sources, np.array(taps.weights)[k])


class _Filter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, taps: _Taps, plain: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.shape, ctx.taps, ctx.plain = image.shape, taps, plain
        return kernels.separable(image, *(_axis_filter(taps, n, False) for n in image.shape[-2:]))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if has_plain_memory(gradient) and not torch.is_grad_enabled():
            axes = (_axis_filter(ctx.taps, size, True) for size in ctx.shape[-2:])
            return kernels.separable(gradient, *axes), None, None
        # The filter is linear, so its derivative is the same at any image.
        anywhere = torch.zeros(ctx.shape, dtype=torch.float32, device="cpu")
        return torch.func.vjp(ctx.plain, anywhere)[1](gradient)[0], None, None


def _filtered(image: Tensor, taps: _Taps, plain: Callable[[Tensor], Tensor]) -> Tensor:
    suits = has_plain_memory(image) and kernels.supports(image)
    if suits and not any(side % taps.down for side in image.shape[-2:]):
        result = try_shortcut(_Filter, 1, image, taps, plain)
        if result is not None:
            return result
    return plain(image)


def halve(image: Tensor) -> Tensor:
    """The means of 2x2 cells. H and W are even."""

    def plain(image: Tensor) -> Tensor:
        rows = image[..., ::2, :] + image[..., 1::2, :]
        return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)

    return _filtered(image, _Taps((0.5, 0.5), down=2), plain)


def enlarge(image: Tensor) -> Tensor:
    """Twice the size, bilinearly."""

    def plain(image: Tensor) -> Tensor:
        return functional.interpolate(image, scale_factor=2, mode="bilinear")

    return _filtered(image, _Taps((0.25, 0.5, 0.25), start=-1, up=2), plain)


def gaussian_blur(image: Tensor, sigma: float) -> Tensor:
    """Blur each channel, with the edge pixels repeated. The reach is ceil(2.5 sigma)."""
    reach = math.ceil(2.5 * sigma)
    bell = [math.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-reach, reach + 1)]
    total = sum(bell)
    weights = tuple(value / total for value in bell)

    def plain(image: Tensor) -> Tensor:
        # Calculated on the device, since a CUDA graph cannot capture a copy of `weights`.
        offsets = torch.arange(-reach, reach + 1, dtype=image.dtype, device=image.device)
        channels = image.shape[1]
        taps = torch.softmax(-0.5 * (offsets / sigma) ** 2, 0).expand(channels, 1, 1, -1)
        padded = functional.pad(image, (reach,) * 4, mode="replicate")
        across = functional.conv2d(padded, taps, groups=channels)
        return functional.conv2d(across, taps.mT, groups=channels)

    return _filtered(image, _Taps(weights, start=-reach), plain)
