"""The fused, weighted mosaic loss."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from rgbw_isp.native import mosaic as kernels
from rgbw_isp.native.mosaic import LossInputs
from rgbw_isp.native.plain_mosaic import loss_terms
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.library import (
    are_constants,
    define_op,
    has_plain_memory,
    is_exporting,
    try_shortcut,
)
from rgbw_isp.ops.linear import check_arguments, correlate, sense, spread

Reduction = Literal["sum", "mean"]
_ONLY_RGB = True, *(False,) * 7


def _terms(inputs: LossInputs) -> tuple[Tensor, Tensor, Tensor]:
    """Each site's filter weight, whole weight and residual, from differentiable parts."""
    rgb, raw, indices, responses, site_weights, weights, _ = inputs
    sensed = sense(rgb.to(kernels.real_dtype(rgb)), indices, responses)
    return loss_terms(sensed, raw, indices, site_weights, weights)


class _LossRules:
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[:5])
        ctx.options = inputs[5:7]

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        inputs, needs = LossInputs(*ctx.saved_tensors, *ctx.options), ctx.needs_input_grad
        rgb, _, indices, responses, *_ = inputs
        if not any(needs[1:]) and not torch.is_grad_enabled():
            return _gradient_op(scale, *inputs), *(None,) * 6
        filter_weight, weight, residual = _terms(inputs)
        scale = scale / residual.numel() if inputs.mean else scale
        slope = 2 * scale * weight * residual
        return (
            spread(slope, indices, responses, kernels.is_interleaved(rgb)) if needs[0] else None,
            -slope if needs[1] else None,
            None,
            correlate(rgb.to(slope.dtype), slope, indices, responses) if needs[3] else None,
            scale * filter_weight * residual**2 if needs[4] else None,
            *(None,) * 2,
        )


class _OnePass(torch.autograd.Function):
    """Makes the image's gradient in the forward pass, while the data is in registers."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        *inputs, with_gradients = args
        _LossRules.setup_context(ctx, args, None)
        only_rgb = with_gradients and ctx.needs_input_grad == _ONLY_RGB
        value, ctx.unit_gradient = kernels.loss(LossInputs(*inputs), with_gradient=only_rgb)
        return value

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        # Autograd may keep the buffer and add to it, so it is handed out only once.
        gradient, ctx.unit_gradient = ctx.unit_gradient, None
        if gradient is None or torch.is_grad_enabled() or not has_plain_memory(scale):
            return *_LossRules.backward(ctx, scale), None
        tensors = ctx.saved_tensors  # raises if one of them has been changed
        if not (scale.is_cpu and scale.item() == 1):
            kernels.loss_gradient(scale, LossInputs(*tensors, *ctx.options), unit_gradient=gradient)
        return gradient, *(None,) * 7


_ARGUMENTS = (
    "Tensor rgb, Tensor raw, Tensor indices, Tensor responses, Tensor? site_weights, "
    "float[] weights, bool mean"
)
_loss_op = define_op(
    f"mosaic_loss({_ARGUMENTS}) -> Tensor",
    lambda *args, fake=False: kernels.loss(LossInputs(*args), fake=fake)[0],
    _LossRules,
)
_gradient_op = define_op(
    f"mosaic_loss_gradient(Tensor scale, {_ARGUMENTS}) -> Tensor",
    lambda scale, *args, fake=False: kernels.loss_gradient(scale, LossInputs(*args), fake=fake),
)


def _broadcast_site_weights(site_weights: Tensor, raw: Tensor) -> Tensor:
    if not isinstance(site_weights, Tensor) or site_weights.is_complex():
        raise TypeError("site_weights must be a real tensor")
    # Like a CFA, three dimensions mean (N, H, W).
    shaped = site_weights.unsqueeze(1) if site_weights.ndim == 3 else site_weights
    sides = zip(shaped.shape[::-1], raw.shape[::-1], strict=False)
    if shaped.ndim > raw.ndim or any(side != 1 and side != full for side, full in sides):
        raise ValueError(
            f"site_weights is {tuple(site_weights.shape)}, but raw is {tuple(raw.shape)}"
        )
    return shaped.to(kernels.real_dtype(raw)).expand(raw.shape)


def _are_numbers(weights: Tensor) -> bool:
    return are_constants(weights) and weights.is_cpu and not weights.requires_grad


def mosaic_loss(
    rgb: Tensor,
    raw: Tensor,
    cfa: CFA,
    weights: Sequence[float] | Tensor | None = None,
    *,
    site_weights: Tensor | None = None,
    reduction: Reduction = "sum",
) -> Tensor:
    """Equations 10 to 14: the sum of `weights[filter] * site_weights * (mosaic(rgb) - raw)**2`.

    `rgb` is (N, B, H, W) and `raw` (N, 1, H, W). `weights` has one number for each filter;
    `site_weights` is (H, W), (N, H, W) or (N, 1, H, W). A site of weight zero adds nothing, even
    if it holds NaN. "mean" divides by N * H * W. Half-precision images give a float32 loss.

    >>> cfa = CFA.tiled("RG/BW", 2, 2)
    >>> mosaic_loss(torch.ones(1, 3, 2, 2), torch.zeros(1, 1, 2, 2), cfa, (0.5, 0.5, 0.5, 1.5))
    tensor(3.)
    """
    check_arguments(cfa, rgb=rgb, raw=raw)
    if reduction not in ("sum", "mean"):
        raise ValueError(f"reduction must be 'sum' or 'mean', not {reduction!r}")
    indices, responses = cfa.indices, cfa.responses
    if rgb.dtype != raw.dtype and torch.is_autocast_enabled(rgb.device.type):
        common = torch.promote_types(rgb.dtype, raw.dtype)
        rgb, raw = rgb.to(common), raw.to(common)
    if site_weights is not None:
        site_weights = _broadcast_site_weights(site_weights, raw)
    if isinstance(weights, Tensor) and weights.shape != responses.shape[:1]:
        raise ValueError(
            f"weights is {tuple(weights.shape)}, but the CFA has {len(responses)} filters"
        )
    if isinstance(weights, Tensor) and not _are_numbers(weights):
        # Site by site, the weights keep their derivatives, and no GPU is waited for.
        by_site = _broadcast_site_weights(weights.to(indices.device)[indices.int()], raw)
        site_weights, weights = by_site if site_weights is None else by_site * site_weights, None
    by_filter = [1.0] * responses.shape[0] if weights is None else list(map(float, weights))

    args = rgb, raw, indices, responses, site_weights, by_filter, reduction == "mean"
    if kernels.has_color_table(responses) and not is_exporting():
        if torch.compiler.is_compiling():
            return _loss_op(*args)
        if (value := try_shortcut(_OnePass, 5, *args, torch.is_grad_enabled())) is not None:
            return value
    # From `mosaic` and ordinary ops, which every transform can follow. With many bands that is
    # as fast as a fused loss: the image is still read once, and its gradient written once.
    LossInputs(*args).check()
    _, weight, residual = _terms(LossInputs(*args))
    return getattr(weight * residual**2, reduction)()
