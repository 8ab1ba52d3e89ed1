"""Checks and launchers of the mosaic kernels. No tensor reaches them without passing `check`.

Each launcher has a `fake=True` form that only allocates, which is what tracing needs. The
`plain` forms use PyTorch's own ops, for exported programs and for GPUs that cannot run the kernels.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rgbw_isp.native import MAX_FILTERS, Queue, _core, gpu, plain_mosaic

# In the order of the enums in mosaic_args.h.
_FORWARD, _ADJOINT, _RESPONSE_GRADIENT, _LOSS = range(4)
_DTYPES = {torch.float32: 0, torch.float64: 1, torch.bfloat16: 2, torch.float16: 3}
_ABSENT = (0, 0)
# A large table has many entries to sum, each of which gets fewer CUDA blocks.
_SUMS_PER_BAND_ENTRY = 128

MAX_OP_FILTERS = 255


def has_color_table(responses: Tensor) -> bool:
    """Whether the table is small enough for the three-band kernels, which fuse the loss too."""
    return responses.shape[1:] == (3,) and responses.shape[0] <= MAX_FILTERS


def real_dtype(image: Tensor) -> torch.dtype:
    """The dtype that the kernels calculate in."""
    return torch.float64 if image.dtype == torch.float64 else torch.float32


def lacks_kernels(tensor: Tensor) -> bool:
    return tensor.is_cuda and not gpu.runs_our_kernels(tensor.get_device())


def queue_for(tensor: Tensor) -> Queue:
    if tensor.is_cpu:
        return -1, torch.get_num_threads()
    if tensor.is_cuda:
        return tensor.get_device(), torch.cuda.current_stream(tensor.device).cuda_stream
    raise ValueError(f"rgbw-isp runs on the CPU and on CUDA, not on {tensor.device}")


def check(
    rgb: Tensor | None,
    raw: Tensor | None,
    indices: Tensor,
    responses: Tensor,
    site_weights: Tensor | None = None,
) -> None:
    layout, table = indices.shape, responses.shape
    if len(table) != 2 or not table[1] or not 1 <= table[0] <= MAX_OP_FILTERS:
        raise ValueError(f"responses must be (1 to {MAX_OP_FILTERS}, bands), not {tuple(table)}")
    name, image, channels = ("raw", raw, 1) if rgb is None else ("rgb", rgb, table[1])
    assert image is not None
    shape, dtype, device = image.shape, image.dtype, image.device
    if len(shape) != 4 or shape[1] != channels:
        raise ValueError(f"{name} must be (N, {channels}, H, W), not {tuple(shape)}")
    if dtype not in _DTYPES:
        raise TypeError(f"{name} must be float16, bfloat16, float32 or float64, not {dtype}")
    batch, _, height, width = shape
    for other, plane in (("raw", None if rgb is None else raw), ("site_weights", site_weights)):
        if plane is None:
            continue
        if plane.shape != (batch, 1, height, width):
            raise ValueError(f"{other} is {tuple(plane.shape)}, but {name} is {tuple(shape)}")
        if plane.device != device:
            raise ValueError(f"{other} is on {plane.device}, but {name} is on {device}")
    if raw is not None and raw.dtype != dtype:
        raise TypeError(f"raw is {raw.dtype}, but rgb is {dtype}")

    if not (
        layout == (height, width)
        or (len(layout) == 3 and layout[1:] == (height, width) and layout[0] in (1, batch))
    ):
        raise ValueError(f"the CFA is {tuple(layout)}, but {name} is {tuple(shape)}")
    if indices.dtype != torch.uint8:
        raise TypeError(f"CFA indices must be uint8, not {indices.dtype}")
    if indices.device != device or responses.device != device:
        found = responses.device if indices.device == device else indices.device
        raise ValueError(f"the CFA is on {found}, but {name} is on {device}: use cfa.to()")


def is_interleaved(rgb: Tensor) -> bool:
    return not rgb.is_contiguous() and rgb.stride(1) == 1


def _batched(
    batch: Tensor, sample_size: int, copies: list[Tensor], interleaved: bool = False
) -> tuple[int, int]:
    """The address of dense samples, and the stride between them. `copies` keeps any copy alive."""
    layout = torch.channels_last if interleaved else torch.contiguous_format
    if not (batch.is_contiguous(memory_format=layout) if interleaved else batch.is_contiguous()):
        if batch.ndim > 2 and batch[:1].is_contiguous(memory_format=layout):
            return batch.data_ptr(), batch.stride(0)
        copies.append(batch := batch.contiguous(memory_format=layout))
    return batch.data_ptr(), sample_size if batch.numel() > sample_size else 0


def _empty_rgb(like: Tensor, interleaved: bool, bands: int = 3) -> Tensor:
    batch, _, height, width = like.shape
    strides = (1, bands * width, bands) if interleaved else (height * width, width, 1)
    return like.new_empty_strided((batch, bands, height, width), (bands * height * width, *strides))


def _launch(
    kernel: int,
    interleaved: bool,
    rgb: Tensor,
    raw: Tensor,
    indices: Tensor,
    responses: Tensor,
    site_weights: Tensor | None = None,
    weights: Sequence[float] = (),
    mean: bool = False,
    *,
    result: Tensor | None = None,
    gradient: Tensor | None = None,
    gradient_scale: Tensor | None = None,
    holds_unit_gradient: bool = False,
) -> None:
    queue, real, sums, sums_per_entry = queue_for(rgb), real_dtype(rgb), None, 0
    batch, bands, height, width = rgb.shape
    sites, table = height * width, responses if responses.dtype is real else responses.to(real)
    copies = [table.contiguous()]
    if site_weights is not None:
        site_weights = site_weights.to(real)
    if gradient_scale is not None:
        gradient_scale = gradient_scale.to(rgb.device, real)
    if result is not None and queue[0] >= 0:
        sums_per_entry = _core.CUDA_BLOCKS if has_color_table(table) else _SUMS_PER_BAND_ENTRY
        sums = rgb.new_empty(result.numel() * sums_per_entry, dtype=torch.float64)
    _core.mosaic(
        queue,
        kernel=kernel,
        dtype=_DTYPES[rgb.dtype],
        interleaved=interleaved,
        batch=batch,
        sites=sites,
        bands=bands,
        filters=table.numel() // bands,
        table=copies[0].data_ptr(),
        indices=_batched(indices, sites, copies),
        rgb=_batched(rgb, bands * sites, copies, interleaved),
        raw=_batched(raw, sites, copies),
        result=0 if result is None else result.data_ptr(),
        partial_sums=0 if sums is None else sums.data_ptr(),
        sums_per_entry=sums_per_entry,
        filter_weights=weights,
        site_weights=_ABSENT if site_weights is None else _batched(site_weights, sites, copies),
        loss_scale=(1 / (batch * sites) if batch * sites else math.nan) if mean else 1.0,
        gradient=_ABSENT if gradient is None else (gradient.data_ptr(), 3 * sites),
        gradient_scale=0 if gradient_scale is None else gradient_scale.data_ptr(),
        holds_unit_gradient=holds_unit_gradient,
    )


def forward(
    rgb: Tensor, indices: Tensor, responses: Tensor, *, fake: bool = False, plain: bool = False
) -> Tensor:
    check(rgb, None, indices, responses)
    if plain or (not fake and lacks_kernels(rgb)):
        raw = plain_mosaic.sense(rgb, indices, responses.to(real_dtype(rgb)))
        return raw.to(rgb.dtype).contiguous()
    raw = rgb.new_empty((rgb.shape[0], 1, *rgb.shape[2:]))
    if not fake:
        _launch(_FORWARD, is_interleaved(rgb), rgb, raw, indices, responses)
    return raw


def adjoint(
    raw: Tensor,
    indices: Tensor,
    responses: Tensor,
    interleaved: bool,
    *,
    fake: bool = False,
    plain: bool = False,
) -> Tensor:
    check(None, raw, indices, responses)
    if plain or (not fake and lacks_kernels(raw)):
        rgb = plain_mosaic.spread(raw, indices, responses.to(real_dtype(raw))).to(raw.dtype)
        return rgb if plain else _empty_rgb(raw, interleaved, rgb.shape[1]).copy_(rgb)
    rgb = _empty_rgb(raw, interleaved, responses.shape[1])
    if not fake:
        _launch(_ADJOINT, interleaved, rgb, raw, indices, responses)
    return rgb


def response_gradient(
    rgb: Tensor,
    raw: Tensor,
    indices: Tensor,
    responses: Tensor,
    *,
    fake: bool = False,
    plain: bool = False,
) -> Tensor:
    """The sum of raw * rgb over each filter's sites. `responses` only lends its shape and dtype."""
    check(rgb, raw, indices, responses)
    if plain or (not fake and lacks_kernels(rgb)):
        table = responses.to(real_dtype(rgb))
        return plain_mosaic.correlate(rgb, raw, indices, table).to(responses.dtype)
    result = rgb.new_empty(responses.shape, dtype=real_dtype(rgb))
    if not fake:
        _launch(
            _RESPONSE_GRADIENT, is_interleaved(rgb), rgb, raw, indices, responses, result=result
        )
    return result.to(responses.dtype)


class LossInputs(NamedTuple):
    """The arguments of the loss op, in its order."""

    rgb: Tensor
    raw: Tensor
    indices: Tensor
    responses: Tensor
    site_weights: Tensor | None
    weights: Sequence[float]
    mean: bool

    def check(self) -> None:
        check(*self[:5])
        if len(self.weights) != (filters := self.responses.shape[0]):
            raise ValueError(
                f"there are {len(self.weights)} weights for the CFA's {filters} filters"
            )


def _plain_loss(inputs: LossInputs, gradient: Tensor | None, scale: Tensor | float) -> Tensor:
    rgb, raw, indices, responses, site_weights, weights, mean = inputs
    table = responses.to(real_dtype(rgb))
    sensed = plain_mosaic.sense(rgb, indices, table)
    _, weight, residual = plain_mosaic.loss_terms(sensed, raw, indices, site_weights, weights)
    weighted = weight * residual / (raw.numel() if mean else 1)
    if gradient is not None:
        gradient.copy_(plain_mosaic.spread(2 * scale * weighted, indices, table))
    return (weight * residual**2).mean() if mean else (weighted * residual).sum()


def loss(
    inputs: LossInputs, *, with_gradient: bool = False, fake: bool = False
) -> tuple[Tensor, Tensor | None]:
    """The loss and, from the same pass if asked, its gradient by `rgb`."""
    inputs.check()
    interleaved = is_interleaved(inputs.rgb)
    value = inputs.rgb.new_empty((), dtype=real_dtype(inputs.rgb))
    gradient = _empty_rgb(inputs.rgb, interleaved) if with_gradient else None
    if not fake and lacks_kernels(inputs.rgb):
        value = _plain_loss(inputs, gradient, 1)
    elif not fake:
        _launch(_LOSS, interleaved, *inputs, result=value, gradient=gradient)
    return value, gradient


def loss_gradient(
    scale: Tensor, inputs: LossInputs, *, unit_gradient: Tensor | None = None, fake: bool = False
) -> Tensor:
    """`scale` times the gradient by `rgb`, written over the `unit_gradient` that `loss` made.

    It is calculated afresh, not multiplied, so that loss scaling still saves float16 gradients.
    """
    inputs.check()
    if scale.numel() != 1:
        raise ValueError(f"the gradient's scale must be one number, not {tuple(scale.shape)}")
    interleaved = is_interleaved(inputs.rgb if unit_gradient is None else unit_gradient)
    gradient = _empty_rgb(inputs.rgb, interleaved) if unit_gradient is None else unit_gradient
    if not fake and lacks_kernels(inputs.rgb):
        _plain_loss(inputs, gradient, scale)
    elif not fake:
        _launch(
            _LOSS,
            interleaved,
            *inputs,
            gradient=gradient,
            gradient_scale=scale,
            holds_unit_gradient=unit_gradient is not None,
        )
    return gradient
