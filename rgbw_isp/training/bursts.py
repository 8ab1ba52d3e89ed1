"""Training bursts: each crop seen several times, a fraction of a pixel apart."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.native.evidence import BLOCK
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.merger import Merger
from rgbw_isp.ops.evidence import Evidence, frame_evidence, warp
from rgbw_isp.ops.sites import Sites
from rgbw_isp.training.cameras import Camera
from rgbw_isp.training.samples import Batch, batch_loss, record

_FRAMES = 8  # the first is the reference
_STILL_SHARE, _UNEVEN_SHARE, _BRACKET_SHARE, _MASKED_SHARE = 0.12, 0.2, 0.25, 0.3
_NEVER = 1e6  # a ceiling that no sample reaches


class _Bracket(NamedTuple):
    """In a burst that is no bracket, every exposure is 1 and no ceiling is reached."""

    is_one: Tensor
    exposure: Tensor  # over the reference's. Frames 1 and 2 lie on either side of it.
    ceiling: Tensor  # the light at which each frame clips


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


def _draw_bracket(light: Tensor, order: Tensor) -> _Bracket:
    is_one = _each_burst(light) < _BRACKET_SHARE
    side = torch.where((_each_burst(light) < 0.6) == (order % 2 == 1), 1, -1)
    exposure = torch.exp2(is_one * (order > 0) * side * (1 + 2 * _each_frame(light)))
    white = light.mean((1, 2, 3)).view_as(is_one) * torch.exp2(6 * _each_burst(light))
    # The darkest of the first three frames holds the whole scene.
    clips = is_one & (exposure > exposure[:, :3].amin(1, keepdim=True))
    return _Bracket(is_one, exposure, torch.where(clips, white / exposure, _NEVER))


def _frames(batch: Batch, is_other: Tensor, bracket: _Bracket) -> tuple[Sites, Tensor]:
    """The sites of all frames of all bursts, and their motion as alignment would find it."""
    light = batch.light
    moves = is_other * (_each_burst(light) > _STILL_SHARE)
    motion = (moves * (_each_frame(light, 2) - 0.5)).flatten(0, 1)
    steps = (moves * _each_frame(light, 2) * 24).long().flatten(0, 1)
    # A frame that stands for several has less noise, and one at another gain may have more.
    uneven = is_other * (_each_burst(light) < _UNEVEN_SHARE) * ~bracket.is_one
    quieter = torch.exp2(uneven * (4 * _each_burst(light) + 3 * _each_frame(light) - 3))
    cameras = Camera(*map(_repeated, batch.cameras))
    filters = cameras.filters.clone()
    filters[:, 3] /= (quieter * bracket.exposure**2).view(-1, 1)
    filters[:, 4] /= (quieter * bracket.exposure).view(-1, 1)
    cameras = cameras._replace(indices=_moved_layouts(cameras.indices, steps), filters=filters)

    sharp, soft = (warp(_repeated(light), -motion, mode) for mode in ("bicubic", "bilinear"))
    seen = sharp.lerp(soft, _repeated(_each_burst(light)[:, 0] ** 3)).clamp(min=0)
    error = is_other * 0.25 * _each_burst(light) ** 3 * torch.randn_like(_each_frame(light, 2))
    return record(seen, cameras), motion + error.flatten(0, 1)


def _use(light: Tensor, order: Tensor, bracket: _Bracket) -> Tensor:
    """How much each frame is used at each pixel. Bursts are short, or lose patches to motion."""
    length = _each_burst(light)
    present = order < torch.where(
        bracket.is_one, 2.5 + 3 * length**4, 1.5 + 1.05 * _FRAMES * length
    )
    field = torch.randn(len(light), _FRAMES, 5, 5, device=light.device)
    field = field + 2 * torch.randn_like(field[:, :1])
    field = functional.interpolate(field, light.shape[2:], mode="bilinear")[:, :, None]
    masked = (order > 0) * (_each_burst(light) < _MASKED_SHARE)
    return present * (1 - masked * (0.5 - field).clamp(0, 1))


def _first_estimate(demosaicer: Network, sites: Sites, motion: Tensor, bracket: _Bracket) -> Tensor:
    """The reference's picture. In a bracket, frame 1's replaces the tones that it recorded best."""
    own, other = (demosaicer(Sites(*(plane[n::_FRAMES] for plane in sites))) for n in (0, 1))
    with torch.autocast(own.device.type, enabled=False):
        other = warp(other, motion[1::_FRAMES], "bicubic")
    brightest = functional.max_pool2d(own.amax(1, keepdim=True), 5, 1, 2)
    is_clipped = brightest > 0.86 * bracket.ceiling[:, :2].amin(1)
    is_better = bracket.is_one[:, 0] & (is_clipped != (bracket.exposure[:, 1] > 1))
    return torch.where(is_better, other, own)


def _without_clipped(sites: Sites, bracket: _Bracket) -> tuple[Sites, Tensor]:
    """With how far each frame has any sites left around each pixel."""
    is_clipped = sites.raw > bracket.ceiling.flatten(0, 1)
    coverage = (2 - 2 * functional.avg_pool2d(is_clipped.float(), BLOCK)).clamp(max=1)
    coverage = functional.interpolate(coverage, sites.raw.shape[2:], mode="bilinear")
    sites = sites._replace(bound=torch.where(is_clipped, 1, sites.bound))
    return sites, coverage.unflatten(0, (-1, _FRAMES))


def burst_loss(merger: Merger, demosaicer: Network, batch: Batch) -> Tensor:
    """The loss of two passes of the merger, from the demosaicer's picture of the reference."""
    light, bursts = batch.light, (len(batch.light), _FRAMES)
    order = torch.arange(_FRAMES, device=light.device)[:, None, None, None]
    with torch.no_grad():
        with torch.autocast(light.device.type, enabled=False):
            bracket = _draw_bracket(light, order)
            sites, motion = _frames(batch, order > 0, bracket)
            use = _use(light, order, bracket)
        estimate = _first_estimate(demosaicer, sites, motion, bracket)
        sites, coverage = _without_clipped(sites, bracket)
    others = ((use * coverage).sum(1) - 1).clamp(min=0)
    total = light.new_zeros(())
    for merged_before, weight in ((bracket.is_one[:, 0], 0.65), (True, 0.35)):
        estimate = estimate.detach()
        with torch.autocast(light.device.type, enabled=False):
            terms = frame_evidence(_repeated(estimate), sites, motion).unflatten(0, bursts)
        matrix, pull = (use * terms).sum(1).split([6, 3], 1)
        estimate = merger(estimate, Evidence(matrix, pull, others), merged_before)
        total = total + weight * batch_loss(estimate, batch)
    return total
