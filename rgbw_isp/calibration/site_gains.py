"""Estimating the gains that repeat across a sensor, such as unequal greens, and its crosstalk.

In a flat block, sites of one filter should read alike. What they differ by is regressed on their
place in the tile, and on how much brighter than themselves their four neighbours' filters are.
"""

import math
from typing import NamedTuple

import numpy as np

from rgbw_isp.calibration.blocks import aligned_blocks, filter_means
from rgbw_isp.calibration.estimate import Estimate
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage

_MOST_BLOCKS, _LEAST_BLOCKS = 1000, 12
# Smaller patterns do not show. Larger ones are stripes in the scene, or a wrong CFA.
_LEAST_GAIN, _MOST_GAIN = 0.001, 0.1
_LEAST_CROSSTALK, _MOST_CROSSTALK = 0.003, 0.1
_SIGMAS = 4.0
_USUAL_PATTERN = 0.02
# Crosstalk whose pattern has this share of the noise's power is half undone.
_FAINT = 0.04


class SitePattern(NamedTuple):
    """Each value is neutral (ones, or zero) if the frame shows that there is no such flaw."""

    gains: Estimate[np.ndarray] | None  # a square block, repeated from the top left
    crosstalk: Estimate[float] | None  # the share of light from each of the four neighbours
    # The part of it that is worth undoing. Undoing it adds noise, so in low light that is little.
    crosstalk_to_undo: float = 0.0


def _period(indices: np.ndarray) -> int:
    """The least even step at which the filters repeat, or 2 if they do not."""
    part = indices[:48, :48]
    for step in range(2, 17, 2):
        if (part[step:] == part[:-step]).all() and (part[:, step:] == part[:, :-step]).all():
            return step
    return 2


def _own_means(values: np.ndarray, filters: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each site of `others`, the mean of the block's `values` at that site's filter."""
    count, blocks = int(others.max()) + 1, len(values)
    means = filter_means(values.reshape(blocks, -1), filters.reshape(blocks, -1), count)[0]
    return means.take(others + count * np.arange(blocks)[:, None, None])


def _slope(products: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A regression's slope from each block's sums, with its error from the blocks' scatter."""
    total = squares.sum(0) + 1e-20
    slope = products.sum(0) / total
    # A block that outweighs the rest pulls the slope to itself, which would hide its misfit.
    misfits = (products - slope * squares) / (1.001 - squares / total)
    return slope, np.sqrt(np.sum(misfits**2, 0)) / total


def estimate_site_pattern(raw: RawImage, ceiling: float, with_crosstalk: bool) -> SitePattern:
    """Samples from `ceiling` up are taken as clipped."""
    period = _period(raw.indices)
    side = period * math.ceil(12 / period)
    wide, wide_filters = (
        aligned_blocks(p, side, _MOST_BLOCKS, 1) for p in (raw.samples, raw.indices)
    )
    usable = (wide.max((1, 2)) < ceiling) & (wide.mean((1, 2)) > 1e-4)
    if usable.sum() < _LEAST_BLOCKS:
        return SitePattern(None, None)
    blocks, wide_filters = wide[usable, 1:-1, 1:-1], wide_filters[usable]
    filters = wide_filters[:, 1:-1, 1:-1]
    wide_level = _own_means(blocks, filters, wide_filters)
    level = wide_level[:, 1:-1, 1:-1]

    def total(values: np.ndarray) -> np.ndarray:
        return values.sum((1, 2), keepdims=True)

    def by_place(values: np.ndarray) -> np.ndarray:
        rows = values.reshape(len(values), -1, period, side).sum(1)
        return rows.reshape(len(values), period, -1, period).sum(2)

    rest, steps = blocks - level, np.arange(side, dtype=np.float32) - (side - 1) / 2
    for ramp in (level * steps, level * steps[:, None]):
        rest -= ramp * (total(rest * ramp) / total(ramp * ramp))
    rest -= _own_means(rest, filters, filters)
    # Fine stripes in the scene look like a pattern, so blocks rougher than noise hardly count.
    read, shot = raw.noise_table[raw.layout.used].mean(0)
    variance = total(read + shot * level.clip(min=0)) + 1e-12
    power, pattern = total(level * level), np.zeros((side, side), np.float32)
    # The second round weighs the blocks by what the first one's gains leave in them.
    for allowed in (_USUAL_PATTERN, _USUAL_PATTERN / 2):
        roughness = total((rest - level * pattern) ** 2) + 1e-8 * power + 1e-12
        smooth = variance + allowed**2 * power
        weights = 1 / roughness / (1 + (roughness / (1.3 * smooth)) ** 4)
        first = _slope(weights * by_place(rest * level), weights * by_place(level * level))[0]
        pattern = np.tile(first, (side // period,) * 2)
    level_squares = weights * by_place(level * level)

    crosstalk, to_undo = None, 0.0
    if with_crosstalk:
        inflow = wide_level[:, :-2, 1:-1] + wide_level[:, 2:, 1:-1]
        inflow += wide_level[:, 1:-1, :-2] + wide_level[:, 1:-1, 2:]
        inflow -= _own_means(inflow, filters, filters)
        like_gains = _slope(weights * by_place(inflow * level), level_squares)[0]

        def share_beyond(gains: np.ndarray) -> Estimate[float] | None:
            """From the part of the inflow that a repeated block of gains does not explain."""
            telling = inflow - level * np.tile(gains, (side // len(gains),) * 2)
            squares = (weights * total(telling * telling)).ravel()
            # On a Bayer array, all sites of a filter have the same neighbours.
            if squares.sum() < 1e-5 * level_squares.sum():
                return None
            return Estimate(*map(float, _slope((weights * total(telling * rest)).ravel(), squares)))

        # A scene of one hue cannot tell crosstalk from gains that repeat with the tile. Unless the
        # scene's colours say otherwise, only gains that repeat every two sites are allowed for.
        quarters = like_gains.reshape(period // 2, 2, -1, 2).mean((0, 2))
        strict, likely = share_beyond(like_gains), share_beyond(quarters)
        if strict and likely:
            share = likely if abs(likely.value - strict.value) < 3 * strict.error else strict
            found = max(_SIGMAS * share.error, _LEAST_CROSSTALK) < share.value < _MOST_CROSSTALK
            crosstalk = Estimate(share.value if found else 0.0, share.error)
            pattern = np.sum(weights * total((crosstalk.value * inflow) ** 2))
            worth = pattern**2 / (pattern**2 + (_FAINT * np.sum(weights * variance) + 1e-12) ** 2)
            # W passes its infrared on to the colours, which no colour matrix can take out again.
            to_undo = crosstalk.value * (1 if WHITE in raw.layout.used else float(worth))
            rest -= to_undo * inflow

    excess, errors = _slope(weights * by_place(rest * level), level_squares)
    # Chance alone gives a mean of 1, with this spread.
    evidence = np.mean((excess / (errors + 1e-9)) ** 2)
    found = evidence > 1 + 3 * _SIGMAS / period and _LEAST_GAIN < abs(excess).max() < _MOST_GAIN
    gains = 1 + excess * (1 - 1 / evidence) if found else np.ones_like(excess)
    return SitePattern(Estimate(gains, float(errors.max())), crosstalk, to_undo)
