"""The upsampling methods. Each gives (C, 2H, 2W): a mosaic of the same tile, or three colours."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import Tile
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.nn.smooth_color import enlarge
from rgbw_isp.nn.upsamplers import StudyNetwork, Upsampler
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import load_model
from rgbw_isp.ops.sites import Sites, window
from rgbw_isp.reconstruct.learned.settings import FastSettings
from rgbw_isp.reconstruct.tiles import run_tiled

LEARNED_METHODS = ("cnn", "best")
# The flips that turn each Bayer tile into GRBG.
_FLIPS_TO_GRBG = {"GR/BG": (), "RG/GB": (-1,), "BG/GR": (-2,), "GB/RG": (-1, -2)}

# Takes a (1, 1, h, w) plane, and how far to shift its samples down and across.
Doubling = Callable[[Tensor, np.ndarray], Tensor]


def _by_phase(name: str, double: Doubling, raw: RawImage, *_: object) -> np.ndarray:
    """Each place in the tile makes a small image of its own, which is enlarged alone."""
    tile = raw.layout
    if not isinstance(tile, Tile) or min(np.subtract(raw.shape, tile.block.shape)) < 0:
        raise InputError(f"{name} needs a CFA that repeats a tile; best takes any CFA")
    rows, columns = period = np.array(tile.block.shape)
    result = np.empty((1, *(2 * side for side in raw.shape)), np.float32)
    for y, x in np.ndindex(rows, columns):
        plane = np.pad(raw.samples[y::rows, x::columns], 2, "edge")
        # How far this phase's fine sites are from where plain doubling puts them, in its samples.
        shift = 0.25 - (np.array([y, x]) + 0.5) / (2 * period)
        target = result[0, y::rows, x::columns]
        target[...] = double(torch.from_numpy(plane)[None, None], shift)[0, 0, 4:, 4:][
            : target.shape[0], : target.shape[1]
        ]
    return result


def _tiles(mode: str) -> Doubling:
    """The study's baselines move whole tiles, so they ignore where in its tile a site lies."""
    return lambda plane, _: functional.interpolate(plane, scale_factor=2, mode=mode)


def _bicubic(plane: Tensor, shift: np.ndarray) -> Tensor:
    down, across = 2 * shift / plane.shape[2:]
    move = torch.tensor([[[1, 0, across], [0, 1, down]]], dtype=torch.float32)
    grid = functional.affine_grid(
        move, [1, 1, *(2 * side for side in plane.shape[2:])], align_corners=False
    )
    return functional.grid_sample(plane, grid, "bicubic", "border", align_corners=False)


@torch.no_grad()
def _cnn(raw: RawImage, settings: FastSettings, progress: Progress) -> np.ndarray:
    if not isinstance(raw.layout, Tile) or raw.layout.letters not in _FLIPS_TO_GRBG:
        raise InputError("cnn needs a Bayer CFA; best takes any CFA")
    device, flips = choose_device(settings.device), _FLIPS_TO_GRBG[raw.layout.letters]
    network = load_model(settings.weights or shipped("cnn"), StudyNetwork, "cnn").to(device)

    def result(box: Box) -> Tensor:
        return network(window(raw.samples, box, device)[None, None].flip(flips)).flip(flips)

    report = functools.partial(progress, "upsampling")
    return run_tiled(result, raw.shape, report, channels=1, scale=2, tile=400)


@torch.no_grad()
def _best(raw: RawImage, settings: FastSettings, progress: Progress) -> np.ndarray:
    device, even = choose_device(settings.device), raw.without_vignetting_gain()
    network = load_model(settings.weights or shipped("best"), Upsampler, "best").to(device)
    report = functools.partial(progress, "upsampling")
    rgb = run_tiled(lambda box: network(Sites.of(even, box, device)), raw.shape, report, scale=2)
    if raw.vignetting is not None:
        rgb *= enlarge(torch.tensor(raw.vignetting.copy())[None, None])[0].numpy()
    return rgb


METHODS: dict[str, Callable[[RawImage, FastSettings, Progress], np.ndarray]] = {
    "nearest": functools.partial(_by_phase, "nearest", _tiles("nearest")),
    "bilinear": functools.partial(_by_phase, "bilinear", _tiles("bilinear")),
    "bicubic": functools.partial(_by_phase, "bicubic", _bicubic),
    "cnn": _cnn,
    "best": _best,
}


check_method = functools.partial(check_choice, "upsampling method", METHODS)
