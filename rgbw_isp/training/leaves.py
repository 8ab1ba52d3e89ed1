"""Generated scenes: layers of textured, overlapping shapes of power-law size ("dead leaves")."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbw_isp.nn.filters import gaussian_blur
from rgbw_isp.training.textures import (
    TEXTURE_SIZE,
    fractal_noise,
    log_uniform,
)


def _leaf_labels(rng: np.random.Generator, size: int, count: int, smallest: float) -> np.ndarray:
    """Which of `count` leaves lies on top at each pixel; 0 where none does."""
    labels = np.zeros((size, size), np.int64)
    radii = np.minimum(smallest * rng.random(count) ** -0.6, size / 2)
    # Large leaves go mostly underneath, or the last of them would hide all the detail.
    radii = radii[np.argsort(-radii * log_uniform(rng, 0.1, 10, count))]
    heading, spread = rng.choice([0, rng.uniform(0, np.pi)]), rng.choice([0.02, 0.3, 3, 3])
    boxy, slender = rng.random(), rng.random() ** 2
    axis = np.arange(size, dtype=np.float32)
    for label, radius in enumerate(radii[1:].tolist(), 1):
        stretch = rng.uniform(2, 8) if rng.random() < slender else rng.uniform(1, 1.5)
        length, width = radius * stretch**0.7, max(radius / stretch, 0.6)
        angle = heading + spread * rng.standard_normal() + np.pi / 2 * (rng.random() < 0.3)
        cosine, sine = float(np.cos(angle)), float(np.sin(angle))
        y, x = rng.uniform(0, size, 2).tolist()
        reach_y = abs(sine) * length + abs(cosine) * width + 1
        reach_x = abs(cosine) * length + abs(sine) * width + 1
        rows = slice(max(int(y - reach_y), 0), int(y + reach_y) + 1)
        columns = slice(max(int(x - reach_x), 0), int(x + reach_x) + 1)
        down, right = axis[rows, None] - y, axis[columns] - x
        along = np.abs(right * (cosine / length) + down * (sine / length))
        across = np.abs(down * (cosine / width) - right * (sine / width))
        distance = np.maximum(along, across) if rng.random() < boxy else along**2 + across**2
        labels[rows, columns][distance < 1] = label
    return labels


def _warp(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """Make the outlines ragged."""
    size = len(labels)
    slope, amount = rng.uniform(1.5, 2.4), log_uniform(rng, 1.5, 12)
    rows, columns = (
        (index + amount * fractal_noise(rng, size, slope)).clip(0, size - 1).astype(int)
        for index in np.indices((size, size), sparse=True)
    )
    return labels[rows, columns]


def _leaf_colors(rng: np.random.Generator, count: int, vivid: bool) -> np.ndarray:
    """Shades of a few hues: in photographs, most edges change brightness far more than hue."""
    saturation = log_uniform(rng, 0.35, 1.3) if vivid else log_uniform(rng, 0.05, 0.45)
    hues = rng.standard_normal((rng.integers(1, 8), 3)) * saturation
    hues *= log_uniform(rng, 0.4, 1.6, len(hues))[:, None]
    hues[:, 1] = 0.6 * hues[:, 1] + 0.4 * hues[:, ::2].mean(1)
    tint = hues[(len(hues) * rng.random(count) ** 2).astype(int)]
    tint += rng.standard_normal((count, 3)) * saturation * log_uniform(rng, 0.05, 0.5)
    brightness = rng.uniform(0.25, 0.8) + rng.standard_normal(count) * log_uniform(rng, 0.04, 0.3)
    return np.exp(tint - tint.max(1, keepdims=True)) * np.abs(brightness).clip(0.03, 1.1)[:, None]


def _paint(
    rng: np.random.Generator, labels: Tensor, count: int, bank: Tensor, vivid: bool
) -> Tensor:
    """Give each leaf a colour, a shading gradient and a texture at its own angle and scale."""
    size = len(labels)

    def per_pixel(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32))[labels].movedim(-1, 0)

    y, x = torch.arange(float(size))[:, None], torch.arange(float(size))
    angle = np.where(rng.random(count) < 0.4, np.pi / 2 * rng.integers(2, size=count), 0.0)
    angle += rng.standard_normal(count) * rng.choice([0.03, 2, 2])
    zoom = log_uniform(rng, 0.35, 1.0 if vivid else 1.4, count)
    squash = zoom * log_uniform(rng, 0.3, 1.5, count).clip(max=1)
    cosine, sine = np.cos(angle), np.sin(angle)
    offsets = rng.uniform(0, TEXTURE_SIZE, (2, count))
    choice = rng.choice(rng.integers(len(bank), size=5), count)
    maps = [zoom * cosine, zoom * sine, -squash * sine, squash * cosine, *offsets, choice]
    vy, vx, uy, ux, v0, u0, which = per_pixel(np.stack(maps, 1))
    last = TEXTURE_SIZE - 1
    u = ((ux * x + uy * y + u0) % (2 * last) - last).abs()
    v = ((vx * x + vy * y + v0) % (2 * last) - last).abs() + which * TEXTURE_SIZE
    grid = torch.stack([u / last, v / (len(bank) * TEXTURE_SIZE - 1)], -1) * 2 - 1
    atlas = bank.reshape(1, 1, -1, TEXTURE_SIZE)
    texture = functional.grid_sample(atlas, grid[None], align_corners=True)[0]

    depth = log_uniform(rng, 0.03, 0.4) * log_uniform(rng, 0.2, 2, count)
    variety = log_uniform(rng, 0.1, 0.9) if vivid else log_uniform(rng, 0.02, 0.2)
    coloring = 1 + rng.standard_normal((count, 3)) * variety
    contrast = per_pixel(coloring * (depth * rng.choice([-1, 1], count))[:, None])
    wave_y, wave_x, phase = per_pixel(rng.standard_normal((count, 3)) * [0.025, 0.025, 3])
    shading = torch.sin(wave_y * y + wave_x * x + phase) * log_uniform(rng, 0.03, 0.4)
    colors = per_pixel(_leaf_colors(rng, count, vivid))
    modulation = torch.exp(texture * contrast + shading) - 1
    # Gloss and haze add the same detail to all channels; matte texture scales with the colour.
    return colors + modulation * torch.lerp(
        colors, colors.mean(0), rng.random() ** (1.5 if vivid else 0.4)
    )


def _layer(rng: np.random.Generator, size: int, bank: Tensor, vivid: bool) -> Tensor:
    count = int(log_uniform(rng, 8, 900))
    smallest = log_uniform(rng, 0.08, 0.3) * size / count**0.5
    labels = _leaf_labels(rng, size, count, smallest)
    if rng.random() < 0.55:
        labels = _warp(rng, labels)
    return _paint(rng, torch.from_numpy(labels), count, bank, vivid)


def _smooth_field(rng: np.random.Generator, size: int, channels: int, slope: float) -> Tensor:
    coarse = np.stack([fractal_noise(rng, size // 8 * 2, slope) for _ in range(channels)])
    return functional.interpolate(torch.from_numpy(coarse)[None], size, mode="bilinear")[0]


def leaves_scene(rng: np.random.Generator, size: int, bank: Tensor, vivid: bool) -> Tensor:
    scene = _layer(rng, size, bank, vivid)
    if rng.random() < 0.3:
        scene = gaussian_blur(scene[None], log_uniform(rng, 1, 14))[0]
    if rng.random() < 0.6:
        outline = _warp(rng, _leaf_labels(rng, size, 12, size / 12)) > 0
        scene = torch.where(torch.from_numpy(outline), _layer(rng, size, bank, vivid), scene)
    if rng.random() < 0.4:
        shadow = torch.sigmoid(_smooth_field(rng, size, 1, 2.0) * rng.uniform(3, 25))
        scene = scene * (1 - rng.uniform(0.2, 0.6) * shadow) * 1.15
    drift = _smooth_field(rng, size, 3, rng.uniform(1, 2)) * log_uniform(rng, 0.004, 0.06)
    return scene * (1 + drift)
