"""`cnn`: the upsampling study's network, in NumPy. `StudyNetwork` in rgbw_isp/nn is its twin."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.layouts import Tile
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.model.windows import mirrored_part
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.nn.weight_files import STUDY_MARKS, Weights, read_weights, shipped
from rgbw_isp.reconstruct import tiles
from rgbw_isp.reconstruct.learned.settings import FastSettings

# The flips that turn each Bayer tile into GRBG.
_FLIPS_TO_GRBG = {"GR/BG": (), "RG/GB": (-1,), "BG/GR": (-2,), "GB/RG": (-1, -2)}
_SHAPES = {
    "0.weight": (1, 32, 8, 8), "2.weight": (16, 32, 5, 5), "4.weight": (1, 16, 5, 5),
    "0.bias": (32,), "2.bias": (16,), "4.bias": (1,),
}  # fmt: skip
_TILE, _HALO = 64, 4  # small enough to stay in cache


def _convolve(image: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A 5x5 convolution of (H, W, C), padded with zeros."""
    height, width, _ = image.shape
    runs = sliding_window_view(np.pad(image, ((2, 2), (2, 2), (0, 0))), 5, 1).mT
    runs = np.ascontiguousarray(runs).reshape((height + 4) * width, -1)
    filters = weight.transpose(2, 3, 1, 0).reshape(5, -1, len(weight))
    total = sum(runs[row * width :][: height * width] @ filters[row] for row in range(5))
    return (total + bias).reshape(height, width, -1)


def _enlarge(raw: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """The transposed convolution: a 5x5 one for each of the four fine sites in a coarse one."""
    taps = np.pad(weight[0], ((0, 0), (1, 1), (1, 1))).reshape(-1, 5, 2, 5, 2)[:, ::-1, :, ::-1]
    filters = taps.transpose(2, 4, 0, 1, 3).reshape(-1, 1, 5, 5)
    cells = _convolve(raw[..., None], filters, np.tile(bias, 4)).reshape(*raw.shape, 2, 2, -1)
    return cells.swapaxes(1, 2).reshape(2 * len(raw), -1, len(bias))


def study_network(weights: Weights, raw: np.ndarray) -> np.ndarray:
    """A GRBG mosaic with even sides, at twice its size."""
    layers = [[weights.arrays[f"{n}.{part}"] for part in ("weight", "bias")] for n in (0, 2, 4)]
    if weights.description["network"].get("marked", True):
        raw = raw + np.tile(np.array(STUDY_MARKS, np.float32), np.floor_divide(raw.shape, 2))
    hidden = _convolve(np.maximum(_enlarge(raw, *layers[0]), 0), *layers[1])
    return _convolve(np.maximum(hidden, 0), *layers[2])[..., 0]


def cnn(raw: RawImage, settings: FastSettings, progress: Progress) -> np.ndarray:
    if not isinstance(raw.layout, Tile) or raw.layout.letters not in _FLIPS_TO_GRBG:
        raise InputError("cnn needs a Bayer CFA; best takes any CFA")
    choose_device(settings.device)  # a wrong name is refused, though this runs on the CPU
    path, flips = settings.weights or shipped("cnn"), _FLIPS_TO_GRBG[raw.layout.letters]
    arrays, description = read_weights(path)
    shapes = {name: array.shape for name, array in arrays.items()}
    if shapes != _SHAPES or not isinstance(description.get("network"), dict):
        raise InputError(f"{path} does not hold weights for cnn")
    weights = Weights(
        {name: array.astype(np.float32) for name, array in arrays.items()}, description
    )

    def fill(tile: tiles.Tile, part: np.ndarray) -> None:
        fine = study_network(weights, np.flip(mirrored_part(raw.samples, tile.window), flips))
        part[...] = tiles.part_of(np.flip(fine, flips)[None], tile.inner, 2)

    report = functools.partial(progress, "upsampling")
    return tiles.run_tiled(fill, raw.shape, report, channels=1, scale=2, tile=_TILE, halo=_HALO)
