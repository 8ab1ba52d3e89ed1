"""Launchers of the Winograd 3x3 convolution (float32, CPU, channels in multiples of 16)."""

from typing import Any

import torch
from torch import Tensor

from rgbw_isp.native import _core, cpu_queue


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


def _dense(tensor: Tensor) -> Tensor:
    layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
    return tensor.contiguous(memory_format=layout)


def _launch(
    kernel: Any, padding: int, slope: float, transposed: bool, **tensors: Tensor | None
) -> None:
    """The names of the tensors are those of `ConvArgs` in csrc/cpu/kernels.h."""
    dense = {name: _dense(tensor) for name, tensor in tensors.items() if tensor is not None}
    addresses = {name: tensor.data_ptr() for name, tensor in dense.items()}
    batch, channels, height, width = dense["input"].shape
    sizes = {"batch": batch, "height": height, "width": width, "in_channels": channels}
    kernel(
        cpu_queue(),
        out_channels=dense["output"].shape[1],
        padding=padding,
        slope=slope,
        transposed=transposed,
        **sizes | {"bias": 0, "gate": 0, "addend": 0} | addresses,
    )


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
    output = _dense(addend) if overwrite and addend is not None else _empty(*size)
    arrays = {"input": image, "weight": weight, "bias": bias, "addend": addend}
    _launch(_core.conv, padding, slope, False, **arrays, output=output)
    return output


def input_gradient(
    gradient: Tensor, image: Tensor, weight: Tensor, slope: float, padding: int
) -> Tensor:
    result, gate = _empty(*image.shape), None if slope == 1 else image
    arrays = {"input": gradient, "weight": weight, "gate": gate}
    _launch(_core.conv, 2 - padding, slope, True, **arrays, output=result)
    return result


def weight_gradient(
    gradient: Tensor, image: Tensor, weight: Tensor, slope: float, padding: int
) -> tuple[Tensor, Tensor]:
    by_weight, by_bias = _empty(*weight.shape), weight.new_empty(len(weight))
    arrays = {"input": image, "weight": by_weight, "bias": by_bias}
    _launch(_core.conv_weight_gradient, padding, slope, False, **arrays, output=gradient)
    return by_weight, by_bias
