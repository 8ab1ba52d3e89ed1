"""Checks and launchers of the mosaic kernels. No tensor reaches them without passing `check`.

Each launcher has a `fake=True` form that only allocates, which is what tracing needs.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rgbw_isp.native import MAX_FILTERS, _core

# In the order of the enums in mosaic_args.h.
_FORWARD, _ADJOINT, _RESPONSE_GRADIENT, _LOSS = range(4)
_DTYPES = {torch.float32: 0, torch.float64: 1, torch.bfloat16: 2, torch.float16: 3}
_ABSENT = (0, 0)


def real_dtype(image: Tensor) -> torch.dtype:
    """The dtype that the kernels calculate in."""
    return torch.float64 if image.dtype == torch.float64 else torch.float32


def queue_for(tensor: Tensor) -> tuple[int, int]:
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
    image = raw if rgb is None else rgb
    for name, tensor, channels in (("rgb", rgb, 3), ("raw", raw, 1)):
        if tensor is None:
            continue
        if tensor.ndim != 4 or tensor.shape[1] != channels:
            raise ValueError(f"{name} must be (N, {channels}, H, W), not {tuple(tensor.shape)}")
        if tensor.dtype not in _DTYPES:
            raise TypeError(
                f"{name} must be float16, bfloat16, float32 or float64, not {tensor.dtype}"
            )
    assert image is not None
    batch, _, height, width = image.shape
    if raw is not None and rgb is not None:
        if raw.shape != (batch, 1, height, width):
            raise ValueError(f"raw is {tuple(raw.shape)}, but rgb is {tuple(rgb.shape)}")
        if raw.dtype != rgb.dtype:
            raise TypeError(f"raw is {raw.dtype}, but rgb is {rgb.dtype}")
    if indices.dtype != torch.uint8:
        raise TypeError(f"CFA indices must be uint8, not {indices.dtype}")
    shape = indices.shape
    if shape[-2:] != (height, width) or (
        len(shape) > 2 and shape[:-2] != (1,) and shape[:-2] != (batch,)
    ):
        raise ValueError(f"the CFA is {tuple(shape)}, but the image is {tuple(image.shape)}")
    shape = responses.shape
    if len(shape) != 2 or shape[1] != 3 or not 1 <= shape[0] <= MAX_FILTERS:
        raise ValueError(f"responses must be (1 to {MAX_FILTERS}, 3), not {tuple(shape)}")
    if site_weights is not None and site_weights.shape != (batch, 1, height, width):
        raise ValueError(
            f"site_weights is {tuple(site_weights.shape)}, but the image is {tuple(image.shape)}"
        )
    device = image.device
    for name, tensor in (
        ("raw", raw),
        ("the CFA", indices),
        ("the CFA's table", responses),
        ("site_weights", site_weights),
    ):
        if tensor is not None and tensor.device != device:
            raise ValueError(f"{name} is on {tensor.device}, but the image is on {device}")


def check_weights(weights: Sequence[float], responses: Tensor) -> None:
    if len(weights) != responses.shape[0]:
        raise ValueError(
            f"there are {len(weights)} weights for the CFA's {responses.shape[0]} filters"
        )


def is_interleaved(rgb: Tensor) -> bool:
    return rgb.stride(1) == 1 and not rgb.is_contiguous()


def _layout(interleaved: bool) -> torch.memory_format:
    return torch.channels_last if interleaved else torch.contiguous_format


def _dense_samples(batch: Tensor, interleaved: bool = False) -> Tensor:
    """`batch` itself if each sample is dense, whatever the stride between them; else a copy."""
    layout = _layout(interleaved)
    if batch.is_contiguous(memory_format=layout):
        return batch
    if batch.ndim > 2 and batch[:1].is_contiguous(memory_format=layout):
        return batch
    return batch.contiguous(memory_format=layout)


def _address(batch: Tensor | None) -> tuple[int, int]:
    if batch is None:
        return _ABSENT
    return batch.data_ptr(), batch.stride(0) if batch.ndim > 2 and batch.shape[0] > 1 else 0


def _empty_rgb(like: Tensor, interleaved: bool) -> Tensor:
    batch, _, height, width = like.shape
    strides = (1, 3 * width, 3) if interleaved else (height * width, width, 1)
    return like.new_empty_strided((batch, 3, height, width), (3 * height * width, *strides))


def _launch(
    kernel: int,
    interleaved: bool,
    rgb: Tensor,
    raw: Tensor,
    indices: Tensor,
    responses: Tensor,
    result: Tensor | None = None,
    weights: Sequence[float] = (),
    site_weights: Tensor | None = None,
    mean: bool = False,
    gradient: Tensor | None = None,
    gradient_scale: Tensor | None = None,
    holds_unit_gradient: bool = False,
) -> None:
    queue, real = queue_for(rgb), real_dtype(rgb)
    batch, _, height, width = rgb.shape
    rgb, raw, indices = (
        _dense_samples(rgb, interleaved),
        _dense_samples(raw),
        _dense_samples(indices),
    )
    table = (responses if responses.dtype == real else responses.to(real)).contiguous()
    if site_weights is not None:
        site_weights = _dense_samples(site_weights.to(real))
    if gradient_scale is not None and (gradient_scale.dtype != real or rgb.is_cuda):
        gradient_scale = gradient_scale.to(rgb.device, real)
    sums = None
    if result is not None and rgb.is_cuda:
        sums = rgb.new_empty(result.numel() * _core.CUDA_BLOCKS, dtype=torch.float64)
    count = batch * height * width
    _core.mosaic(
        queue,
        kernel,
        _DTYPES[rgb.dtype],
        interleaved,
        batch,
        height * width,
        table.shape[0],
        table.data_ptr(),
        _address(indices),
        _address(rgb),
        _address(raw),
        0 if result is None else result.data_ptr(),
        0 if sums is None else sums.data_ptr(),
        weights,
        _address(site_weights),
        (1 / count if count else math.nan) if mean else 1.0,
        _address(gradient),
        0 if gradient_scale is None else gradient_scale.data_ptr(),
        holds_unit_gradient,
    )


def forward(rgb: Tensor, indices: Tensor, responses: Tensor, *, fake: bool = False) -> Tensor:
    check(rgb, None, indices, responses)
    raw = rgb.new_empty((rgb.shape[0], 1, *rgb.shape[2:]))
    if not fake:
        _launch(_FORWARD, is_interleaved(rgb), rgb, raw, indices, responses)
    return raw


def adjoint(
    raw: Tensor, indices: Tensor, responses: Tensor, interleaved: bool, *, fake: bool = False
) -> Tensor:
    check(None, raw, indices, responses)
    rgb = _empty_rgb(raw, interleaved)
    if not fake:
        _launch(_ADJOINT, interleaved, rgb, raw, indices, responses)
    return rgb


def response_gradient(
    rgb: Tensor, raw: Tensor, indices: Tensor, responses: Tensor, *, fake: bool = False
) -> Tensor:
    """The sum of raw * rgb over each filter's sites. `responses` only lends its shape and dtype."""
    check(rgb, raw, indices, responses)
    result = rgb.new_empty(responses.shape, dtype=real_dtype(rgb))
    if not fake:
        _launch(_RESPONSE_GRADIENT, is_interleaved(rgb), rgb, raw, indices, responses, result)
    return result.to(responses.dtype)


def loss(
    rgb: Tensor,
    raw: Tensor,
    indices: Tensor,
    responses: Tensor,
    site_weights: Tensor | None,
    weights: Sequence[float],
    mean: bool,
    *,
    with_gradient: bool = False,
    fake: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The loss and, from the same pass if asked, its gradient by `rgb`."""
    check(rgb, raw, indices, responses, site_weights)
    check_weights(weights, responses)
    interleaved = is_interleaved(rgb)
    value = rgb.new_empty((), dtype=real_dtype(rgb))
    gradient = _empty_rgb(rgb, interleaved) if with_gradient else None
    if not fake:
        _launch(
            _LOSS,
            interleaved,
            rgb,
            raw,
            indices,
            responses,
            value,
            weights,
            site_weights,
            mean,
            gradient,
        )
    return value, gradient


def loss_gradient(
    scale: Tensor,
    rgb: Tensor,
    raw: Tensor,
    indices: Tensor,
    responses: Tensor,
    site_weights: Tensor | None,
    weights: Sequence[float],
    mean: bool,
    *,
    unit_gradient: Tensor | None = None,
    fake: bool = False,
) -> Tensor:
    """`scale` times the gradient by `rgb`, written over the `unit_gradient` that `loss` made.

    It is calculated afresh, not multiplied, so that loss scaling still saves float16 gradients.
    """
    if unit_gradient is not None and scale.is_cpu and scale.item() == 1:
        return unit_gradient
    check(rgb, raw, indices, responses, site_weights)
    check_weights(weights, responses)
    if scale.numel() != 1:
        raise ValueError(f"the gradient's scale must be one number, not {tuple(scale.shape)}")
    reuse = unit_gradient is not None
    interleaved = is_interleaved(rgb if unit_gradient is None else unit_gradient)
    gradient = _empty_rgb(rgb, interleaved) if unit_gradient is None else unit_gradient
    if not fake:
        _launch(
            _LOSS,
            interleaved,
            rgb,
            raw,
            indices,
            responses,
            None,
            weights,
            site_weights,
            mean,
            gradient,
            scale,
            reuse,
        )
    return gradient
