"""The scenes to train on: pieces of photographs, generated textures, and graphics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.nn.filters import gaussian_blur
from rgbw_isp.training.graphics import graphic_scene
from rgbw_isp.training.leaves import leaves_scene
from rgbw_isp.training.textures import COLOR_PHOTOGRAPHS, log_uniform, photograph, texture_bank

_OVERSAMPLING = 2
_SCENES_PER_BANK = 256
# Vivid scenes have sharp edges between strong colours; in the rest, detail is mostly grey.
_VIVID_SHARE = 0.45
# How many scenes in a hundred are of each kind.
_SHARES_WITH_PHOTOGRAPHS = {"crop": 36, "turned": 30, "sample": 2, "leaves": 25, "graphic": 7}
_SHARES_WITHOUT = {"sample": 19, "leaves": 74, "graphic": 7}


def _crop_of(rng: np.random.Generator, photo: Tensor, size: int) -> Tensor:
    top, left = (rng.integers(side - size + 1) for side in photo.shape[1:])
    return photo[:, top : top + size, left : left + size]


def _turned_piece(rng: np.random.Generator, photo: Tensor, size: int) -> Tensor:
    """A turned piece, to be shrunk so that it is sharp."""
    angle, step = rng.uniform(0, 2 * np.pi) * (rng.random() < 0.6), rng.uniform(0.5, 1.0)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    span = turn * step * size / np.array(photo.shape[:0:-1])[:, None]
    affine = torch.from_numpy(np.c_[span, rng.uniform(-0.8, 0.8, 2)]).float()
    grid = functional.affine_grid(affine[None], [1, 3, size, size], align_corners=False)
    return functional.grid_sample(photo[None], grid, "bicubic", "reflection", False)[0]


def _recolored(rng: np.random.Generator, piece: Tensor) -> Tensor:
    piece = piece[rng.permutation(3).tolist()]
    return torch.lerp(piece.mean(0), piece, rng.uniform(0.4, 1.8))


def _busiest(rng: np.random.Generator, pieces: Sequence[Tensor]) -> Tensor:
    """Much of a photograph is sky or out of focus, which teaches little."""
    piece = max(pieces, key=lambda piece: piece.diff().abs().mean().item())
    return _recolored(rng, piece) if rng.random() < 0.35 else piece


def _through_lens(rng: np.random.Generator, scene: Tensor, vivid: bool) -> Tensor:
    """Blur an oversampled scene in linear light, and sample it on the pixel grid."""
    light = scene.clamp(0, 1.3)[None] ** 2
    if rng.random() < (0.4 if vivid else 0.15):
        light = gaussian_blur(light, rng.uniform(0.5, 1.4))
    image = functional.interpolate(
        light, scale_factor=1 / _OVERSAMPLING, mode="bicubic", antialias=True
    )
    return image[0].clamp(min=0).sqrt()


def _finished(rng: np.random.Generator, scene: Tensor, vivid: bool) -> Tensor:
    """Sharpen as cameras do, and add the faint grain that clean photographs have."""
    image = scene[None]
    if rng.random() < (0.3 if vivid else 0.6):
        image = image + rng.uniform(0.2, 1.2) * (image - gaussian_blur(image, 0.7))
    if rng.random() < (0.15 if vivid else 0.7):
        # Film and video hold colour at a lower resolution than brightness.
        luma = (image * torch.tensor([0.3, 0.59, 0.11])[:, None, None]).sum(1, keepdim=True)
        image = luma + gaussian_blur(image - luma, rng.uniform(0.5, 1.5))
    grain = rng.standard_normal((3 if vivid and rng.random() < 0.3 else 1, *scene.shape[1:]))
    return image[0] + torch.from_numpy(grain * log_uniform(rng, 7e-4, 1e-2)).float()


def _scene(rng: np.random.Generator, size: int, photos: Sequence[Tensor], bank: Tensor) -> Tensor:
    shares = _SHARES_WITH_PHOTOGRAPHS if photos else _SHARES_WITHOUT
    kind = rng.choice(list(shares), p=np.divide(list(shares.values()), 100))
    vivid, large = rng.random() < _VIVID_SHARE, size * _OVERSAMPLING
    if kind == "graphic":
        return graphic_scene(rng, size)
    if kind == "leaves":
        scene = leaves_scene(rng, large, bank, vivid)
    elif kind == "sample":
        scene = _recolored(
            rng, _turned_piece(rng, photograph(rng.choice(COLOR_PHOTOGRAPHS)), large)
        )
    else:
        chosen = [photos[number] for number in rng.integers(len(photos), size=rng.integers(1, 8))]
        if kind == "crop" and all(min(photo.shape[1:]) >= size for photo in chosen):
            piece = _busiest(rng, [_crop_of(rng, photo, size) for photo in chosen])
            return _finished(rng, piece, vivid) if rng.random() < 0.5 else piece
        scene = _busiest(rng, [_turned_piece(rng, photo, large) for photo in chosen])
    return _finished(rng, _through_lens(rng, scene, vivid), vivid)


def generate_scenes(
    count: int, size: int, seed: int | tuple[int, ...], photos: Sequence[Tensor] = ()
) -> Tensor:
    """`count` display-encoded scenes in 0..1, as (count, 3, size, size) float16.

    Two thirds of them are pieces of `photos`, (3, H, W) tensors, if there are any.
    """
    rng = np.random.default_rng(seed)
    scenes = torch.empty(count, 3, size, size, dtype=torch.float16)
    for index in range(count):
        if index % _SCENES_PER_BANK == 0:
            bank = texture_bank(rng, 48)
        scenes[index] = _scene(rng, size, photos, bank).clamp(0, 1)
    return scenes
