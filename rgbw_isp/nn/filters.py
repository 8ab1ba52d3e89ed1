"""Small image filters on (N, C, H, W) tensors."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def halve(image: Tensor) -> Tensor:
    """The means of 2x2 cells; several times faster than `avg_pool2d` on a CPU."""
    rows = image[..., ::2, :] + image[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def gaussian_blur(image: Tensor, sigma: float) -> Tensor:
    """Blur each channel, with the edge pixels repeated. The reach is ceil(2.5 sigma)."""
    reach, channels = math.ceil(2.5 * sigma), image.shape[1]
    offsets = torch.arange(-reach, reach + 1, dtype=image.dtype, device=image.device)
    taps = torch.softmax(-0.5 * (offsets / sigma) ** 2, 0).expand(channels, 1, 1, -1)
    padded = functional.pad(image, (reach,) * 4, mode="replicate")
    across = functional.conv2d(padded, taps, groups=channels)
    return functional.conv2d(across, taps.mT, groups=channels)
