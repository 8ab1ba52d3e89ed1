"""A generated test card: a colour chart, fine lines, edges and texture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rgbw_isp.color.chart import reference_colors
from rgbw_isp.color.spaces import encode_srgb
from rgbw_isp.training.scenes import generate_scenes

_PANEL = 192
_OVERSAMPLING = 4
_SEED = 11


def _chart() -> np.ndarray:
    side = _PANEL * _OVERSAMPLING
    image = Image.new("RGB", (side, side), (28, 28, 30))
    draw, pitch = ImageDraw.Draw(image), side / 6.2
    for number, color in enumerate(encode_srgb(reference_colors().clip(0, 1))):
        left, top = (number % 6 + 0.17) * pitch, (number // 6 + 0.17) * pitch
        fill = tuple(round(255 * value) for value in color)
        draw.rectangle((left, top, left + 0.86 * pitch, top + 0.86 * pitch), fill)
    draw.text(
        (0.17 * pitch, 4.25 * pitch), "rgbw-isp", (240, 200, 60), ImageFont.load_default(pitch)
    )
    small = ImageFont.load_default(0.42 * pitch)
    draw.text((0.2 * pitch, 5.5 * pitch), "any colour filter array 0123456", (230, 230, 230), small)
    return np.asarray(image) / 255


def _star(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    spokes = np.where(
        np.hypot(y, x) < 0.95, 0.5 + 0.38 * np.sign(np.sin(36 * np.arctan2(y, x))), 0.5
    )
    return np.repeat(spokes[..., None], 3, 2)


def _rings(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return (0.52 + 0.3 * np.cos(48 * (y * y + x * x)))[..., None] * [1.0, 0.85, 0.65]


def _edges(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    colors = np.array(
        [
            [0.8, 0.12, 0.12],
            [0.95, 0.9, 0.85],
            [0.12, 0.25, 0.7],
            [0.92, 0.78, 0.15],
            [0.12, 0.5, 0.25],
        ]
    )
    bars = colors[np.floor((x + 0.15 * y + 1.15) * 2.17).astype(int).clip(0, 4)]
    return bars * np.where(np.hypot(y - 0.2, x) < 0.55, 0.55, 1)[..., None]


def demo_scene() -> np.ndarray:
    """(384, 576, 3) sRGB values in 0..1."""
    axis = np.linspace(-1, 1, _PANEL * _OVERSAMPLING)
    y, x = np.meshgrid(axis, axis, indexing="ij")
    chart, star, rings, edges = (
        panel.reshape(_PANEL, _OVERSAMPLING, _PANEL, _OVERSAMPLING, 3).mean((1, 3))
        for panel in (_chart(), _star(y, x), _rings(y, x), _edges(y, x))
    )
    first, second = generate_scenes(2, _PANEL, seed=_SEED).float().permute(0, 2, 3, 1).numpy()
    return np.vstack([np.hstack([chart, star, first]), np.hstack([rings, edges, second])]).astype(
        np.float32
    )
