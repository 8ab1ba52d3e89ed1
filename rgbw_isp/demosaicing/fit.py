"""The per-frame fit: a deep image prior that starts from trained weights.

Fitting the mosaic alone teaches a network to copy noise, so each step has two terms.

- The mosaic loss on recorrupted crops: the network sees `raw + a n` and is scored against
  `raw - n / a`, for fresh noise `n`. The two errors are uncorrelated, so noise cannot be learnt.
- Rehearsal: pieces of the first estimate are shrunk, which makes them sharper and cleaner than
  the estimate is, then mosaicked and noised again by this sensor, as pairs with a known answer.
"""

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
_RATE = 2e-3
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


def fit(
    network: Network,
    capture: Capture,
    steps: int,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> None:
    """Adapt `network` in place. Both sides of the frame are at least SMALLEST_SIDE."""
    rng = np.random.default_rng(seed % 2**64)
    progress("fitting", 0, steps)
    patches = [
        _Patch(network, capture, box, device) for box in _patch_boxes(capture.raw.shape, rng)
    ]
    responses = functional.normalize(
        torch.tensor(capture.responses, dtype=torch.float32, device=device), 1
    )
    level = float(np.mean([patch.estimate.abs().mean().item() for patch in patches])) + 1e-9

    def visibility(signal: Tensor) -> Tensor:
        """Shot noise means linear light, where a tone curve will magnify the shadows' errors."""
        linear = capture.noise[:, 1].any()
        return (
            1 / (level * (signal.clamp(min=0) + 0.2 * level))
            if linear
            else torch.full_like(signal, level**-2)
        )

    optimiser = Muon(network)
    for step in range(steps):
        drawn = [
            patches[number]
            for number in rng.integers(len(patches), size=_MOSAIC_CROPS + _REHEARSAL_CROPS)
        ]
        noisier, *columns = zip(
            *(_recorrupted(patch, rng) for patch in drawn[:_MOSAIC_CROPS]), strict=True
        )
        target, indices, estimate = map(torch.cat, columns)
        rehearsed, truths = zip(
            *(_rehearsal(patch, rng) for patch in drawn[_MOSAIC_CROPS:]), strict=True
        )
        answers, truth = network(Sites.join([*noisier, *rehearsed])), torch.cat(truths)

        seen = Sites.join(list(noisier))
        weights = visibility(seen.sense(estimate)) * seen.response.any(1, keepdim=True)
        cfa = CFA.unchecked(indices, responses)
        mismatch = mosaic_loss(
            answers[:_MOSAIC_CROPS], target, cfa, site_weights=weights, reduction="mean"
        )
        error = ((answers[_MOSAIC_CROPS:] - truth).square() * visibility(truth)).mean()
        optimiser.step(
            20 * (error + _MOSAIC_WEIGHT * mismatch), _RATE * min((step + 1) / 10, 1 - step / steps)
        )
        progress("fitting", step + 1, steps)
