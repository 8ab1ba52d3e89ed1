"""Automatic white balance and exposure."""

import numpy as np

from rgbw_isp.calibration.blocks import filter_means, sample_blocks
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.develop import develop

_CELL = 4


def _thumbnail(frame: Frame) -> np.ndarray:
    """(n, 3) means of small cells spread over the frame."""
    height, width = frame.pixels.shape[:2]
    cell, stride = min(_CELL, height, width), max(_CELL, int((height * width) ** 0.5 / 200))
    rows, columns = (
        np.add.outer(np.arange(0, size - cell + 1, stride), np.arange(cell)).ravel()
        for size in (height, width)
    )
    picked = develop(frame.pixels[np.ix_(rows, columns)], frame.pending)
    return picked.reshape(len(rows) // cell, cell, -1, cell, 3).mean((1, 3)).reshape(-1, 3)


def estimate_neutral(frame: Frame) -> np.ndarray:
    """The sensor's response to the scene's white, with green at 1.

    A grey-world average in which only colours that could be a grey under some usual light take
    part, so that a frame full of red petals or grass keeps its colour.
    """
    colors = _thumbnail(frame)
    colors = colors[(colors.max(1) < 0.95) & (colors.min(1) > 0)]
    if not len(colors):
        return np.ones(3)
    red, blue = np.log(colors[:, ::2] / colors[:, 1:2]).T
    # Raw greys are somewhat green (balanced ones not at all), and run from warm to cool.
    tint, warmth = (red + blue) / 2, (red - blue) / 2
    plausible = np.exp(-(((tint + 0.3) / 0.42) ** 4) - (warmth / 0.55) ** 4)
    light = colors.mean(1)
    weights = plausible * light
    # Where hardly anything could be grey, the estimate fades to no correction.
    neutral = np.exp(
        np.array([weights @ red, 0, weights @ blue]) / (weights.sum() + 0.002 * light.sum())
    )
    return neutral


def color_cast(raw: RawImage) -> np.ndarray:
    """A mosaic's mean colour, with green at 1, kept within what a white balance could be."""
    side = min(12, *raw.shape)
    samples, filters = (sample_blocks(p, side, 512).ravel() for p in (raw.samples, raw.indices))
    means, counts = filter_means(samples, filters, len(raw.responses))
    color, _, rank, _ = np.linalg.lstsq(raw.responses[counts > 0], means[counts > 0])
    if rank < 3 or color[1] <= 0:
        return np.ones(3, np.float32)
    return np.clip(color / color[1], 0.4, 1.2).astype(np.float32)


def estimate_exposure(frame: Frame) -> float:
    """The stops that bring all but the brightest 1% of the frame just under white."""
    bright = np.quantile(_thumbnail(frame).max(1), 0.99)
    return float(np.clip(-np.log2(max(bright, 1e-6) / 0.95), -4, 8))
