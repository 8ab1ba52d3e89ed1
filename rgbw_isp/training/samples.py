"""Training pairs: crops of scenes, each seen by a made-up camera.

A whole batch is made at once, on the device that trains, from PyTorch's random numbers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rgbw_isp.ops.sites import Sites
from rgbw_isp.training.cameras import Camera
from rgbw_isp.training.flaws import line_offsets, white_factor, white_gain


class Batch(NamedTuple):
    light: Tensor  # (N, 3, H, W): what reaches the sensors
    cameras: Camera

    @property
    def truth(self) -> Tensor:
        return self.light.minimum(self.cameras.highest)


def _transform(matrices: Tensor, images: Tensor) -> Tensor:
    """Each image's colours through its own 3x3 matrix, in full precision even under autocast."""
    return (matrices[..., None, None] * images[:, None]).sum(2)


def _crops(scenes: Tensor, count: Tensor, size: int, side: int) -> Tensor:
    """(size, 3, side, side) crops of the first `count` scenes, mirrored and turned at random."""
    which, top, left, up, back, swap = torch.rand(6, size, 1, 1, 1, device=scenes.device)
    steps, room = torch.arange(side, device=scenes.device), scenes.shape[-1] - side + 1
    rows = (top * room).long() + torch.where(up < 0.5, steps, side - 1 - steps).mT
    columns = (left * room).long() + torch.where(back < 0.5, steps, side - 1 - steps)
    channels = torch.arange(3, device=scenes.device)[:, None, None]
    rows, columns = torch.where(swap < 0.5, rows, columns), torch.where(swap < 0.5, columns, rows)
    return scenes[(which * count).long() % count, channels, rows, columns].float()


def record(light: Tensor, cameras: Camera) -> Sites:
    """Each camera's noisy, flawed mosaic of its own image."""
    indices = cameras.indices.flatten(1)[:, None].long().expand(-1, cameras.filters.shape[1], -1)
    planes = cameras.filters.gather(2, indices).unflatten(2, light.shape[2:])
    response, read_variance, shot, lowest, highest, told, doubt = planes.split([3, *[1] * 6], 1)
    sites = Sites(lowest, response, read_variance, shot, told, doubt)
    ideal = sites.sense(light)
    signal = torch.where(doubt > 0, ideal * white_factor(light, cameras), ideal)
    raw = signal + cameras.noise_scale * sites.noise(signal, None)
    raw = raw + read_variance.sqrt() * line_offsets(raw, cameras)
    with torch.autocast(light.device.type, enabled=False):
        raw = torch.where(doubt > 0, raw * white_gain(light, raw - ideal, cameras), raw)
    bound = told * (raw >= highest) - (raw <= lowest).float()
    return sites._replace(raw=raw.clamp(lowest, highest), bound=bound)


def draw_batch(
    scenes: Tensor, cameras: Camera, scene_count: Tensor, camera_count: Tensor, size: int
) -> Batch:
    """`size` crops from the first `scene_count` scenes and the first `camera_count` cameras."""
    chosen = (torch.rand(size, device=scenes.device) * camera_count).long() % camera_count
    cameras = Camera(*(values[chosen] for values in cameras))
    crops = _crops(scenes, scene_count, size, cameras.indices.shape[-1])
    light = _transform(cameras.to_sensor, _transform(cameras.mix, crops) ** cameras.gamma)
    # Past saturation the samples still stop at white, but no method can know the true colour.
    return Batch(light.minimum(cameras.highest * 1.05), cameras)


def batch_loss(estimate: Tensor, batch: Batch) -> Tensor:
    """The mean log MSE of the crops as they would be displayed.

    The log makes clean and noisy crops count alike. Adding each camera's usual error first keeps
    plain crops from outweighing detailed ones. Linear crops are judged after a tone curve, which
    keeps dark outlines away from bright edges.
    """
    toe = batch.cameras.toe

    def displayed(image: Tensor) -> Tensor:
        color = _transform(batch.cameras.to_display, image)
        return color * torch.where(toe > 0, color.abs() + toe, 1).rsqrt()

    errors = (displayed(estimate) - displayed(batch.truth)).square().mean((1, 2, 3))
    return (1 + errors / batch.cameras.usual_error).log().mean()
