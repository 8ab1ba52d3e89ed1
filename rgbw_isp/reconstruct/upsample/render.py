"""The study's rendering: bilinear demosaicing of a Bayer mosaic, differentiable."""

import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.ops import mosaic_adjoint
from rgbw_isp.ops.cfa import CFA


def render(raw: Tensor, cfa: CFA, sensitivity: Tensor) -> Tensor:
    """(N, 1, H, W) to (N, 3, H, W) linear sRGB, given the sensor's `matrix`."""
    tent = raw.new_tensor([1.0, 2, 1])
    square = torch.outer(tent, tent) / 4
    cross = raw.new_tensor([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    padded = functional.pad(mosaic_adjoint(raw, cfa), (1, 1, 1, 1), mode="reflect")
    kernels = sensitivity.inverse()[..., None, None] * torch.stack([square, cross, square])
    return functional.conv2d(padded, kernels)
