"""Training pairs: a crop of a scene, seen by a made-up sensor."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.model.layouts import (
    FILTER_LETTERS,
    PAPER_WHITE_RESPONSE,
    WHITE,
    parse_layout,
    response_table,
)
from rgbw_isp.model.noise import Noise
from rgbw_isp.ops import mosaic
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.noise import with_noise
from rgbw_isp.ops.sites import Sites, turn
from rgbw_isp.training.textures import log_uniform

CROP = 64
_FILTERS = len(FILTER_LETTERS)
_LINEAR_SHARE = 0.3

# Yamagami's tile is left out on purpose: it measures how well an unseen tile does.
_PATTERN_SHARES = {
    "random": 30, "stratified": 3, "random:1:2:1:4": 1, "random:1:1:1": 1, "rggb": 28, "kodak": 6,
    "sony": 5, "mipi": 3, "quad": 5, "xtrans": 3, "gindele": 1, "honda": 1, "rccb": 2, "cmy": 2,
    "invented": 6,
}  # fmt: skip


class Batch(NamedTuple):
    sites: Sites
    truth: Tensor
    to_display: Tensor  # (N, 3, 3): sensor colour to display colour
    toe: Tensor  # (N, 1, 1, 1): where a linear scene's tone curve bends; 0 if already encoded


def draw_layout(rng: np.random.Generator) -> Tensor:
    shares = np.array(list(_PATTERN_SHARES.values()))
    name = rng.choice(list(_PATTERN_SHARES), p=shares / shares.sum())
    if name == "invented":
        letters = rng.choice(["RGB", "RGBG", "RGBW", "RGBWWW", "RGBWWW", "CMYG", "CMYW", "RYYB"])
        shape = rng.choice([2, 3, 4, 6], 2).clip([2, 3])
        tile = rng.permutation(np.resize(list(letters), shape.prod())).reshape(shape)
        name = "/".join(map("".join, tile))
    indices = parse_layout(name, int(rng.integers(2**62))).indices(CROP + 12, CROP + 12)
    top, left = rng.integers(12, size=2)
    return turn(
        torch.from_numpy(indices[top : top + CROP, left : left + CROP]), int(rng.integers(8))
    )


def draw_white_response(rng: np.random.Generator, linear: bool) -> np.ndarray:
    white = np.array(PAPER_WHITE_RESPONSE)
    if linear or rng.random() < 0.25:
        white = (white + rng.random()) * rng.uniform(0.75, 1.25, 3)
        white *= rng.uniform(1, 3) / white.sum()
    return white


def _noise(rng: np.random.Generator, linear: bool, exposure: float) -> Noise:
    kind = rng.random()
    if kind < (0.05 if linear else 0.17):
        return Noise()
    if linear:
        electron = exposure / log_uniform(rng, 25, 30000)
        return Noise(electron * log_uniform(rng, 0.7, 6), electron)
    if kind < 0.7:
        return Noise.paper(float(np.exp(rng.normal(0, 0.35))))
    level = log_uniform(rng, 0.002, 0.16)
    if kind < 0.85:
        return Noise.paper(level / 0.033)
    return Noise(level * np.exp(rng.normal(0, 0.3 * rng.random(), _FILTERS)))


def _sample(rng: np.random.Generator, scenes: Tensor) -> Batch:
    top, left = rng.integers(scenes.shape[-1] - CROP + 1, size=2)
    crop = scenes[rng.integers(len(scenes)), :, top : top + CROP, left : left + CROP].float()
    truth = turn(crop.flip(0) if rng.random() < 0.5 else crop, int(rng.integers(8)))[None]
    linear, exposure, to_sensor = rng.random() < _LINEAR_SHARE, 1.0, np.eye(3)
    if linear:
        # A sensor's filters overlap, and it is not white balanced.
        overlap = rng.uniform(0, 0.5) * rng.dirichlet([3, 6, 3], 3)
        gains = np.array([rng.uniform(0.35, 1.1), 1, rng.uniform(0.35, 1.1)])
        exposure = log_uniform(rng, 0.3, 3)
        to_sensor = exposure * gains[:, None] * (overlap + np.diag(1 - overlap.sum(1)))
        light = truth ** rng.uniform(1.8, 3)
        truth = torch.einsum("ij,njhw->nihw", torch.from_numpy(to_sensor).float(), light).clamp(
            max=1
        )
    else:
        truth = truth * rng.uniform(0.75, 1.1)

    table = torch.from_numpy(response_table(_FILTERS, draw_white_response(rng, linear).tolist()))
    cfa = CFA.unchecked(draw_layout(rng), table)
    noise = torch.from_numpy(_noise(rng, linear, exposure).table(_FILTERS))
    raw = with_noise(mosaic(truth, cfa), cfa.indices, noise, rng)

    missing = None
    if linear and (cfa.indices == 1).any():
        missing = (raw >= 1) & (cfa.indices == WHITE)
    elif rng.random() < 0.04:
        missing = torch.from_numpy(rng.random(raw.shape) < log_uniform(rng, 0.002, 0.1))
    to_display = torch.from_numpy(np.linalg.inv(to_sensor)).float()[None]
    toe = torch.full((1, 1, 1, 1), 0.02 + 4 * noise[1, 1].item() / exposure if linear else 0.0)
    return Batch(Sites.describe(raw, cfa, noise, missing), truth, to_display, toe)


def draw_batch(rng: np.random.Generator, scenes: Tensor, size: int) -> Batch:
    sites, *rest = zip(*(_sample(rng, scenes) for _ in range(size)), strict=True)
    return Batch(Sites.join(list(sites)), *map(torch.cat, rest))


def batch_loss(estimate: Tensor, batch: Batch) -> Tensor:
    """The mean log MSE of the crops as they would be displayed.

    The log makes easy and hard crops count alike. Linear crops are judged after a tone curve,
    which is what keeps dark outlines away from bright edges.
    """

    def displayed(image: Tensor) -> Tensor:
        color = (batch.to_display @ image.flatten(2)).view_as(image)
        return (
            color
            * (color.abs() * (batch.toe > 0) + torch.where(batch.toe > 0, batch.toe, 1)).rsqrt()
        )

    errors = (displayed(estimate) - displayed(batch.truth)).square().mean((1, 2, 3))
    return (errors + 3e-5).log().mean()
