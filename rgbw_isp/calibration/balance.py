"""Automatic white balance and exposure."""

import numpy as np

from rgbw_isp.calibration.blocks import filter_means, sample_blocks
from rgbw_isp.color.spaces import to_xyz
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import INFRARED, WHITE, Tile
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.develop import develop

_CELL, _BLOCK = 4, 12
_MOST_COLORS = 10_000
_UNCLIPPED = 0.95
_MIDDLE_GREY = 0.18


def thumbnail(frame: Frame) -> np.ndarray:
    """(n, 3) means of small cells spread over the frame."""
    height, width = frame.pixels.shape[:2]
    cell, stride = min(_CELL, height, width), max(_CELL, int((height * width) ** 0.5 / 200))
    rows, columns = (
        np.add.outer(np.arange(0, size - cell + 1, stride), np.arange(cell)).ravel()
        for size in (height, width)
    )
    picked = develop(frame.pixels[np.ix_(rows, columns)], frame.pending)
    return picked.reshape(len(rows) // cell, cell, -1, cell, 3).mean((1, 3)).reshape(-1, 3)


def picture_colors(frame: Frame) -> np.ndarray:
    """(n, 3) colours of the unclipped parts of a picture in sensor RGB."""
    colors = thumbnail(frame)
    return colors[colors.max(1) < _UNCLIPPED * frame.saturation] if frame.clips else colors


def mosaic_colors(frame: Frame, *, highlights: bool = False) -> np.ndarray:
    """The same for a levelled mosaic, from its filters' means in small blocks.

    With `highlights`, clipped parts count too, and a tile's blocks are as small as it allows.
    A sensor that does not see three colours gives greys.
    """
    raw, side, most = frame.raw, _BLOCK, 2048
    if highlights and isinstance(raw.layout, Tile):
        side, most = max(_CELL, *raw.layout.block.shape), 8192
    side = min(side, *raw.shape)
    samples, filters = (sample_blocks(plane, side, most) for plane in (raw.samples, raw.indices))
    means, counts = filter_means(samples, filters, len(raw.responses))
    used = [index for index in raw.layout.used if index != WHITE or not raw.can_spare_white]
    usable = (counts[:, used] > 0).all(1)
    if frame.clips and not highlights:
        usable &= means[:, used].max(1) < _UNCLIPPED * frame.saturation
    if INFRARED in used:  # every filter passes it
        means = means - means[:, INFRARED, None]
    if raw.colors_seen < 3:
        greys = means[usable][:, used].sum(1) / raw.responses[used].sum()
        return np.outer(greys, np.ones(3))
    return means[usable][:, used] @ np.linalg.pinv(raw.responses[used]).T


def estimate_neutral(colors: np.ndarray) -> np.ndarray | None:
    """A sensor's response to the scene's white, with green at 1; None if nothing could be grey.

    It is the centre of the densest cluster of bright colours, among those that gains of up to 4
    make grey. So a frame full of red petals keeps its colour.
    """
    colors = colors[colors.min(1) > 0].astype(float)
    if not len(colors):
        return None
    colors = colors[:: len(colors) // _MOST_COLORS + 1]
    ratios = np.log(colors / colors[:, 1:2])
    tint, warmth = ratios[:, ::2].mean(1), (ratios[:, 0] - ratios[:, 2]) / 2
    # Raw greys are green or, if they are balanced already, neutral; they are never magenta.
    possible = np.exp(-((np.ptp(ratios, axis=1) / 1.75) ** 12) - (tint.clip(min=0) / 0.3) ** 4)
    if possible @ colors.sum(1) < 0.002 * colors.sum():
        return None
    usual = 0.1 + np.exp(-((tint + 0.4) ** 2 + warmth**2) / 0.6**2)
    weights = possible * usual * colors[:, 1] ** 2
    centre = np.average(ratios, 0, weights)
    for _ in range(8):
        distances = ((ratios - centre) ** 2).sum(1)
        near = np.exp((distances[weights > 0].min() - distances).clip(max=0) / (2 * 0.3**2))
        centre = np.average(ratios, 0, weights * near)
    return np.exp(centre)


def limited_cast(color: np.ndarray) -> np.ndarray:
    """With green at 1. Balancing a colour any further would make more of noise than of detail."""
    return np.clip(color / color[1], 0.4, 1.2)


def color_cast(raw: RawImage) -> np.ndarray:
    """A mosaic's mean colour, with green at 1, kept within what a white balance could be."""
    side = min(12, *raw.shape)
    samples, filters = (sample_blocks(p, side, 512).ravel() for p in (raw.samples, raw.indices))
    means, counts = filter_means(samples, filters, len(raw.responses))
    seen: np.ndarray = counts > 0
    color, _, rank, _ = np.linalg.lstsq(raw.responses[seen], means[seen])
    if rank < 3 or color[1] <= 0:
        return np.ones(3, np.float32)
    return limited_cast(color).astype(np.float32)


def estimate_exposure(colors: np.ndarray) -> float:
    """The stops that bring the highlights just under white, if the mid-tones stay in bounds.

    An even scene has no highlights, and goes to middle grey. The more contrast a scene has, the
    brighter its mean may end. A night scene is held down by its lamps.
    """
    colors = colors.clip(min=1e-6)
    light = colors @ to_xyz()[1]
    to_grey = np.log2(_MIDDLE_GREY / light.mean())
    bright, brightest = np.log2(0.95 / np.quantile(colors.max(1), (0.99, 0.999)))
    # Glints may stay clipped, and no highlight is worth darkening the mid-tones for.
    to_white = max(brightest, min(max(bright, to_grey), 0))
    darkest, dark, pale, palest = np.log2(np.quantile(light, (0.01, 0.05, 0.95, 0.99)))
    by_mid_tones = to_grey + 0.6 * max(pale - dark - 2.3, 0)
    if by_mid_tones < 0:  # a bright scene with dark details is snow or paper, and stays bright
        by_mid_tones *= np.interp(palest - darkest, (1.5, 3), (1, 0))
    return float(np.clip(min(to_white, by_mid_tones), -4, 8))
