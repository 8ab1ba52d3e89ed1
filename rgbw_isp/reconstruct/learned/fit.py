"""The per-frame fit: a deep image prior that starts from trained weights.

Each step trains on a new batch of crops. One more batch is held out: it says when to stop, and
which weights to keep.
"""

import copy
from typing import Any

import torch

from rgbw_isp.base.devices import own_autograd
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.muon import Muon
from rgbw_isp.nn.weights import load_network
from rgbw_isp.reconstruct.learned.fit_data import SMALLEST_SIDE, CropSampler
from rgbw_isp.reconstruct.learned.settings import DipSettings

_MOST_STEPS = 200
_RATE = 1.2e-3
_MOSAIC_CROPS, _SIMULATED_CROPS = 1, 3
_MOSAIC_WEIGHT = 0.15  # its target is noisy, and more of it does harm
_STEPS_PER_CHECK, _HELD_OUT_CROPS = 40, 16
# It stops after this many checks in a row that gain less than this share of the squared error.
_PATIENCE, _LEAST_GAIN = 2, 0.005


def fit(weights: Any, raw: RawImage, settings: DipSettings, progress: Progress) -> Network:
    """A copy of the network in `weights`, fitted to the frame if that is large enough."""
    device = torch.device(choose_device(settings.device))
    with own_autograd(device):
        network = load_network(weights).to(device)
        if settings.effort and min(raw.shape) >= SMALLEST_SIDE:
            _adapt(network, raw, settings, progress)
    return network


def _adapt(network: Network, raw: RawImage, settings: DipSettings, progress: Progress) -> None:
    steps = max(round(_MOST_STEPS * settings.effort), 1)
    progress("fitting", 0, steps)
    crops = CropSampler(network, raw, settings.seed, network.head.weight.device)
    held_out = crops.draw(_HELD_OUT_CROPS, _HELD_OUT_CROPS)
    with torch.no_grad():
        first_error, first_mismatch = held_out.errors(network)
    best, idle_checks = first_error + first_mismatch, 0
    latest, average = copy.deepcopy(network), copy.deepcopy(network)

    def loss() -> torch.Tensor:
        error, mismatch = crops.draw(_MOSAIC_CROPS, _SIMULATED_CROPS).errors(latest)
        return 20 * (error + _MOSAIC_WEIGHT * mismatch)

    for step in Muon(latest).descend(loss, lambda step: _RATE * min(step / 10, 1), steps):
        with torch.no_grad():
            # A mean over about the last quarter of the steps, so that any step may be the last.
            for mean, parameter in zip(average.parameters(), latest.parameters(), strict=True):
                mean.lerp_(parameter, min(4 / step, 1))
            if step % _STEPS_PER_CHECK == 0 or step == steps:
                score = torch.add(*held_out.errors(average))
                gain = float((best - score) / (first_error + 1e-20))
                if gain > 0:
                    best = score
                    network.load_state_dict(average.state_dict())
                idle_checks = 0 if gain > _LEAST_GAIN / settings.effort else idle_checks + 1
        if idle_checks == _PATIENCE:
            break
        progress("fitting", step, steps)
    progress("fitting", steps, steps)
