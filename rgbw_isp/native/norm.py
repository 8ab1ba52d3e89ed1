"""Launchers of the batch norm passes (one float32 channels-last image, CPU)."""

import torch
from torch import Tensor

from rgbw_isp.native import _core, cpu_queue


def supports(image: Tensor) -> bool:
    return (
        image.is_cpu
        and image.dtype == torch.float32
        and len(image) == 1
        and image.shape[1] % 16 == 0
        and image.is_contiguous(memory_format=torch.channels_last)
    )


def run_pass(
    image: Tensor,
    margin: int,
    slope: float,
    factors: list[Tensor],
    *,
    gradient: Tensor | None = None,
    output: Tensor | None = None,
) -> Tensor:
    """The pass's two sums for each channel, in float64. See `NormArgs` in csrc/cpu/kernels.h."""
    _, channels, height, width = image.shape
    images = image, gradient, output
    if not all(part is None or (supports(part) and part.shape == image.shape) for part in images):
        raise ValueError("the images must be float32, channels-last and of one shape")
    table = torch.zeros(5, channels, dtype=torch.float32, device="cpu")
    for row, factor in zip(table, factors, strict=False):
        row.copy_(factor)
    sums = image.new_empty(height, 2, channels)
    arrays = {
        "image": image,
        "gradient": gradient,
        "output": output,
        "factors": table,
        "sums": sums,
    }
    addresses = {name: 0 if part is None else part.data_ptr() for name, part in arrays.items()}
    sizes = {"height": height, "width": width, "channels": channels}
    _core.norm(cpu_queue(), margin=margin, slope=slope, **sizes, **addresses)
    return sums.sum(0, dtype=torch.float64)
