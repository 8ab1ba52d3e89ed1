"""Batch norm and leaky ReLU as one op that keeps a single image for its backward pass."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.native import norm as kernels

EPSILON = 1e-5


def _mean_and_variance(sums: Tensor, count: int) -> tuple[Tensor, Tensor]:
    mean = sums[0] / count
    return mean, (sums[1] / count - mean**2).clamp(min=0)


class _NormInPlace(torch.autograd.Function):
    """A leaky ReLU can be undone, so the backward pass needs only the result."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, Tensor]:
        image, gain, shift, ctx.slope, ctx.margin = args
        ctx.count = (image.shape[2] - 2 * ctx.margin) * (image.shape[3] - 2 * ctx.margin)
        run = functools.partial(kernels.run_pass, image, ctx.margin, ctx.slope)
        mean, variance = _mean_and_variance(run([]), ctx.count)
        inverse_deviation = (variance + EPSILON).rsqrt()
        scale = gain * inverse_deviation
        # Not `mark_dirty`, which for a view would make autograd copy the whole gradient.
        result = image.detach()
        sums = run([scale, shift - mean * scale], output=result)
        result_mean, result_variance = _mean_and_variance(sums, ctx.count)
        ctx.save_for_backward(result, gain, shift, inverse_deviation, result_mean)
        return result, result_variance.float()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor, by_variance: Tensor) -> tuple[Tensor | None, ...]:
        result, gain, shift, inverse_deviation, result_mean = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        run = functools.partial(kernels.run_pass, result, ctx.margin, ctx.slope, gradient=gradient)
        through_variance = [2 * by_variance / ctx.count, -2 * by_variance * result_mean / ctx.count]
        by_shift, along_result = run(through_variance)
        by_gain = (along_result - shift * by_shift) / torch.where(gain == 0, torch.inf, gain)
        scale, tilt = gain * inverse_deviation, -by_gain * inverse_deviation / ctx.count
        by_image = torch.empty_like(result)
        offset = -scale * by_shift / ctx.count - tilt * shift
        run([*through_variance, scale, tilt, offset], output=by_image)
        return by_image, by_gain.float(), by_shift.float(), None, None


def _inner_variance_and_mean(image: Tensor, margin: int) -> tuple[Tensor, Tensor]:
    inner = image[..., margin : image.shape[2] - margin, margin : image.shape[3] - margin]
    exact = inner.to(torch.promote_types(inner.dtype, torch.float32))
    return torch.var_mean(exact, (0, 2, 3), correction=0)


def norm_and_activate(
    image: Tensor, gain: Tensor, shift: Tensor, slope: float, margin: int = 0
) -> tuple[Tensor, Tensor]:
    """`leaky_relu(batch_norm(image), slope)`, and its variances. It may overwrite `image`.

    Nothing may use `image` later, in the backward pass either. The outer `margin` pixels are
    padding: they count in no statistic. `slope` is above 0.
    """
    if kernels.supports(image):
        return _NormInPlace.apply(image, gain, shift, slope, margin)
    variance, mean = _inner_variance_and_mean(image, margin)
    scale = gain * (variance + EPSILON).rsqrt()
    normed = torch.addcmul((shift - mean * scale)[:, None, None], image, scale[:, None, None])
    result = functional.leaky_relu(normed.to(image.dtype), slope, inplace=True)
    return result, _inner_variance_and_mean(result, margin)[0]
