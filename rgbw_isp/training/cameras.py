"""Made-up cameras to train on: a layout, filters, colour, noise and flaws, all drawn at random."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.model.layouts import (
    PAPER_WHITE_RESPONSE,
    WHITE,
    parse_layout,
    response_table,
)
from rgbw_isp.model.noise import Noise
from rgbw_isp.training.textures import log_uniform

FILTERS = 7  # R, G, B, W, C, M and Y
_DEAD = FILTERS  # the index of one more filter, which senses nothing
_LINEAR_SHARE = 0.36
_OUT_OF_REACH = 1e4

# Yamagami's tile is left out on purpose: it measures how well an unseen tile does.
_LAYOUT_SHARES = {
    "random": 26, "stratified": 2, "random:1:2:1:4": 1, "random:1:1:1": 1, "rggb": 31, "kodak": 9,
    "sony": 4, "mipi": 3, "quad": 4, "xtrans": 3, "gindele": 1, "honda": 1, "rccb": 3, "cmy": 1,
    "invented": 7, "W/W": 1.5, "RW/WW": 1, "RGBG/GWGW/BGRG/GWGW": 1.5,
}  # fmt: skip
# What a scene is reduced to for the sensors that cannot tell three colours apart.
_SEEN_BY = {"W/W": [[0.3, 0.5, 0.2]] * 3, "RW/WW": [[1, 0, 0], [0, 0.6, 0.4], [0, 0.6, 0.4]]}


class Camera(NamedTuple):
    """One camera, or a batch of them with one more leading dimension.

    It sees the light `to_sensor @ (mix @ scene) ** gamma`, which the network is to give back.
    """

    indices: Tensor  # (H, W)
    filters: Tensor  # (9, K): the rows that `_filter_table` lists
    mix: Tensor  # (3, 3)
    gamma: Tensor  # (1, 1, 1): 1 if the mosaic stays display-encoded, as in the paper
    to_sensor: Tensor  # (3, 3)
    highest: Tensor  # (3, 1, 1): where each colour saturates
    to_display: Tensor  # (3, 3): the inverse of `to_sensor`
    toe: Tensor  # (1, 1, 1): where a linear scene's tone curve bends; 0 if already encoded
    usual_error: Tensor  # (): about the squared error that the noise leaves on the display
    noise_scale: Tensor  # (1, 1, 1): the true noise over the noise that the network is told
    mismatch: Tensor  # (9, 1, 1): how W's error depends on the surface and the place, and its size
    matching_width: Tensor  # (1, 1, 1): from 0 to 1, how smooth the gain is that corrects W
    banding: Tensor  # (2, 1, 1): of rows and of columns, in standard deviations of the read noise


def draw_layout(rng: np.random.Generator, name: str, side: int) -> np.ndarray:
    """(side, side) filter indices of a named or "invented" layout, at any phase and turn."""
    if name == "invented":
        letters = rng.choice(["RGB", "RGBG", "RGBW", "RGBWWW", "RGBWWW", "CMYG", "CMYW", "RYYB"])
        shape = rng.choice([2, 3, 4, 6, 8], 2).clip([2, 3])
        tile = rng.permutation(np.resize(list(letters), shape.prod())).reshape(shape)
        name = "/".join(map("".join, tile))
    indices = parse_layout(name, int(rng.integers(2**62))).indices(side + 12, side + 12)
    top, left = rng.integers(12, size=2)
    turned = np.rot90(indices[top : top + side, left : left + side], int(rng.integers(4)))
    return (turned.T if rng.random() < 0.5 else turned).copy()


def draw_layout_name(rng: np.random.Generator, color_only: bool = False) -> str:
    names = [name for name in _LAYOUT_SHARES if not (color_only and name in _SEEN_BY)]
    shares = np.array([_LAYOUT_SHARES[name] for name in names])
    return str(rng.choice(names, p=shares / shares.sum()))


def draw_white_response(rng: np.random.Generator, linear: bool) -> np.ndarray:
    white = np.array(PAPER_WHITE_RESPONSE)
    if linear or rng.random() < 0.2:
        white = (white + rng.random()) * rng.uniform(0.75, 1.25, 3)
        white *= rng.uniform(1, 3.2) / white.sum()
    return white


def _responses(rng: np.random.Generator, linear: bool, name: str) -> np.ndarray:
    responses = response_table(FILTERS, draw_white_response(rng, linear).tolist())
    if name == "invented" and rng.random() < 0.3:
        return 0.6 * responses + 0.4 * rng.dirichlet([1, 1, 1], FILTERS)
    crosstalk = rng.uniform(0, 0.15) if linear and rng.random() < 0.2 else 0
    return (1 - crosstalk) * responses + crosstalk * responses[: WHITE + 1].mean(0)


def _noise(rng: np.random.Generator, linear: bool, name: str, exposure: float) -> Noise:
    # Clean Bayer mosaics are common, and the hardest to get exactly right.
    if rng.random() < (0.06 if linear else 0.5 if name == "rggb" else 0.12):
        return Noise()
    if linear:
        electron = exposure / log_uniform(rng, 12, 30000)
        return Noise(electron * log_uniform(rng, 0.7, 8), electron)
    kind = rng.random()
    if kind < (0.3 if name == "rggb" else 0.62):
        return Noise.paper(float(np.exp(rng.normal(0, 0.3))))
    level = log_uniform(rng, 0.002, 0.16) if rng.random() < 0.7 else log_uniform(rng, 0.015, 0.07)
    if kind > 0.88:
        return Noise.paper(level / 0.033)
    return Noise(level * np.exp(rng.normal(0, 0.3 * rng.random() ** 2, FILTERS)))


def _kill_sites(rng: np.random.Generator, indices: np.ndarray) -> None:
    """Lone sites, pairs and whole lines, as defect detection leaves them."""
    dead = rng.random(indices.shape) < log_uniform(rng, 3e-4, 0.1 if rng.random() < 0.3 else 5e-3)
    if rng.random() < 0.4:
        dead |= np.roll(dead, rng.integers(1, 3), rng.integers(2))
    if rng.random() < 0.4:
        lines = dead if rng.random() < 0.5 else dead.T
        lines[rng.integers(len(dead), size=rng.integers(1, 4))] = True
    indices[dead] = _DEAD


def _filter_table(
    responses: np.ndarray,
    noise: Noise,
    limits: tuple[float, float],
    spare_white: bool,
    doubt: float,
) -> np.ndarray:
    """The rows: three of response, read variance, shot factor, the lowest and the highest sample,
    whether the network is told of saturation, and the doubt. They are scaled as in `Sites`.
    """
    scale, (read_variance, shot) = 1 / responses.sum(1), noise.table(FILTERS).T
    is_white = np.arange(FILTERS) == WHITE
    rows = [
        *responses.T * scale,
        read_variance * scale**2,
        shot * scale,
        *np.outer(limits, scale),
        is_white * spare_white,
        is_white * doubt,
    ]
    return np.column_stack([rows, [0, 0, 0, 0, 0, -1, 1, 0, 0]])


def _color(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A sensor's overlapping filters, and the part of its colour cast that is balanced away."""
    overlap = rng.uniform(0, 0.5) * rng.dirichlet([3, 6, 3], 3) * (rng.random() < 0.75)
    cast = np.array([rng.uniform(0.3, 1.1), 1, rng.uniform(0.3, 1.1)])
    balance = cast * np.exp(rng.normal(0, 0.15, 3)) if rng.random() < 0.65 else np.ones(3)
    return cast[:, None] * (overlap + np.diag(1 - overlap.sum(1))), balance


def draw_camera(rng: np.random.Generator, side: int) -> Camera:
    name, linear = draw_layout_name(rng), rng.random() < _LINEAR_SHARE
    indices = draw_layout(rng, name, side)
    if name == "RGBG/GWGW/BGRG/GWGW":  # RGB-IR, whose infrared sites see no colour
        indices[indices == WHITE] = _DEAD
    if rng.random() < (0.25 if linear else 0.04):
        _kill_sites(rng, indices)

    exposure = log_uniform(rng, 0.2, 2.5) if linear else rng.uniform(0.75, 1.1)
    to_sensor, balance = _color(rng) if linear and name not in _SEEN_BY else (np.eye(3), np.ones(3))
    to_sensor = exposure * to_sensor / balance[:, None]
    noise = _noise(rng, linear, name, exposure)
    noisy = any(noise.read)
    cuts_off = noisy and rng.random() < (0.3 if linear else 0.06)
    saturates = linear or cuts_off
    is_matched = linear and np.isin(range(WHITE + 1), indices).all() and rng.random() < 0.45
    white_error, matching_width = is_matched * log_uniform(rng, 0.015, 0.5), rng.random()
    doubt = white_error * (0.15 + 0.25 * matching_width)
    table = _filter_table(
        _responses(rng, linear, name) * balance,
        noise,
        (0 if cuts_off else -_OUT_OF_REACH, 1 if saturates else _OUT_OF_REACH),
        name not in _SEEN_BY,
        doubt,
    )
    electron = noise.shot[0] / exposure
    mismatch = [*rng.normal(0, log_uniform(rng, 2, 12), 3), rng.normal(0, 0.4)]
    mismatch += [*rng.normal(0, 0.02, 2), rng.uniform(0, 2 * np.pi), rng.random(), white_error]
    values = [
        table,
        _SEEN_BY.get(name, np.eye(3)[:: -1 if rng.random() < 0.25 else 1]),
        [[[rng.uniform(1.8, 2.8) if linear else 1]]],
        to_sensor,
        ((1 if saturates else _OUT_OF_REACH) / balance)[:, None, None],
        np.linalg.inv(to_sensor),
        [[[0.02 + 4 * electron if linear else 0]]],
        6e-5 + (0.05 * electron if linear else 0.15 * np.mean(np.square(noise.read))),
        [[[np.exp(rng.normal(0, 0.04))]]],
        np.reshape(mismatch, (-1, 1, 1)),
        [[[matching_width]]],
        rng.uniform(0, 0.35, (2, 1, 1)) * (linear and rng.random() < 0.3),
    ]
    tensors = (torch.from_numpy(np.array(value, np.float32)) for value in values)
    return Camera(torch.from_numpy(indices), *tensors)
