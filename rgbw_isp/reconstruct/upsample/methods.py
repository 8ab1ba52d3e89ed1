"""The upsampling methods. Each gives (C, 2H, 2W): a mosaic of the same tile, or three colours."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.base.devices import choose_device
from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.model.layouts import Tile
from rgbw_isp.nn.upsamplers import StudyNetwork, Upsampler
from rgbw_isp.nn.weights import load_model
from rgbw_isp.reconstruct.learned.inference import sites_in
from rgbw_isp.reconstruct.settings import Capture, Settings
from rgbw_isp.reconstruct.tiles import Box, run_tiled, window

SHIPPED = {
    name: Path(__file__).parents[2] / "nn/shipped" / f"{name}.safetensors"
    for name in ("cnn", "best")
}
# The flips that turn each Bayer tile into GRBG.
_FLIPS_TO_GRBG = {"GR/BG": (), "RG/GB": (-1,), "BG/GR": (-2,), "GB/RG": (-1, -2)}


def _by_phase(
    name: str,
    enlarge: Callable[[Tensor, np.ndarray], Tensor],
    capture: Capture,
    tile: Tile | None,
    _: Settings,
) -> np.ndarray:
    """Each place in the tile makes a small image of its own, which is enlarged alone."""
    if tile is None or min(np.subtract(capture.raw.shape, tile.block.shape)) < 0:
        raise InputError(f"{name} needs a CFA that repeats a tile; best takes any CFA")
    rows, columns = period = np.array(tile.block.shape)
    result = np.empty((1, *(2 * side for side in capture.raw.shape)), np.float32)
    for y, x in np.ndindex(rows, columns):
        plane = np.pad(capture.raw[y::rows, x::columns], 2, "edge")
        # How far this phase's fine sites are from where plain doubling puts them, in its samples.
        shift = 0.25 - (np.array([y, x]) + 0.5) / (2 * period)
        target = result[0, y::rows, x::columns]
        target[...] = enlarge(torch.from_numpy(plane)[None, None], shift)[0, 0, 4:, 4:][
            : target.shape[0], : target.shape[1]
        ]
    return result


def _tiles(mode: str) -> Callable[[Tensor, np.ndarray], Tensor]:
    """The study's baselines move whole tiles, so they ignore where in its tile a site lies."""
    return lambda plane, _: functional.interpolate(plane, scale_factor=2, mode=mode)


def _bicubic(plane: Tensor, shift: np.ndarray) -> Tensor:
    down, across = 2 * shift / plane.shape[2:]
    move = torch.tensor([[[1, 0, across], [0, 1, down]]], dtype=torch.float32)
    grid = functional.affine_grid(
        move, [1, 1, *(2 * side for side in plane.shape[2:])], align_corners=False
    )
    return functional.grid_sample(plane, grid, "bicubic", "border", align_corners=False)


def load_study_network(path: Path | None = None) -> StudyNetwork:
    return load_model(path or SHIPPED["cnn"], StudyNetwork, "cnn")


@torch.no_grad()
def _cnn(capture: Capture, tile: Tile | None, settings: Settings) -> np.ndarray:
    if tile is None or tile.letters not in _FLIPS_TO_GRBG:
        raise InputError("cnn needs a Bayer CFA; best takes any CFA")
    device, flips = choose_device(settings.device), _FLIPS_TO_GRBG[tile.letters]
    network = load_study_network(settings.weights).to(device)

    def answer(box: Box) -> Tensor:
        return network(window(capture.raw, *box).to(device)[None, None].flip(flips)).flip(flips)

    return run_tiled(
        answer,
        capture.raw.shape,
        functools.partial(settings.progress, "upsampling"),
        channels=1,
        scale=2,
        tile=400,
    )


@torch.no_grad()
def _best(capture: Capture, tile: Tile | None, settings: Settings) -> np.ndarray:
    device = choose_device(settings.device)
    network = load_model(settings.weights or SHIPPED["best"], Upsampler, "best").to(device)
    report = functools.partial(settings.progress, "upsampling")
    return run_tiled(
        lambda box: network(sites_in(capture, box, device)), capture.raw.shape, report, scale=2
    )


METHODS: dict[str, Callable[[Capture, Tile | None, Settings], np.ndarray]] = {
    "nearest": functools.partial(_by_phase, "nearest", _tiles("nearest")),
    "bilinear": functools.partial(_by_phase, "bilinear", _tiles("bilinear")),
    "bicubic": functools.partial(_by_phase, "bicubic", _bicubic),
    "cnn": _cnn,
    "best": _best,
}


check_method = functools.partial(check_choice, "upsampling method", METHODS)
