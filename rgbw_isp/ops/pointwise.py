"""A linear layer for many pixels and few channels, a shape at which PyTorch is slow on a CPU."""

from typing import Any

import torch
from torch import Tensor

from rgbw_isp.native import linear as kernels
from rgbw_isp.ops.library import has_plain_memory, try_shortcut


class _Pointwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        values, weight, addend, _ = args
        ctx.planar, ctx.has_bias = (
            kernels.is_planar(values),
            addend is not None and addend.ndim == 1,
        )
        ctx.save_for_backward(values if weight.requires_grad else None, weight)
        return kernels.pointwise(*args)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            pointwise(gradient, weight.T, planar=ctx.planar) if needs[0] else None,
            gradient.T @ values if needs[1] else None,
            (gradient.sum(0) if ctx.has_bias else gradient) if needs[2] else None,
            None,
        )


def pointwise(
    values: Tensor, weight: Tensor, addend: Tensor | None = None, *, planar: bool = False
) -> Tensor:
    """`values @ weight.T + addend` for (pixels, channels) values.

    The addend is a bias, or has the result's shape. A `planar` result lies in memory channel by
    channel, and the values may too.
    """
    tensors = (values, weight) if addend is None else (values, weight, addend)
    native = has_plain_memory(*tensors) and kernels.supports(*tensors)
    if native and not torch.is_autocast_enabled("cpu"):
        result = try_shortcut(_Pointwise, 3, values, weight, addend, planar)
        if result is not None:
            return result
    if addend is None:
        return (weight @ values.T).T if planar else values @ weight.T
    if planar:
        return torch.addmm(torch.atleast_2d(addend).T, weight, values.T).T
    return torch.addmm(addend, values, weight.T)
