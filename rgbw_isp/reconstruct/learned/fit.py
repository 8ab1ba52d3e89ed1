"""The per-frame fit: a deep image prior that starts from trained weights.

Each step trains on new crops of the frame, in parts that run side by side. The result is the mean
of the latest weights, if it does better than the start on crops that were held out.
"""

import copy
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.base.devices import lone_workers
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.muon import Muon
from rgbw_isp.nn.weights import load_network
from rgbw_isp.reconstruct.learned.fit_data import CropSampler
from rgbw_isp.reconstruct.learned.patches import Patch
from rgbw_isp.reconstruct.learned.settings import DipSettings

_STEPS = 20
_RATE, _WARM_UP_STEPS = 2.8e-3, 4
_DOUBTFUL_STEPS = 16
_PARTS = 2
_MOSAIC_CROPS, _SIMULATED_CROPS = 1, 2  # in each part
_MOSAIC_WEIGHT = 0.3  # its target is noisy, and more of it does harm
_HELD_OUT_CROPS = 3  # of each kind, in each part


class _Fit:
    """Its methods run on `lone_workers`."""

    def __init__(self, weights: Any, raw: RawImage, patches: list[Patch], device: str) -> None:
        self.start = load_network(weights).to(device)
        self.latest, self.mean = copy.deepcopy(self.start), copy.deepcopy(self.start)
        # These hold three quarters of the weights, and fitting them too gains nothing.
        for layer in (self.latest.coarse, *(block.first for block in self.latest.blocks)):
            layer.requires_grad_(False)
        self.optimiser = Muon(self.latest)
        self.crops = CropSampler(raw, patches, torch.device(device))

    def gradients(self, rng: np.random.Generator) -> Sequence[Tensor]:
        error, mismatch = self.crops.draw(_MOSAIC_CROPS, _SIMULATED_CROPS, rng).errors(self.latest)
        loss = 20 / _PARTS * (error + _MOSAIC_WEIGHT * mismatch)
        return torch.autograd.grad(loss, self.optimiser.parameters)

    @torch.no_grad()
    def step(self, parts: list[Sequence[Tensor]]) -> None:
        step = self.optimiser.steps + 1
        gradients = [sum(others, first) for first, *others in zip(*parts, strict=True)]
        self.optimiser.step(gradients, _RATE * min(step / _WARM_UP_STEPS, 1))
        # A mean over about the last quarter of the steps.
        for mean, latest in zip(self.mean.parameters(), self.latest.parameters(), strict=True):
            mean.lerp_(latest, min(4 / step, 1))

    @torch.no_grad()
    def hold_back(self, share: float) -> None:
        """A short fit has moved the weights by chance as much as by need."""
        for mean, start in zip(self.mean.parameters(), self.start.parameters(), strict=True):
            mean.lerp_(start, share)

    @torch.no_grad()
    def gain(self, rng: np.random.Generator) -> float:
        held_out = self.crops.draw(_HELD_OUT_CROPS, _HELD_OUT_CROPS, rng)
        return float(sum(held_out.errors(self.start)) - sum(held_out.errors(self.mean)))

    def run(self, workers: Executor, settings: DipSettings, progress: Progress) -> Network:
        steps = max(round(_STEPS * settings.effort), 1)
        generators = np.random.default_rng(settings.seed % 2**64).spawn(_PARTS)
        for step in range(steps):
            progress("fitting", step, steps)
            workers.submit(self.step, list(workers.map(self.gradients, generators))).result()
        progress("fitting", steps, steps)
        self.hold_back(_DOUBTFUL_STEPS / (_DOUBTFUL_STEPS + steps))
        return self.mean if sum(workers.map(self.gain, generators)) > 0 else self.start


def fit(
    weights: Any, raw: RawImage, patches: list[Patch], settings: DipSettings, progress: Progress
) -> Network:
    """A copy of the network in `weights`, a file or a module, that is fitted to the patches."""
    with lone_workers(min(_PARTS, torch.get_num_threads())) as workers:
        fitting = workers.submit(_Fit, weights, raw, patches, choose_device(settings.device))
        return fitting.result().run(workers, settings, progress)
