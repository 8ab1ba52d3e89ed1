"""The mosaic and its two adjoints.

They are the three partial derivatives of `sum(raw * (responses[indices] @ rgb))`, so the
derivatives of each are the other two, to any order.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rgbw_isp.native import mosaic as kernels
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.library import are_constants, define_op, is_exporting, map_by_sample, try_shortcut


def _differentiable(
    schema: str, launcher: Callable[..., Tensor], rules: Any
) -> Callable[..., Tensor]:
    """One callable for plain tensors, compilers, exporters, torch.func and forward mode."""
    op, tensors = define_op(schema, launcher, rules, rules.joins_batches), schema.count("Tensor ")

    class Direct(torch.autograd.Function):
        backward = staticmethod(rules.backward)

        @staticmethod
        def forward(ctx: Any, *args: Any) -> Tensor:
            rules.setup_context(ctx, args, None)
            return launcher(*args)

    class Transformable(torch.autograd.Function):
        backward = staticmethod(rules.backward)

        @staticmethod
        def forward(*args: Any) -> Tensor:
            return op(*args)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
            rules.setup_context(ctx, inputs, output)
            ctx.save_for_forward(*inputs[:tensors])
            ctx.options = inputs[tensors:]

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Tensor:
            args = (*ctx.saved_tensors, *ctx.options)
            first, second = (call(*args[:i], tangents[i], *args[i + 1 :]) for i in rules.linear_in)
            return first + second

        @staticmethod
        def vmap(*args: Any) -> tuple[Tensor, int]:
            return map_by_sample(call, rules.joins_batches, *args)

    def call(*args: Any) -> Tensor:
        if is_exporting():
            return launcher(*args, plain=True)
        if torch.compiler.is_compiling():
            return op(*args)
        # As in a usual backward pass: with no derivative to record, a Function is only a cost.
        if not torch.is_grad_enabled() and are_constants(*args[:tensors]):
            return launcher(*args)
        result = try_shortcut(Direct, tensors, *args)
        return Transformable.apply(*args) if result is None else result

    return call


class _MosaicRules:
    linear_in, joins_batches = (0, 2), True

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        rgb, indices, responses = inputs
        ctx.interleaved = rgb.ndim == 4 and kernels.is_interleaved(rgb)
        # The image is only needed for the table's gradient.
        ctx.save_for_backward(rgb if responses.requires_grad else None, indices, responses)

    @staticmethod
    def backward(ctx: Any, raw: Tensor) -> tuple[Tensor | None, ...]:
        (rgb, indices, responses), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            spread(raw, indices, responses, ctx.interleaved) if needs[0] else None,
            None,
            correlate(rgb, raw, indices, responses) if needs[2] else None,
        )


class _AdjointRules:
    linear_in, joins_batches = (0, 2), True

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        raw, indices, responses, _ = inputs
        ctx.save_for_backward(raw if responses.requires_grad else None, indices, responses)

    @staticmethod
    def backward(ctx: Any, rgb: Tensor) -> tuple[Tensor | None, ...]:
        (raw, indices, responses), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            sense(rgb, indices, responses) if needs[0] else None,
            None,
            correlate(rgb, raw, indices, responses) if needs[2] else None,
            None,
        )


class _ResponseGradientRules:
    linear_in, joins_batches = (0, 1), False

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, table: Tensor) -> tuple[Tensor | None, ...]:
        (rgb, raw, indices, _), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            spread(raw, indices, table, kernels.is_interleaved(rgb)) if needs[0] else None,
            sense(rgb, indices, table) if needs[1] else None,
            None,
            None,
        )


sense = _differentiable(
    "mosaic(Tensor rgb, Tensor indices, Tensor responses) -> Tensor", kernels.forward, _MosaicRules
)
spread = _differentiable(
    "mosaic_adjoint(Tensor raw, Tensor indices, Tensor responses, bool channels_last) -> Tensor",
    kernels.adjoint,
    _AdjointRules,
)
correlate = _differentiable(
    "response_gradient(Tensor rgb, Tensor raw, Tensor indices, Tensor responses) -> Tensor",
    kernels.response_gradient,
    _ResponseGradientRules,
)


def check_arguments(cfa: CFA, **images: Tensor) -> None:
    if not isinstance(cfa, CFA):
        raise TypeError(f"cfa must be a CFA, not {type(cfa).__name__}")
    for name, image in images.items():
        if not isinstance(image, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(image).__name__}")


def mosaic(rgb: Tensor, cfa: CFA) -> Tensor:
    """What the sensor records (equations 1 and 3): `raw[k] = responses[indices[k]] @ rgb[k]`.

    `rgb` is (N, B, H, W), with the B bands of the CFA's table, and the result is (N, 1, H, W) of
    the same dtype.

    >>> rgb = torch.tensor([1.0, 2, 3]).view(1, 3, 1, 1).expand(1, 3, 2, 2)
    >>> mosaic(rgb, CFA.tiled("RG/GB", 2, 2))
    tensor([[[[1., 2.],
              [2., 3.]]]])
    """
    check_arguments(cfa, rgb=rgb)
    return sense(rgb, cfa.indices, cfa.responses)


def mosaic_adjoint(raw: Tensor, cfa: CFA, *, channels_last: bool = False) -> Tensor:
    """The transpose of `mosaic`: `rgb[k] = responses[indices[k]] * raw[k]`.

    `raw` is (N, 1, H, W) and the result (N, B, H, W).

    >>> mosaic_adjoint(torch.tensor([[[[5.0, 7]]]]), CFA.tiled("RG/GB", 1, 2))[0, :, 0]
    tensor([[5., 0.],
            [0., 7.],
            [0., 0.]])
    """
    check_arguments(cfa, raw=raw)
    return spread(raw, cfa.indices, cfa.responses, channels_last)
