"""The 3x3 convolution that the networks spend their time in.

On a CPU it uses Winograd's minimal filtering, as Lavin and Gray apply it in "Fast Algorithms for
Convolutional Neural Networks".
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_input, conv2d_weight

from rgbw_isp.native import conv as winograd
from rgbw_isp.ops.library import define_op, has_plain_memory, is_exporting, try_shortcut

_LARGE_IMAGE = 20_000


def to_last(image: Tensor) -> Tensor:
    """(N, C, H, W) seen as (N, H, W, C)."""
    return image.permute(0, 2, 3, 1)


def to_first(image: Tensor) -> Tensor:
    return image.permute(0, 3, 1, 2)


def _plain(
    image: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    addend: Tensor | None,
    slope: float,
    padding: int,
) -> Tensor:
    active = image if slope == 1 else functional.leaky_relu(image, slope)
    output = functional.conv2d(active, weight, bias, padding=padding)
    return output if addend is None else output + addend


def _plain_gradients(
    gradient: Tensor, image: Tensor, weight: Tensor, slope: float, padding: int
) -> tuple[Tensor, ...]:
    """By the image, the weight and the bias, from ops that have gradients of their own."""
    by_active = conv2d_input(image.shape, weight, gradient, padding=padding)
    active = functional.leaky_relu(image, slope)
    by_weight = conv2d_weight(active, weight.shape, gradient, padding=padding)
    return torch.where(image > 0, by_active, slope * by_active), by_weight, gradient.sum((0, 2, 3))


class _Rules:
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        image, weight, bias, _, slope, padding = inputs
        ctx.settings = slope, padding
        learnt = weight.requires_grad or (bias is not None and bias.requires_grad)
        if slope == 1 and not learnt:  # only its shape is needed, so its memory can be reused
            image = image.new_zeros(()).expand(image.shape)
        ctx.save_for_backward(image, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        args: Any = gradient, *ctx.saved_tensors, *ctx.settings
        if torch.is_grad_enabled():
            found: Any = _plain_gradients(*args)
        else:
            by_weights = _weight_gradient_op(*args) if needs[1] or needs[2] else (None, None)
            found = _input_gradient_op(*args) if needs[0] else None, *by_weights
        gradients = *found, gradient, None, None
        return tuple(
            value if needed else None for value, needed in zip(gradients, needs, strict=True)
        )


class _Winograd(torch.autograd.Function):
    backward = staticmethod(_Rules.backward)

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        _Rules.setup_context(ctx, args, None)
        return winograd.forward(*args)


def _dense_like(*shape: int, like: Tensor) -> Tensor:
    return torch.empty(
        shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last
    )


def _forward(image: Tensor, weight: Tensor, *rest: Any, fake: bool = False) -> Tensor:
    if not fake:
        return winograd.forward(image, weight, *rest)
    sides = (side + 2 * rest[-1] - 2 for side in image.shape[2:])
    return _dense_like(image.shape[0], weight.shape[0], *sides, like=image)


def _input_gradient(gradient: Tensor, image: Tensor, *rest: Any, fake: bool = False) -> Tensor:
    return (
        _dense_like(*image.shape, like=image)
        if fake
        else winograd.input_gradient(gradient, image, *rest)
    )


def _weight_gradient(
    gradient: Tensor, image: Tensor, weight: Tensor, *rest: Any, fake: bool = False
) -> tuple[Tensor, Tensor]:
    if not fake:
        return winograd.weight_gradient(gradient, image, weight, *rest)
    return _dense_like(*weight.shape, like=weight), weight.new_empty(weight.shape[0])


_SETTINGS = "float slope, int padding"
_GRADIENT = f"(Tensor gradient, Tensor image, Tensor weight, {_SETTINGS})"
_op = define_op(
    f"_conv3x3(Tensor image, Tensor weight, Tensor? bias, Tensor? addend, {_SETTINGS}) -> Tensor",
    _forward,
    _Rules,
)
_input_gradient_op = define_op(f"_conv3x3_input_gradient{_GRADIENT} -> Tensor", _input_gradient)
_weight_gradient_op = define_op(
    f"_conv3x3_weight_gradient{_GRADIENT} -> (Tensor, Tensor)", _weight_gradient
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
    args = image, weight, bias, addend, slope, padding
    if is_exporting() or not winograd.supports(image, weight, padding):
        return _plain(*args)
    if torch.compiler.is_compiling():
        return _op(*args)
    if not torch.is_grad_enabled() and has_plain_memory(*args[:4]):
        return winograd.forward(*args, overwrite)
    result = try_shortcut(_Winograd, 4, *args)
    return _plain(*args) if result is None else result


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
