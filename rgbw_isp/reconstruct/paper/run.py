"""`dip-paper`: the method of "Noise-Resistant Demosaicing with Deep Image Prior Network and Random
RGBW Color Filter Array". A random network is fitted to one mosaic, from a noise input."""

import dataclasses
import datetime
import hashlib
import itertools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs
import torch

from rgbw_isp.base.devices import own_autograd
from rgbw_isp.base.notes import logger
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.reconstruct.paper.fit import PaperFit
from rgbw_isp.reconstruct.paper.recipe import PaperRecipe
from rgbw_isp.reconstruct.tiles import spans

_TILE_OVERLAP = 16
_CHECKPOINT_SECONDS = 60
_REVISION = 2  # of the random draws: a checkpoint fits only the input that it was made with


def _checkpoint_for(raw: RawImage, recipe: PaperRecipe) -> Path:
    """Named after everything that decides the result, so a run only ever resumes itself."""
    decisive = _REVISION, dataclasses.replace(recipe, device="auto", grain=0), raw.shape
    digest = hashlib.sha256(repr(decisive).encode())
    for array in (raw.samples, raw.indices, raw.responses, raw.missing):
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

    def __init__(self, progress: Progress, total: int) -> None:
        self.progress, self.total = progress, total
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
            )


def dip_paper(raw: RawImage, recipe: PaperRecipe, progress: Progress) -> np.ndarray:
    device = torch.device(choose_device(recipe.device))
    tiles = list(
        itertools.product(*(spans(side, recipe.tile, _TILE_OVERLAP) for side in raw.shape))
    )
    sums = np.zeros((3, *raw.shape), np.float32)
    totals = np.zeros(raw.shape, np.float32)
    reporter, checkpoints = _Reporter(progress, len(tiles) * recipe.steps), []
    for (*_, top, bottom), (*_, left, right) in tiles:
        box = slice(top, bottom), slice(left, right)
        part = raw.cropped(Box(top, left, bottom - top, right - left))
        checkpoints.append(_checkpoint_for(part, recipe))
        with own_autograd(device):
            rgb = _fit_tile(
                PaperFit(part, recipe, device), checkpoints[-1], len(tiles) > 1, reporter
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
    progress("dip-paper", reporter.total, reporter.total)
    return sums / totals
