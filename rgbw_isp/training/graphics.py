"""Generated scenes that photographs seldom show: print, charts, constant areas and stars."""

import string

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from rgbw_isp.nn.filters import gaussian_blur
from rgbw_isp.training.textures import log_uniform

_CHARACTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 16)


def _color(rng: np.random.Generator) -> tuple[int, ...]:
    """Black or white, a grey, a saturated primary or secondary, or any colour."""
    kinds = rng.integers(2, size=1), rng.random(1), rng.integers(2, size=3), rng.random(3)
    return tuple((255 * np.resize(kinds[rng.integers(4)], 3)).astype(int).tolist())


def _print(rng: np.random.Generator, side: int, zoom: int) -> Image.Image:
    paper, ink = _color(rng), _color(rng)
    if rng.random() < 0.6:
        paper, ink = (int(rng.integers(190, 256)),) * 3, (int(rng.integers(90)),) * 3
    page = Image.new("RGB", (side, side), paper)
    height = log_uniform(rng, 7, 36) * zoom
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(height)
    stroke = int(rng.random() < 0.3) * round(height / 30)
    for top in np.arange(-rng.random() * height, side, height * rng.uniform(1, 1.6)):
        line = "".join(rng.choice(_CHARACTERS, int(2.2 * side / height)))
        draw.text((0, top), line, ink, font, stroke_width=stroke)
    return page


def _shapes(rng: np.random.Generator, side: int, zoom: int) -> Image.Image:
    palette = [_color(rng) for _ in range(rng.choice([2, 3, 24]))]
    if rng.random() < 0.3:
        palette = [(color[1],) * 3 for color in palette]
    card = Image.new("RGB", (side, side), palette[0])
    draw = ImageDraw.Draw(card)
    for _ in range(int(log_uniform(rng, 1, 80))):
        corner = rng.integers(-side // 8, side, 2)
        box = [*corner.tolist(), *(corner + log_uniform(rng, zoom, side / 2, 2)).tolist()]
        color, kind = palette[rng.integers(len(palette))], rng.random()
        if kind < 0.55:
            draw.rectangle(box, color)
        elif kind < 0.75:
            draw.ellipse(box, color)
        else:
            draw.line(rng.integers(side, size=4).tolist(), color, int(rng.integers(1, 4 * zoom)))
    return card


def _stars(rng: np.random.Generator, size: int) -> Tensor:
    """Points of light as a lens spreads them, which is over more than one site."""
    count, width = int(log_uniform(rng, 5, 150)), rng.uniform(0.5, 1.2)
    down, across = np.exp(
        -0.5 * ((rng.uniform(0, size, (2, count, 1)) - np.arange(size)) / width) ** 2
    )
    colors = log_uniform(rng, 0.01, 1, count)[:, None] * np.exp(rng.normal(0, 0.2, (count, 3)))
    sky = log_uniform(rng, 0.001, 0.1) * rng.uniform(0.5, 1, (3, 1, 1))
    light = sky + np.einsum("sc,sy,sx->cyx", colors, down, across, optimize=True)
    return torch.from_numpy(light ** (1 / 2.2)).float()


def graphic_scene(rng: np.random.Generator, size: int) -> Tensor:
    """A (3, size, size) display-encoded scene without grain. Some have perfectly hard edges."""
    kind, zoom = rng.random(), int(rng.choice([1, 2, 3]))
    if kind < 0.15:
        return _stars(rng, size)
    drawing = (_print if kind < 0.55 else _shapes)(rng, size * zoom, zoom)
    if zoom > 1 and rng.random() < 0.5:
        paper = drawing.getpixel((0, 0))
        drawing = drawing.rotate(rng.normal(0, 12), Image.Resampling.BILINEAR, fillcolor=paper)
    light = (torch.from_numpy(np.array(drawing)).permute(2, 0, 1)[None] / 255) ** 2.2
    light = torch.nn.functional.avg_pool2d(light, zoom)
    if rng.random() < 0.5:
        light = gaussian_blur(light, rng.uniform(0.35, 0.9))
    return light[0] ** (1 / 2.2)
