"""CPSNR, SSIM and CIE 2000 for batches of tensors, on their device and with gradients."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.cie import lab_planes
from rgbw_isp.color.spaces import to_xyz
from rgbw_isp.color.tensors import decode_srgb, power
from rgbw_isp.metrics.pair import SSIM_REACH, SSIM_SIGMA

_TO_XYZ = to_xyz().tolist()


def _unit_floats(image: Tensor) -> Tensor:
    if image.dtype in (torch.uint8, torch.uint16):
        return image.float() / torch.iinfo(image.dtype).max
    if not image.is_floating_point():
        raise InputError(f"an image must be uint8, uint16 or floats in 0..1, not {image.dtype}")
    values = image.to(torch.promote_types(image.dtype, torch.float32))
    # The gradient passes through the clipping, so that a loss can bring a stray value back.
    return values.detach().clamp(0, 1) + (values - values.detach())


def _mean_of(
    measure: Callable[[Tensor, Tensor], Tensor],
    reference: Any,
    image: Any,
    per_image: bool,
    smallest: int | None = 1,
) -> Tensor:
    """The mean of a map of (N, C, H, W) images. With `smallest=None`, any C will do."""
    device = (image if isinstance(image, Tensor) else reference).device
    first, second = (
        _unit_floats(given if isinstance(given, Tensor) else torch.tensor(given, device=device))
        for given in (reference, image)
    )
    shape = tuple(second.shape)
    if first.shape != second.shape:
        raise InputError(f"the reference has shape {tuple(first.shape)}, but the image has {shape}")
    if not second.numel():
        raise InputError("the images are empty")
    if smallest and (shape[-3] != 3 or min(shape[-2:]) < smallest):
        raise InputError(
            f"the images must be (N, 3, H, W) with sides of {smallest} or more, not {shape}"
        )
    real = torch.promote_types(first.dtype, second.dtype)
    with torch.autocast(device.type, enabled=False):
        values = measure(*(side.to(real).reshape(-1, *shape[-3:]) for side in (first, second)))
    return values.flatten(1).mean(1) if per_image else values.mean()


def cpsnr(reference: Any, image: Any, per_image: bool) -> Tensor:
    error = _mean_of(lambda first, second: (first - second) ** 2, reference, image, per_image, None)
    exact = error == 0
    return torch.where(exact, math.inf, -10 * torch.where(exact, 1, error).log10())


def _local_mean(planes: Tensor) -> Tensor:
    offsets = torch.arange(-SSIM_REACH, SSIM_REACH + 1, dtype=planes.dtype, device=planes.device)
    channels = planes.shape[1]
    taps = torch.softmax(-0.5 * (offsets / SSIM_SIGMA) ** 2, 0).expand(channels, 1, 1, -1)
    across = functional.conv2d(planes, taps, groups=channels)
    return functional.conv2d(across, taps.mT, groups=channels)


def _similarity(first: Tensor, second: Tensor) -> Tensor:
    # In terms of the sum and the difference, four local means do in place of five.
    total, gap = first + second - 1, first - second
    means = _local_mean(torch.cat([total, gap, total**2, gap**2], 1))
    total, gap, total_square, gap_square = means.chunk(4, 1)

    def ratio(together: Tensor, apart: Tensor, constant: float) -> Tensor:
        return 1 - 2 * apart / (together + apart + 2 * constant)

    light = ratio((total + 1) ** 2, gap**2, 0.01**2)
    return light * ratio(total_square - total**2, gap_square - gap**2, 0.03**2)


def ssim(reference: Any, image: Any, per_image: bool) -> Tensor:
    return _mean_of(_similarity, reference, image, per_image, 2 * SSIM_REACH + 1)


def _lab(image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    red, green, blue = decode_srgb(image).unbind(1)
    return lab_planes(r * red + g * green + b * blue for r, g, b in _TO_XYZ)


def _vividness(chroma: Tensor) -> Tensor:
    """sqrt(C⁷ / (C⁷ + 25⁷)), in a form that has a slope at zero."""
    root = (chroma / 25) ** 3.5
    return root * (1 + root**2).rsqrt()


def _polar(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Chroma, and hue from 0 to 2π."""
    square = a**2 + b**2
    return power(square, 0.5), torch.atan2(b, torch.where(square < 1e-20, 1, a)) % math.tau


def ciede2000(first: tuple[Tensor, ...], second: tuple[Tensor, ...]) -> Tensor:
    """From planes of L, a and b, as "The CIEDE2000 Color-Difference Formula" sets it out."""
    (l1, a1, b1), (l2, a2, b2) = first, second
    plain_chroma = (power(a1**2 + b1**2, 0.5) + power(a2**2 + b2**2, 0.5)) / 2
    stretch = 1.5 - _vividness(plain_chroma) / 2
    (c1, h1), (c2, h2) = _polar(stretch * a1, b1), _polar(stretch * a2, b2)
    # The short way round. Beside a grey the hue's difference is zero, so its mean has no effect.
    turn = h2 - h1
    turn = turn - math.tau * (turn / math.tau).round()
    hue, chroma, offset = (h1 + turn / 2) % math.tau, (c1 + c2) / 2, ((l1 + l2) / 2 - 50) ** 2

    waves = (-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63)
    tolerance = 1 + sum(size * (n * hue + math.radians(phase)).cos() for size, n, phase in waves)
    lighter = (l2 - l1) / (1 + 0.015 * offset * (20 + offset).rsqrt())
    stronger = (c2 - c1) / (1 + 0.045 * chroma)
    turned = 2 * power(c1 * c2, 0.5) * (turn / 2).sin() / (1 + 0.015 * chroma * tolerance)
    blueness = (-(((hue.rad2deg() - 275) / 25) ** 2)).exp()
    rotation = -2 * _vividness(chroma) * (math.radians(60) * blueness).sin()
    return power(lighter**2 + stronger**2 + turned**2 + rotation * stronger * turned, 0.5)


def delta_e(reference: Any, image: Any, per_image: bool) -> Tensor:
    return _mean_of(lambda *pair: ciede2000(*map(_lab, pair)), reference, image, per_image)
