"""Launchers of the Winograd 3x3 convolution (float32, CPU, channels in multiples of 16)."""

import torch
from torch import Tensor

from rgbw_isp.native import _core


def supports(image: Tensor, weight: Tensor, padding: int) -> bool:
    return (
        image.is_cpu
        and weight.is_cpu
        and image.dtype == weight.dtype == torch.float32
        and weight.shape[1:] == (image.shape[1], 3, 3)
        and weight.shape[0] % 16 == weight.shape[1] % 16 == 0
        and min(image.shape[2:]) + 2 * padding > 2
        and image.numel() > 0
    )


def _dense(tensor: Tensor | None) -> Tensor | None:
    if tensor is None:
        return None
    layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
    return tensor.contiguous(memory_format=layout)


def _launch(
    kernel: str, padding: int, slope: float, transposed: bool, *tensors: Tensor | None
) -> None:
    image, *_, output = held = [_dense(tensor) for tensor in tensors]
    assert image is not None and output is not None
    batch, channels, height, width = image.shape
    addresses = (0 if tensor is None else tensor.data_ptr() for tensor in held)
    geometry = batch, height, width, channels, output.shape[1], padding
    getattr(_core, kernel)(torch.get_num_threads(), *geometry, slope, transposed, *addresses)


def _empty(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)


def forward(
    image: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    addend: Tensor | None,
    slope: float,
    padding: int,
    overwrite: bool = False,
) -> Tensor:
    """With `overwrite`, the result may take the addend's memory."""
    size = len(image), len(weight), *(side + 2 * padding - 2 for side in image.shape[2:])
    for name, extra, shape in (("bias", bias, weight.shape[:1]), ("addend", addend, size)):
        if extra is not None and (extra.shape, extra.dtype, extra.device) != (
            shape,
            image.dtype,
            image.device,
        ):
            raise ValueError(f"the {name} must be float32 of shape {tuple(shape)} on the CPU")
    addend = _dense(addend)
    output = addend if overwrite and addend is not None else _empty(*size)
    _launch("conv", padding, slope, False, image, weight, bias, None, addend, output)
    return output


def input_gradient(
    gradient: Tensor, image: Tensor, weight: Tensor, slope: float, padding: int
) -> Tensor:
    result, gate = _empty(*image.shape), None if slope == 1 else image
    _launch("conv", 2 - padding, slope, True, gradient, weight, None, gate, None, result)
    return result


def weight_gradient(
    gradient: Tensor, image: Tensor, weight: Tensor, slope: float, padding: int
) -> tuple[Tensor, Tensor]:
    by_weight, by_bias = _empty(*weight.shape), weight.new_empty(len(weight))
    _launch(
        "conv_weight_gradient",
        padding,
        slope,
        False,
        image,
        by_weight,
        by_bias,
        None,
        None,
        gradient,
    )
    return by_weight, by_bias
