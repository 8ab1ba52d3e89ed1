"""What the fit learns from: crops of one frame that can be scored without knowing the truth.

Fitting the mosaic alone makes a network copy the noise, so there are two kinds of crop.

- Recorrupted crops, after Pang and others, "Recorrupted-to-Recorrupted: Unsupervised Deep Learning
  for Image Denoising". The network sees `raw + a n` and is scored by the mosaic loss against
  `raw - n / a`, for fresh noise `n`. The two errors are uncorrelated, so noise cannot be learnt.
- Simulated crops. Pieces of the first estimate are shrunk, which makes them sharper and cleaner
  than the estimate is, and are then mosaicked and noised by this sensor, so their truth is known.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.ops import mosaic_loss
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.sites import Sites, turn, window
from rgbw_isp.reconstruct.learned.patches import Patch

CROP = 64
_RECORRUPTION = 0.6
_SHRINK = 0.55, 0.8


class _Patch:
    """A `Patch` as tensors."""

    def __init__(self, raw: RawImage, patch: Patch, device: torch.device) -> None:
        self.sites = Sites.of(raw, patch.box, device)
        self.indices = window(raw.indices, patch.box, device)[None, None]
        self.estimate = torch.from_numpy(patch.estimate).to(device)[None]


def _crop(planes: list[Tensor], side: int, rng: np.random.Generator) -> list[Tensor]:
    top, left = (rng.integers(size - side + 1) for size in planes[0].shape[2:])
    symmetry = int(rng.integers(1, 9))
    return [turn(plane[..., top : top + side, left : left + side], symmetry) for plane in planes]


def _cuts_off(sites: Sites) -> Tensor:
    """Whether each crop has samples that the sensor cut off at black."""
    return (sites.bound < 0).any((1, 2, 3), keepdim=True)


def _simulated(patch: _Patch, rng: np.random.Generator) -> tuple[Sites, Tensor]:
    side = min(round(CROP / rng.uniform(*_SHRINK)), *patch.estimate.shape[2:])
    (piece,) = _crop([patch.estimate], side, rng)
    truth = functional.interpolate(piece, CROP, mode="bicubic")
    sites = Sites(*_crop(list(patch.sites), CROP, rng))
    signal = sites.sense(truth)
    # The bounds belong to another place's light. A saturated site is simply measured here.
    raw = signal + sites.noise(signal, rng)
    cut = _cuts_off(sites) & (raw < 0)
    return sites._replace(raw=raw * ~cut, bound=-cut.float()), truth


def _recorrupted(patch: _Patch, rng: np.random.Generator) -> tuple[Sites, Tensor, Tensor, Tensor]:
    """The network's input, its target mosaic, their CFA indices, and the first estimate."""
    indices, estimate, *planes = _crop([patch.indices, patch.estimate, *patch.sites], CROP, rng)
    sites = Sites(*planes)
    noise = sites.noise(sites.sense(estimate), rng) * (sites.bound == 0)
    more = 1 + _RECORRUPTION**2
    noisier = sites._replace(
        raw=sites.raw + _RECORRUPTION * noise,
        read_variance=sites.read_variance * more,
        shot=sites.shot * more,
    )
    return noisier, sites.raw - noise / _RECORRUPTION, indices[:, 0], estimate


def _trust(sites: Sites, signal: Tensor) -> Tensor:
    """How far each sample is worth learning. A bound is not, and neither is W's mismatch."""
    variance = sites.variance(signal) + 1e-20
    exact = sites.response.any(1, keepdim=True) & (sites.bound == 0)
    # Where noise is cut off at black, the samples that are left are too bright.
    exact &= ~_cuts_off(sites) | (signal > 3 * variance.sqrt())
    return exact * variance / (variance + (sites.doubt * signal) ** 2)


class FitBatch(NamedTuple):
    """Recorrupted crops followed by simulated ones, with what their results are scored against."""

    sites: Sites
    cfa: CFA
    target: Tensor
    target_weights: Tensor
    truth: Tensor
    truth_weights: Tensor

    def errors(self, network: Network) -> tuple[Tensor, Tensor]:
        """The mean squared error of the simulated colours, and that against the mosaic."""
        seen, simulated = network(self.sites).split([len(self.target), len(self.truth)])
        mismatch = mosaic_loss(
            seen, self.target, self.cfa, site_weights=self.target_weights, reduction="mean"
        )
        return ((simulated - self.truth).square() * self.truth_weights).mean(), mismatch


class CropSampler:
    """Draws batches from one frame."""

    def __init__(self, raw: RawImage, patches: list[Patch], device: torch.device) -> None:
        self.patches = [_Patch(raw, patch, device) for patch in patches]
        responses = torch.tensor(raw.responses, device=device)
        self.responses = functional.normalize(responses, 1)
        self.level = float(np.mean([p.estimate.abs().mean().item() for p in self.patches])) + 1e-9
        self.linear = raw.noise_table[:, 1].any()

    def _visibility(self, signal: Tensor) -> Tensor:
        """Shot noise means linear light, where a tone curve will magnify the shadows' errors."""
        if self.linear:
            return 1 / (self.level * (signal.clamp(min=0) + 0.2 * self.level))
        return torch.full_like(signal, self.level**-2)

    def _some_patches(self, count: int, rng: np.random.Generator) -> list[_Patch]:
        return [self.patches[n] for n in rng.integers(len(self.patches), size=count)]

    def draw(self, mosaic_crops: int, simulated_crops: int, rng: np.random.Generator) -> FitBatch:
        corrupted = (_recorrupted(patch, rng) for patch in self._some_patches(mosaic_crops, rng))
        noisier, *columns = zip(*corrupted, strict=True)
        target, indices, estimate = map(torch.cat, columns)
        pairs = (_simulated(patch, rng) for patch in self._some_patches(simulated_crops, rng))
        simulated, truths = zip(*pairs, strict=True)
        seen, truth = Sites.join(list(noisier)), torch.cat(truths)
        return FitBatch(
            Sites.join([seen, *simulated]),
            CFA.unchecked(indices, self.responses),
            target,
            self._visibility(seen.sense(estimate)) * _trust(seen, seen.sense(estimate)),
            truth,
            self._visibility(truth),
        )
