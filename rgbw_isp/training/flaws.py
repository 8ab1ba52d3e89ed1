"""What the default corrections leave of a sensor's flaws, for the networks to learn to ignore."""

import torch
from torch import Tensor

from rgbw_isp.model.layouts import WHITE
from rgbw_isp.nn.filters import enlarge, gaussian_blur, halve
from rgbw_isp.training.cameras import Camera

# The sigmas, in cells of 2x2 sites, of the narrowest and the widest gain that W is matched with.
_NARROW, _WIDE = 1.0, 3.0


def white_factor(light: Tensor, cameras: Camera) -> Tensor:
    """What W reads, over what its response says. It follows the surfaces' colours and the place."""
    by_color, by_level, down, across, phase, rarity, size = cameras.mismatch.split([3, *[1] * 6], 1)
    level = light.sum(1, keepdim=True) + 0.02
    steps = torch.arange(light.shape[-1], device=light.device)
    angle = (by_color * light).sum(1, keepdim=True) / level + by_level * level.log()
    wave = torch.sin(angle + down * steps[:, None] + across * steps + phase)
    # Infrared is strong on a few surfaces, such as leaves, and weak on the rest.
    error = torch.lerp(1.4 * wave, (6 * wave - 2).clamp(0, 2.5) - 0.6, rarity)
    return torch.exp(size * error)


def white_gain(light: Tensor, error: Tensor, cameras: Camera) -> Tensor:
    """The gain that `with_white_matched` finds where the samples are off by `error`.

    It takes the smooth part of W's mismatch away, and puts the colour sites' noise in its place.
    """
    filters = torch.arange(WHITE + 1, device=light.device)[:, None, None]
    masks = (cameras.indices[:, None] == filters).float()
    response = cameras.filters[:, :3, WHITE, None, None]
    white = (response * light).sum(1, keepdim=True)
    cells = halve(torch.cat([masks * error, masks, white], 1))

    def gain(sigma: float) -> Tensor:
        errors, counts, level = gaussian_blur(cells, sigma).split([WHITE + 1, WHITE + 1, 1], 1)
        of_colors, of_white = (errors / (counts + 0.02)).split([WHITE, 1], 1)
        floor = 0.01 * level.mean((2, 3), keepdim=True) + 1e-6
        floor = floor + 0.3 * cameras.filters[:, 3, WHITE].sqrt()[:, None, None, None]
        predicted = level + (response * of_colors).sum(1, keepdim=True)
        return (predicted.clamp(min=0) + floor) / ((level + of_white).clamp(min=0) + floor)

    return enlarge(torch.lerp(gain(_NARROW), gain(_WIDE), cameras.matching_width).clamp(0.2, 5))


def line_offsets(like: Tensor, cameras: Camera) -> Tensor:
    """Row and column banding, in standard deviations of the read noise."""
    of_rows, of_columns = cameras.banding.split(1, 1)
    rows, columns = torch.randn_like(like[..., :1]), torch.randn_like(like[..., :1, :])
    return of_rows * rows + of_columns * columns
