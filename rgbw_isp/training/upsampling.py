"""The recipes that make the upsampling weights, from generated scenes or photographs."""

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.base.folders import list_files
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.color.spaces import decode_srgb
from rgbw_isp.io.picture_reader import PICTURE_SUFFIXES, read_photo
from rgbw_isp.model.layouts import response_table
from rgbw_isp.model.noise import Noise
from rgbw_isp.nn.muon import Muon
from rgbw_isp.nn.upsamplers import StudyNetwork, Upsampler
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import load_network, save_network
from rgbw_isp.ops import mosaic
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.noise import with_noise
from rgbw_isp.ops.sites import Sites, turn
from rgbw_isp.simulation.physical import Sensor
from rgbw_isp.training import cameras
from rgbw_isp.training.scenes import generate_scenes
from rgbw_isp.training.textures import log_uniform
from rgbw_isp.training.upsampling_losses import LOSSES

# For each model: its steps, its loss, its batch, its input crop and its peak rate.
RECIPES = {"cnn": (4000, "mse", 8, 24, 0.02), "best": (3000, "delta-e", 8, 48, 0.004)}
_CROP = 64
_SCENE_SIDE = 2 * _CROP
_MOST_SCENES = 1200
_CHECKS, _PATIENCE, _CHECK_BATCHES = 20, 6, 8
_BAYER_TILES = ("grbg", "rggb", "bggr", "gbrg")


def _photograph_pieces(
    paths: list[Path], rng: np.random.Generator, most: int
) -> Iterator[np.ndarray]:
    for path in rng.permutation(np.array(paths))[:most]:
        photo = read_photo(path)
        if min(photo.shape[:2]) < _SCENE_SIDE:
            raise InputError(f"{path}: a training photograph needs sides of {_SCENE_SIDE} or more")
        for _ in range(max(min(most // len(paths), photo[..., 0].size // _SCENE_SIDE**2), 1)):
            top, left = rng.integers(np.array(photo.shape[:2]) - _SCENE_SIDE + 1)
            yield photo[top : top + _SCENE_SIDE, left : left + _SCENE_SIDE]


def _split(data: Path | None, count: int, seed: int) -> tuple[Iterator[np.ndarray], ...]:
    """Training and held-out scenes. A third of the photographs is held out, each one whole."""
    if data is None:
        scenes = (
            generate_scenes(count, _SCENE_SIDE, (seed, 2, 2)).float().permute(0, 2, 3, 1).numpy()
        )
        return iter(scenes[count // 3 :]), iter(scenes[: count // 3])
    rng, paths = np.random.default_rng(seed), list_files([data], PICTURE_SUFFIXES)
    if len(paths) < 3:
        raise InputError(f"{data} needs 3 photographs or more, so that a third can be held out")
    training = [path for number, path in enumerate(paths) if number % 3 != 2]
    return _photograph_pieces(training, rng, 4 * _MOST_SCENES), _photograph_pieces(
        paths[2::3], rng, _MOST_SCENES
    )


def _light_pairs(
    scenes: Iterator[np.ndarray], vary: bool, rng: np.random.Generator
) -> list[tuple[Tensor, Tensor]]:
    """What the pixels of the coarse and of the fine sensor collect. `vary` varies the lens."""
    pairs = []
    for scene in scenes:
        sensor = Sensor(f_number=log_uniform(rng, 2, 7) if vary and rng.random() < 0.4 else 4)
        linear = decode_srgb(scene)
        coarse, fine = (
            torch.from_numpy(s.light(linear)).permute(2, 0, 1)[None]
            for s in (sensor, sensor.finer())
        )
        pairs.append((coarse, fine))
    return pairs


def _draw(
    pairs: list[tuple[Tensor, Tensor]], side: int, any_sensor: bool, rng: np.random.Generator
) -> tuple[Sites, Tensor]:
    """A noisy capture, and the fine sensor's colours."""
    (top, left), symmetry = rng.integers(_CROP - side + 1, size=2), int(rng.integers(1, 9))
    exposure = rng.uniform(0.6, 1.1)
    coarse, fine = (
        exposure
        * turn(light[..., k * top : k * (top + side), k * left : k * (left + side)], symmetry)
        for k, light in enumerate(pairs[rng.integers(len(pairs))], 1)
    )
    cfa, noise = CFA.named("grbg", side, side), Sensor().noise
    if any_sensor and rng.random() < 0.6:
        table = response_table(
            cameras.FILTERS, cameras.draw_white_response(rng, rng.random() < 0.5).tolist()
        )
        cfa = CFA(
            cameras.draw_layout(rng, cameras.draw_layout_name(rng, color_only=True), side), table
        )
        shot = log_uniform(rng, 2e-5, 5e-3)
        noise = (
            Noise.paper(log_uniform(rng, 0.1, 1.5))
            if rng.random() < 0.2
            else Noise(shot * log_uniform(rng, 2, 10), shot)
        )
    variances = torch.from_numpy(noise.table(len(cfa.responses)))
    raw = with_noise(mosaic(coarse, cfa), cfa.indices, variances, rng)
    return Sites.describe(raw, cfa, variances), fine


def _new_network(model: str, marked: bool, start: Path | None, seed: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if model == "cnn":
            return StudyNetwork(marked)
        demosaicer = load_network(start or shipped("dip"))
        network = Upsampler(**demosaicer.config)
    network.demosaicer.load_state_dict(demosaicer.state_dict())
    return network


def train_upsampler(
    output: Path,
    model: str,
    steps: int | None = None,
    *,
    loss: str | None = None,
    data: Path | None = None,
    start: Path | None = None,
    marked: bool = True,
    seed: int = 0,
    device: torch.device | str = "cpu",
    progress: Progress = silent,
) -> list[float]:
    """Write the weights that did best on the held-out third, and return its loss at each check.

    `marked=False` trains `cnn` exactly as published: see `StudyNetwork`.
    """
    usual_steps, usual_loss, batch, side, rate = RECIPES[model]
    steps, loss = steps or usual_steps, check_choice("loss", LOSSES, loss or usual_loss)
    rng = np.random.default_rng(seed)
    is_best = model == "best"
    network = _new_network(model, marked, start, seed).to(device)
    training, held_out = (
        _light_pairs(scenes, is_best, rng)
        for scenes in _split(data, min(max(steps // 2, 6), _MOST_SCENES), seed)
    )
    sensitivity = torch.tensor(Sensor().matrix, device=device)
    # The four Bayer tiles together sample every colour that `best` gives.
    targets = [
        CFA.named(tile, 2 * side, 2 * side, device=device)
        for tile in _BAYER_TILES[: 4 if is_best else 1]
    ]

    def batch_loss(pairs: list[tuple[Tensor, Tensor]], rng: np.random.Generator) -> Tensor:
        captures, truths = zip(
            *(_draw(pairs, side, is_best, rng) for _ in range(batch)), strict=True
        )
        sites = Sites(*(plane.to(device) for plane in Sites.join(list(captures))))
        truth = torch.cat(truths).to(device)
        result = network(sites if is_best else sites.raw)
        terms = [
            LOSSES[loss](
                mosaic(result, cfa) if is_best else result, mosaic(truth, cfa), cfa, sensitivity
            )
            for cfa in targets
        ]
        return torch.stack(terms).mean()

    def rate_at(step: int) -> float:
        return rate * min(step / 50, 1, 1.5 * (1 - (step - 1) / steps))

    history, best = [], network
    for step in Muon(network).descend(lambda: batch_loss(training, rng).log(), rate_at, steps):
        progress("training", step, steps)
        if step % max(steps // _CHECKS, 10) and step < steps:
            continue
        with torch.no_grad():
            same = np.random.default_rng(seed)
            history.append(
                float(np.mean([batch_loss(held_out, same).item() for _ in range(_CHECK_BATCHES)]))
            )
        checks_since_best = len(history) - 1 - int(np.argmin(history))
        best = best if checks_since_best else copy.deepcopy(network)
        if checks_since_best >= _PATIENCE:
            break
    save_network(output, best, seed=seed, steps=steps, loss=loss)
    return history
