"""Training bursts: each crop seen several times, a fraction of a pixel apart."""

import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.merger import Merger
from rgbw_isp.ops.evidence import Evidence, frame_evidence, warp
from rgbw_isp.ops.sites import Sites
from rgbw_isp.training.cameras import Camera
from rgbw_isp.training.samples import Batch, batch_loss, record

_FRAMES = 8  # the first is the reference
_STILL_SHARE, _UNEVEN_SHARE, _MASKED_SHARE = 0.12, 0.35, 0.3


def _each_burst(like: Tensor) -> Tensor:
    """(N, 1, 1, 1, 1) uniform numbers. Every tensor of bursts here is (N, frames, C, H, W)."""
    return torch.rand(len(like), 1, 1, 1, 1, device=like.device)


def _each_frame(like: Tensor, channels: int = 1) -> Tensor:
    return torch.rand(len(like), _FRAMES, channels, 1, 1, device=like.device)


def _repeated(values: Tensor) -> Tensor:
    return values.repeat_interleave(_FRAMES, 0)


def _moved_layouts(indices: Tensor, steps: Tensor) -> Tensor:
    """A shift by whole pixels only puts other filters over the scene."""
    side = indices.shape[-1]
    places = (torch.arange(side, device=indices.device) + steps[..., 0]) % side
    which = torch.arange(len(indices), device=indices.device)[:, None, None]
    return indices[which, places[:, 0, :, None], places[:, 1, None, :]]


def _frames(batch: Batch, is_other: Tensor) -> tuple[Sites, Tensor]:
    """The sites of all frames of all bursts, and their motion as alignment would find it."""
    light = batch.light
    moves = is_other * (_each_burst(light) > _STILL_SHARE)
    motion = (moves * (_each_frame(light, 2) - 0.5)).flatten(0, 1)
    steps = (moves * _each_frame(light, 2) * 24).long().flatten(0, 1)
    # Other exposures of a bracket, or several frames in one, have more or less noise.
    uneven = is_other * (_each_burst(light) < _UNEVEN_SHARE)
    quieter = torch.exp2(uneven * (4 * _each_burst(light) + 3 * _each_frame(light) - 3))
    cameras = Camera(*map(_repeated, batch.cameras))
    filters = cameras.filters.clone()
    filters[:, 3:5] /= quieter.view(-1, 1, 1)
    cameras = cameras._replace(indices=_moved_layouts(cameras.indices, steps), filters=filters)

    sharp, soft = (warp(_repeated(light), -motion, mode) for mode in ("bicubic", "bilinear"))
    seen = sharp.lerp(soft, _repeated(_each_burst(light)[:, 0] ** 3)).clamp(min=0)
    error = is_other * 0.25 * _each_burst(light) ** 3 * torch.randn_like(_each_frame(light, 2))
    return record(seen, cameras), motion + error.flatten(0, 1)


def _use(light: Tensor, is_other: Tensor) -> Tensor:
    """How much each frame is used at each pixel. Bursts are short, or lose patches to motion."""
    order = torch.arange(_FRAMES, device=light.device)[:, None, None, None]
    present = order < 2 + 1.3 * (_FRAMES - 2) * _each_burst(light)
    field = torch.randn(len(light), _FRAMES, 5, 5, device=light.device)
    field = field + 2 * torch.randn_like(field[:, :1])
    field = functional.interpolate(field, light.shape[2:], mode="bilinear")[:, :, None]
    masked = is_other * (_each_burst(light) < _MASKED_SHARE)
    return present * (1 - masked * (0.5 - field).clamp(0, 1))


def burst_loss(merger: Merger, demosaicer: Network, batch: Batch) -> Tensor:
    """The loss of two passes of the merger, from the demosaicer's picture of the reference."""
    light, bursts = batch.light, (len(batch.light), _FRAMES)
    is_other = (torch.arange(_FRAMES, device=light.device) > 0)[:, None, None, None]
    with torch.no_grad(), torch.autocast(light.device.type, enabled=False):
        sites, motion = _frames(batch, is_other)
        use = _use(light, is_other)
    with torch.no_grad():
        estimate = demosaicer(Sites(*(plane[::_FRAMES] for plane in sites)))
    total = light.new_zeros(())
    for merged_before, weight in ((False, 0.65), (True, 0.35)):
        estimate = estimate.detach()
        with torch.autocast(light.device.type, enabled=False):
            terms = frame_evidence(_repeated(estimate), sites, motion).unflatten(0, bursts)
        matrix, pull = (use * terms).sum(1).split([6, 3], 1)
        estimate = merger(estimate, Evidence(matrix, pull, use[:, 1:].sum(1)), merged_before)
        total = total + weight * batch_loss(estimate, batch)
    return total
