"""`dip-paper`: the method of "Noise-Resistant Demosaicing with Deep Image Prior Network and Random
RGBW Color Filter Array". A random network is fitted to one mosaic, from a noise input."""

import datetime
import hashlib
import itertools
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs
import torch
from torch import Tensor

from rgbw_isp.atomic import make_folder
from rgbw_isp.cfa import CFA
from rgbw_isp.demosaicing.capture import Capture, Settings
from rgbw_isp.demosaicing.inference import spans
from rgbw_isp.demosaicing.paper_network import INPUT_CHANNELS, LEVELS, paper_network
from rgbw_isp.demosaicing.weights import read_tensors, write_tensors
from rgbw_isp.devices import choose_device, own_autograd
from rgbw_isp.frame import logger
from rgbw_isp.ops import mosaic_loss

_LEARNING_RATE = 1e-3
_JITTER = 0.1
_TILE_OVERLAP = 16
_CHECKPOINT_SECONDS = 60


class PaperFit:
    """The optimisation of one tile."""

    def __init__(self, capture: Capture, settings: Settings, device: torch.device) -> None:
        self.recipe = settings.paper
        self.seed = settings.seed % 2**32
        self.device = device
        self.step = 0
        self.size = capture.raw.shape
        self.raw = torch.tensor(capture.raw, device=device)[None, None]
        self.cfa = CFA(capture.indices, capture.responses).to(device)
        self.usable = (
            None if capture.missing is None else torch.tensor(~capture.missing, device=device)
        )
        height, width = (max(math.ceil(side / 2**LEVELS), 2) * 2**LEVELS for side in self.size)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            self.network = paper_network(self.recipe.width).to(device)
            self.constant = torch.rand(1, height, width, INPUT_CHANNELS).to(device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), _LEARNING_RATE, fused=True)

    def image(self, noise: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self.device.type == "cuda"):
            rgb = self.network(noise.permute(0, 3, 1, 2))
        return rgb[..., : self.size[0], : self.size[1]].float()

    def advance(self) -> Tensor:
        # Equation 16. Seeded by the step, so that a resumed run draws the same numbers.
        generator = torch.Generator(self.device).manual_seed(hash((self.seed, self.step)) % 2**32)
        noise = torch.empty_like(self.constant).normal_(0, _JITTER, generator=generator)
        rgb = self.image(noise.add_(self.constant))
        weights = self.recipe.weights(self.step, len(self.cfa.responses))
        self.optimiser.zero_grad()
        mosaic_loss(rgb, self.raw, self.cfa, weights, site_weights=self.usable).backward()
        self.optimiser.step()
        self.step += 1
        return rgb.detach()

    def save(self, path: Path) -> None:
        moments = self.optimiser.state_dict()["state"]
        tensors = {
            f"adam/{n}/{key}": value for n, state in moments.items() for key, value in state.items()
        }
        make_folder(path.parent)
        write_tensors(path, tensors | self.network.state_dict(), step=self.step)

    def load(self, path: Path) -> None:
        tensors, description = read_tensors(path)
        state, parameters = self.optimiser.state_dict(), list(self.network.parameters())
        for name in [name for name in tensors if name.startswith("adam/")]:
            (_, number, key), value = name.split("/"), tensors.pop(name)
            # Fused Adam needs each moment laid out as its parameter is.
            laid_out = (
                torch.empty_like(parameters[int(number)]).copy_(value) if value.ndim else value
            )
            state["state"].setdefault(int(number), {})[key] = laid_out
        self.optimiser.load_state_dict(state)
        self.network.load_state_dict(tensors)
        self.step = description["step"]


def _checkpoint_for(capture: Capture, settings: Settings) -> Path:
    """Named after everything that decides the result, so a run only ever resumes itself."""
    digest = hashlib.sha256(repr((settings.paper, settings.seed, capture.raw.shape)).encode())
    for array in (capture.raw, capture.indices, capture.responses, capture.missing):
        digest.update(b"" if array is None else array.tobytes())
    return (
        platformdirs.user_cache_path("rgbw-isp")
        / f"dip-paper-{digest.hexdigest()[:32]}.safetensors"
    )


def _fit_tile(
    fit: PaperFit, checkpoint: Path, keep: bool, report: Callable[[int], None]
) -> np.ndarray:
    if checkpoint.exists():
        fit.load(checkpoint)
    saved = time.monotonic()
    while fit.step < fit.recipe.steps:
        report(fit.step)
        rgb = fit.advance()
        if time.monotonic() > saved + _CHECKPOINT_SECONDS or (
            keep and fit.step == fit.recipe.steps
        ):
            fit.save(checkpoint)
            saved = time.monotonic()
        if fit.recipe.callback:
            fit.recipe.callback(fit.step, rgb[0].permute(1, 2, 0).cpu().numpy())
    with torch.no_grad():
        return fit.image(fit.constant)[0].cpu().numpy()


class _Reporter:
    """Passes progress on, and after the first few steps says how long a long run will take."""

    def __init__(self, settings: Settings, tiles: int) -> None:
        self.progress, self.total = settings.progress, tiles * settings.paper.steps
        self.times: list[float] = []
        self.earlier_steps = 0

    def __call__(self, step: int) -> None:
        done = self.earlier_steps + step
        self.progress("dip-paper", done, self.total)
        self.times.append(time.monotonic())
        if (
            len(self.times) == 3
            and (left := (self.times[2] - self.times[1]) * (self.total - done)) > 60
        ):
            logger.warning(
                "dip-paper will take about %s more; if interrupted, the same command resumes",
                datetime.timedelta(seconds=round(left, -1)),
                extra={"at_once": True},
            )


def demosaic_as_in_paper(capture: Capture, settings: Settings) -> np.ndarray:
    device, recipe = choose_device(settings.device), settings.paper
    tiles = list(
        itertools.product(*(spans(side, recipe.tile, _TILE_OVERLAP) for side in capture.raw.shape))
    )
    sums = np.zeros((3, *capture.raw.shape), np.float32)
    totals = np.zeros(capture.raw.shape, np.float32)
    reporter, checkpoints = _Reporter(settings, len(tiles)), []
    for (*_, top, bottom), (*_, left, right) in tiles:
        box = slice(top, bottom), slice(left, right)
        part = capture.crop(box)
        checkpoints.append(_checkpoint_for(part, settings))
        with own_autograd(device):
            rgb = _fit_tile(
                PaperFit(part, settings, device), checkpoints[-1], len(tiles) > 1, reporter
            )
        reporter.earlier_steps += recipe.steps
        # Separate fits differ slightly, so they fade into each other.
        ramps = (
            np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)).clip(max=2 * _TILE_OVERLAP)
            for side in rgb.shape[1:]
        )
        fade = np.outer(*ramps)
        sums[:, *box] += rgb * fade
        totals[box] += fade
    for checkpoint in checkpoints:
        checkpoint.unlink(missing_ok=True)
    settings.progress("dip-paper", reporter.total, reporter.total)
    return sums / totals
