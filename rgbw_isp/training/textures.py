"""Grey textures that scenes are painted with, and the photographs mixed in among them."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.base.folders import list_files
from rgbw_isp.io.picture_reader import PICTURE_SUFFIXES, read_photo

TEXTURE_SIZE = 256
_LONGEST_SIDE = 1280

# Every one is CC0 or in the public domain and ships inside scikit-image's wheel.
COLOR_PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
GREY_PHOTOGRAPHS = ("brick", "camera", "grass", "gravel")


def log_uniform(rng: np.random.Generator, low: float, high: float, count: int | None = None) -> Any:
    """A float, or an array of `count`, whose logarithm is uniform."""
    values = np.exp(rng.uniform(np.log(low), np.log(high), count))
    return float(values) if count is None else values


@functools.cache
def photograph(name: str) -> Tensor:
    """One of scikit-image's sample photographs as (3, H, W) in 0..1."""
    import skimage.data

    pixels = torch.from_numpy(np.atleast_3d(getattr(skimage.data, name)()) / 255).float()
    return pixels.permute(2, 0, 1).expand(3, -1, -1)


def read_photographs(folder: Path) -> list[Tensor]:
    """As (3, H, W). Large ones are shrunk, which removes their own camera's artefacts."""
    photos = []
    for path in list_files([folder], PICTURE_SUFFIXES):
        photo = torch.from_numpy(read_photo(path)).permute(2, 0, 1)[None]
        scale = min(_LONGEST_SIDE / max(photo.shape), 1)
        size = [max(round(side * scale), 1) for side in photo.shape[2:]]
        photos.append(functional.interpolate(photo, size, mode="bicubic", antialias=True)[0])
    return photos


def fractal_noise(rng: np.random.Generator, size: int, slope: float) -> np.ndarray:
    """Unit-variance noise whose amplitude spectrum falls as 1/f**slope."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    spectrum = np.fft.rfft2(rng.standard_normal((size, size), dtype=np.float32))
    return _standardise(np.fft.irfft2(spectrum / (frequency + 1 / size) ** slope))


def _standardise(values: np.ndarray) -> np.ndarray:
    return ((values - values.mean()) / (values.std() + 1e-6)).astype(np.float32)


def _clouds(rng: np.random.Generator) -> np.ndarray:
    return fractal_noise(rng, TEXTURE_SIZE, rng.uniform(0.5, 1.8))


def _patches(rng: np.random.Generator) -> np.ndarray:
    field = fractal_noise(rng, TEXTURE_SIZE, rng.uniform(1.0, 2.0))
    return np.tanh((field - rng.uniform(0, 1.2)) * rng.uniform(2, 10)) + 0.2 * _clouds(rng)


def _veins(rng: np.random.Generator) -> np.ndarray:
    field = fractal_noise(rng, TEXTURE_SIZE, rng.uniform(1.6, 2.6))
    return np.exp(-np.abs(np.sin(field * rng.uniform(1, 5))) * rng.uniform(2, 8))


def _bars(rng: np.random.Generator) -> np.ndarray:
    """Fences, sidings and wood grain: parallel bars, regular or not."""
    position = np.arange(TEXTURE_SIZE)[:, None] + rng.choice([0, 0.3, 2]) * fractal_noise(
        rng, TEXTURE_SIZE, 2.2
    )
    if rng.random() < 0.35:
        levels = rng.standard_normal(TEXTURE_SIZE) ** 3
        return np.interp(position / rng.uniform(2, 8), np.arange(TEXTURE_SIZE), levels)
    wave = np.cos(2 * np.pi * position / log_uniform(rng, 5, 40))
    return np.tanh((wave - rng.uniform(0, 0.9)) * rng.uniform(1, 6))


def _lattice(rng: np.random.Generator) -> np.ndarray:
    """Windows, bricks and weave."""
    return np.maximum(_standardise(_bars(rng)), _standardise(_bars(rng)).T) + 0.2 * _clouds(rng)


def _blocks(rng: np.random.Generator) -> np.ndarray:
    """Facades and lettering: overlapping upright rectangles."""
    texture = np.zeros((TEXTURE_SIZE, TEXTURE_SIZE))
    for _ in range(rng.integers(60, 500)):
        top, left = rng.integers(-10, TEXTURE_SIZE, 2).clip(0)
        height, width = np.exp(rng.uniform(0.6, 4, 2)).astype(int)
        texture[top : top + height, left : left + width] = rng.standard_normal()
    return texture + 0.15 * _clouds(rng)


def _photographed(rng: np.random.Generator) -> np.ndarray:
    grey = photograph(rng.choice(GREY_PHOTOGRAPHS + COLOR_PHOTOGRAPHS)).mean(0).numpy()
    top, left = (rng.integers(side - TEXTURE_SIZE) for side in grey.shape)
    return grey[top : top + TEXTURE_SIZE, left : left + TEXTURE_SIZE]


def texture_bank(rng: np.random.Generator, count: int) -> Tensor:
    """`count` textures of zero mean and unit variance, as (count, S, S)."""
    makers = (_clouds, _clouds, _patches, _veins, _bars, _lattice, _blocks, _photographed)
    textures = [_standardise(makers[index % len(makers)](rng)) for index in range(count)]
    return torch.from_numpy(np.stack(textures)).clamp(-4, 4)
