"""The 3x3 convolution that the networks spend their time in.

On a CPU it uses Winograd's minimal filtering, as Lavin and Gray apply it in "Fast Algorithms for
Convolutional Neural Networks".
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.native import conv as winograd

_LARGE_IMAGE = 20_000


def to_last(image: Tensor) -> Tensor:
    """(N, C, H, W) seen as (N, H, W, C)."""
    return image.permute(0, 2, 3, 1)


def to_first(image: Tensor) -> Tensor:
    return image.permute(0, 3, 1, 2)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        image, weight, _, _, *ctx.settings = args
        ctx.save_for_backward(image, weight)
        return winograd.forward(*args)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        args: Any = gradient, *ctx.saved_tensors, *ctx.settings
        by_image = winograd.input_gradient(*args) if needs[0] else None
        by_weights = winograd.weight_gradient(*args) if needs[1] or needs[2] else (None, None)
        gradients = by_image, *by_weights, gradient, None, None
        return tuple(
            value if needed else None for value, needed in zip(gradients, needs, strict=True)
        )


def conv3x3(
    image: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    addend: Tensor | None = None,
    slope: float = 1.0,
    padding: int = 1,
    overwrite: bool = False,
) -> Tensor:
    """`conv2d(leaky_relu(image, slope), weight, bias, padding=padding) + addend`.

    `slope` lies in 0..1 and `padding` is 0 or 1. Float32 on the CPU runs as a Winograd
    convolution; on CUDA, cuDNN makes that choice itself. `overwrite` lets the result take the
    addend's memory when gradients are off.
    """
    if winograd.supports(image, weight, padding):
        if not torch.is_grad_enabled():
            return winograd.forward(image, weight, bias, addend, slope, padding, overwrite)
        return _Winograd.apply(image, weight, bias, addend, slope, padding)
    active = image if slope == 1 else functional.leaky_relu(image, slope)
    output = functional.conv2d(active, weight, bias, padding=padding)
    return output if addend is None else output + addend


def conv3x3_halving(image: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(image, weight, stride=2)` for even H and W.

    PyTorch's CPU gradient of that is very slow on large images. There, each 2x2 cell becomes one
    pixel, which leaves a convolution of stride 1 with the same number of multiplications.
    """
    if image[0, 0].numel() < _LARGE_IMAGE or not winograd.supports(image, weight, 0):
        return functional.conv2d(image, weight, stride=2)

    def cells(tensor: Tensor) -> Tensor:
        pairs = to_last(tensor).unflatten(2, (-1, 2)).flatten(3).unflatten(1, (-1, 2))
        return to_first(pairs.transpose(2, 3).flatten(3))

    return conv3x3(
        cells(functional.pad(image, (0, 2, 0, 2))),
        cells(functional.pad(weight, (0, 3, 0, 3))),
        padding=0,
    )
