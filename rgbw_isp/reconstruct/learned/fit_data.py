"""What the fit learns from: crops of one frame whose answers can be scored without the truth.

Fitting the mosaic alone teaches a network to copy noise, so there are two kinds.

- The mosaic loss on recorrupted crops: the network sees `raw + a n` and is scored against
  `raw - n / a`, for fresh noise `n`. The two errors are uncorrelated, so noise cannot be learnt.
- Rehearsal: pieces of the first estimate are shrunk, which makes them sharper and cleaner than
  the estimate is, then mosaicked and noised again by this sensor, as pairs with a known answer.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.ops import mosaic_loss
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.sites import Sites, turn
from rgbw_isp.reconstruct.learned.inference import predict, sites_in
from rgbw_isp.reconstruct.settings import Capture
from rgbw_isp.reconstruct.tiles import Box, round_up, window

CROP = 64
SMALLEST_SIDE = 100
_RECORRUPTION = 0.6
_SHRINK = 0.7, 0.95
# Of a larger frame, the fit looks at this many patches, so its cost does not grow.
_PATCH, _PATCHES = 160, 20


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


class Exercise(NamedTuple):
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


class Teacher:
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

    def draw(self, mosaic_crops: int, rehearsal_crops: int) -> Exercise:
        corrupted = (_recorrupted(patch, self.rng) for patch in self._some_patches(mosaic_crops))
        noisier, *columns = zip(*corrupted, strict=True)
        target, indices, estimate = map(torch.cat, columns)
        pairs = (_rehearsal(patch, self.rng) for patch in self._some_patches(rehearsal_crops))
        rehearsed, truths = zip(*pairs, strict=True)
        seen, truth = Sites.join(list(noisier)), torch.cat(truths)
        return Exercise(
            Sites.join([seen, *rehearsed]),
            CFA.unchecked(indices, self.responses),
            target,
            self._visibility(seen.sense(estimate)) * seen.response.any(1, keepdim=True),
            truth,
            self._visibility(truth),
        )
