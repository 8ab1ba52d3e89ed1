"""The per-frame fit: a deep image prior that starts from trained weights.

Fitting the mosaic alone teaches a network to copy noise, so each step has two terms.

- The mosaic loss on recorrupted crops: the network sees `raw + a n` and is scored against
  `raw - n / a`, for fresh noise `n`. The two errors are uncorrelated, so noise cannot be learnt.
- Rehearsal: pieces of the first estimate are shrunk, which makes them sharper and cleaner than
  the estimate is, then mosaicked and noised again by this sensor, as pairs with a known answer.

The same two errors, on a fixed set of further crops, say when to stop and which weights to keep.
"""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.cfa import CFA
from rgbw_isp.demosaicing.capture import Capture
from rgbw_isp.demosaicing.inference import Box, predict, round_up, sites_in, window
from rgbw_isp.demosaicing.muon import Muon
from rgbw_isp.demosaicing.network import Network
from rgbw_isp.demosaicing.sites import Sites, turn
from rgbw_isp.ops import mosaic_loss
from rgbw_isp.progress import Progress

CROP = 64
_RATE = 1.2e-3
_MOST_STEPS = 200
_STEPS_PER_EXAM, _EXAM_CROPS = 40, 16
# It stops after this many exams in a row that gain less than this share of the squared error.
_PATIENCE, _LEAST_GAIN = 2, 0.005
_RECORRUPTION = 0.6
_MOSAIC_WEIGHT = 0.15  # its target is noisy, and more of it does harm
_MOSAIC_CROPS, _REHEARSAL_CROPS = 1, 3
_SHRINK = 0.7, 0.95
# Of a larger frame, the fit looks at this many patches, so its cost does not grow.
_PATCH, _PATCHES = 160, 20
SMALLEST_SIDE = 100


class _Patch:
    """A part of the frame, with the first estimate of its colours."""

    def __init__(self, network: Network, capture: Capture, box: Box, device: torch.device) -> None:
        self.sites = sites_in(capture, box, device)
        self.indices = window(capture.indices, *box).to(device)[None, None]
        self.estimate = predict(network, self.sites, (0, 3))


def _patch_boxes(shape: tuple[int, ...], rng: np.random.Generator) -> list[Box]:
    height, width = shape
    if height * width <= _PATCHES * _PATCH**2:
        return [(0, 0, round_up(height), round_up(width))]
    rows, columns = (min(_PATCH, round_up(side)) for side in (height, width))
    # A golden-ratio lattice covers the frame more evenly than random places do.
    places = (np.arange(_PATCHES)[:, None] * [1 / _PATCHES, 0.618034] + rng.random(2)) % 1
    corners = (places * [max(height - rows, 0), max(width - columns, 0)]).astype(int).tolist()
    return [(top, left, rows, columns) for top, left in corners]


def _crop(planes: list[Tensor], side: int, rng: np.random.Generator) -> list[Tensor]:
    top, left = (rng.integers(size - side + 1) for size in planes[0].shape[2:])
    symmetry = int(rng.integers(8))
    return [turn(plane[..., top : top + side, left : left + side], symmetry) for plane in planes]


def _noise(sites: Sites, rgb: Tensor, rng: np.random.Generator) -> Tensor:
    draws = torch.from_numpy(rng.standard_normal(sites.raw.shape, dtype=np.float32))
    return sites.variance(sites.sense(rgb)).sqrt() * draws.to(rgb.device)


def _rehearsal(patch: _Patch, rng: np.random.Generator) -> tuple[Sites, Tensor]:
    (piece,) = _crop([patch.estimate], round(CROP / rng.uniform(*_SHRINK)), rng)
    truth = functional.interpolate(piece, CROP, mode="bicubic")
    sites = Sites(*_crop(list(patch.sites), CROP, rng))
    return sites._replace(raw=sites.sense(truth) + _noise(sites, truth, rng)), truth


def _recorrupted(patch: _Patch, rng: np.random.Generator) -> tuple[Sites, Tensor, Tensor, Tensor]:
    """The network's input, its target mosaic, their CFA indices, and the first estimate."""
    indices, estimate, *planes = _crop([patch.indices, patch.estimate, *patch.sites], CROP, rng)
    sites = Sites(*planes)
    noise, more = _noise(sites, estimate, rng), 1 + _RECORRUPTION**2
    noisier = Sites(
        sites.raw + _RECORRUPTION * noise,
        sites.response,
        sites.read_variance * more,
        sites.shot * more,
    )
    return noisier, sites.raw - noise / _RECORRUPTION, indices[:, 0], estimate


class _Exercise(NamedTuple):
    """Recorrupted crops followed by rehearsed ones, with what their answers are scored against."""

    sites: Sites
    cfa: CFA
    target: Tensor
    target_weights: Tensor
    truth: Tensor
    truth_weights: Tensor

    def errors(self, network: Network) -> tuple[Tensor, Tensor]:
        """The mean squared error of the rehearsed colours, and that against the mosaic."""
        seen, rehearsed = network(self.sites).split([len(self.target), len(self.truth)])
        mismatch = mosaic_loss(
            seen, self.target, self.cfa, site_weights=self.target_weights, reduction="mean"
        )
        return ((rehearsed - self.truth).square() * self.truth_weights).mean(), mismatch


class _Teacher:
    """Draws exercises from one frame."""

    def __init__(self, network: Network, capture: Capture, seed: int, device: torch.device) -> None:
        self.rng = np.random.default_rng(seed % 2**64)
        boxes = _patch_boxes(capture.raw.shape, self.rng)
        self.patches = [_Patch(network, capture, box, device) for box in boxes]
        responses = torch.tensor(capture.responses, dtype=torch.float32, device=device)
        self.responses = functional.normalize(responses, 1)
        self.level = float(np.mean([p.estimate.abs().mean().item() for p in self.patches])) + 1e-9
        self.linear = capture.noise[:, 1].any()

    def _visibility(self, signal: Tensor) -> Tensor:
        """Shot noise means linear light, where a tone curve will magnify the shadows' errors."""
        if self.linear:
            return 1 / (self.level * (signal.clamp(min=0) + 0.2 * self.level))
        return torch.full_like(signal, self.level**-2)

    def _some_patches(self, count: int) -> list[_Patch]:
        return [self.patches[n] for n in self.rng.integers(len(self.patches), size=count)]

    def draw(self, mosaic_crops: int, rehearsal_crops: int) -> _Exercise:
        corrupted = (_recorrupted(patch, self.rng) for patch in self._some_patches(mosaic_crops))
        noisier, *columns = zip(*corrupted, strict=True)
        target, indices, estimate = map(torch.cat, columns)
        pairs = (_rehearsal(patch, self.rng) for patch in self._some_patches(rehearsal_crops))
        rehearsed, truths = zip(*pairs, strict=True)
        seen, truth = Sites.join(list(noisier)), torch.cat(truths)
        return _Exercise(
            Sites.join([seen, *rehearsed]),
            CFA.unchecked(indices, self.responses),
            target,
            self._visibility(seen.sense(estimate)) * seen.response.any(1, keepdim=True),
            truth,
            self._visibility(truth),
        )


def fit(
    network: Network,
    capture: Capture,
    effort: float,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> None:
    """Adapt `network` in place. Both sides of the frame are at least SMALLEST_SIDE."""
    steps = max(round(_MOST_STEPS * effort), 1)
    progress("fitting", 0, steps)
    teacher = _Teacher(network, capture, seed, device)
    exam = teacher.draw(_EXAM_CROPS, _EXAM_CROPS)
    with torch.no_grad():
        first_error, first_mismatch = exam.errors(network)
    best = first_error + first_mismatch

    learner, average = copy.deepcopy(network), copy.deepcopy(network)
    optimiser, idle_exams = Muon(learner), 0
    for step in range(1, steps + 1):
        error, mismatch = teacher.draw(_MOSAIC_CROPS, _REHEARSAL_CROPS).errors(learner)
        optimiser.step(20 * (error + _MOSAIC_WEIGHT * mismatch), _RATE * min(step / 10, 1))
        with torch.no_grad():
            # A mean over about the last quarter of the steps, so that any step may be the last.
            torch._foreach_lerp_(list(average.parameters()), optimiser.parameters, min(4 / step, 1))
            if step % _STEPS_PER_EXAM == 0 or step == steps:
                score = torch.add(*exam.errors(average))
                gain = float((best - score) / (first_error + 1e-20))
                if gain > 0:
                    best = score
                    network.load_state_dict(average.state_dict())
                idle_exams = 0 if gain > _LEAST_GAIN / effort else idle_exams + 1
        if idle_exams == _PATIENCE:
            break
        progress("fitting", step, steps)
    progress("fitting", steps, steps)
