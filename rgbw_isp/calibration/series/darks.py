"""What frames without light show: black, read noise, fixed offsets and hot sites."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.calibration.series.patterns import MeanNoise, mean_noise, split_pattern
from rgbw_isp.calibration.series.sampling import Exposure, Sampling, Zones, robust_spread
from rgbw_isp.model.layouts import Tile
from rgbw_isp.model.pattern import FixedPattern, repeated_rows

# An offset of this many read noises comes from dark current, which changes with the exposure.
_HOT_SIGMAS = 4
# EMVA 1288 allows this share of a dark's samples to be cut off.
_MOST_CUT = 0.005


class Darks(NamedTuple):
    black: np.ndarray  # a block that repeats from the top left
    black_by_filter: np.ndarray  # (K,)
    read_noise: np.ndarray | None  # (K,) temporal standard deviations
    offsets: FixedPattern | None  # on top of the black level
    hot: np.ndarray  # (H, W) bool
    spreads: tuple[float, float, float] | None  # of the fixed rows, columns and sites
    row_noise: float | None  # the part of the read noise that whole rows share
    is_cut: bool  # whether the sensor cut its noise off at 0


def count_step(sample: np.ndarray) -> int:
    """The distance between the values that occur: 16 for 12 bits at the top of 16, 0 for floats."""
    if sample.dtype.kind == "f" and (sample % 1).any():
        return 0
    bits = int(np.bitwise_or.reduce(sample.astype(np.int64), None))
    return bits & -bits or 1


def _lit(name: str, sign: str) -> InputError:
    return InputError(f"{name}: this dark has light in it: {sign}")


def _check_alike(darks: Sequence[Exposure], sampling: Sampling, step: int) -> Exposure:
    """Refuse a dark that differs from the darkest, which is returned."""
    zones = Zones(sampling)
    levels = np.stack([zones.means(zones.grouped(dark.sample)) for dark in darks])
    order = np.argsort(levels @ zones.sizes)
    darkest = darks[order[0]]
    if len(darks) == 1:
        return darkest
    if blank := [dark.name for dark in darks if np.ptp(dark.sample) == 0]:
        if len(blank) < len(darks):
            raise InputError(f"{blank[0]}: this dark is blank: all its samples are equal")
        return darkest
    first = zones.grouped(darkest.sample)
    # A difference of two darks holds the noise of both, and nothing that is fixed.
    noises = np.array(
        [np.median(zones.variances(zones.grouped(darks[n].sample) - first)) for n in order[1:]]
    )
    own = np.median(zones.variances(first))
    sigma = math.sqrt(min(noises.min() / 2, own)) + step / 2
    for number in order[:0:-1]:
        excess = (levels[number] - levels[order[0]])[zones.sizes >= zones.sizes.max() / 16].max()
        if excess > 2.5 * sigma:
            raise _lit(darks[number].name, f"it is up to {excess:.3g} counts above {darkest.name}")
    if noises.max() > 2 * noises.min() + step**2 and first.size > 256:
        quiet, loud = (darks[order[1 + n]].name for n in (noises.argmin(), noises.argmax()))
        raise InputError(
            f"{loud}: this dark is much noisier than {quiet}. If they were shot at different "
            "gains, calibrate each gain by itself, with --iso"
        )
    return darkest


def _check_unlit(dark: Exposure, sampling: Sampling, step: int) -> None:
    """Refuse a dark that shows a scene, or the colour of a light."""
    sample, filters = dark.sample.astype(np.float32), sampling.of(sampling.indices)
    own = [sample[filters == index] for index in sampling.layout.used]
    own = [values for values in own if len(values)]
    levels = np.array([np.median(values) for values in own])
    sigmas = np.array([robust_spread(v - level) for v, level in zip(own, levels, strict=True)])
    low, high = levels.argmin(), levels.argmax()
    gap, sigma = levels[high] - levels[low], sigmas[low] + step / 2
    # Filters may have black levels of their own, but only light also adds to their noise.
    is_noisier = sigmas[high] > 1.15 * sigmas[low] and gap > 0.04 * levels[high]
    if gap > 2 * sigma and (is_noisier or gap > 0.25 * levels[high] + 2 * sigma):
        raise _lit(dark.name, f"its filters read from {levels[low]:g} to {levels[high]:g}")
    across = 2 * sampling.period[1]
    if sample.shape[1] > across:
        noise = robust_spread(sample[:, across:] - sample[:, :-across]) / math.sqrt(2) + step / 2
        dim, bright = np.quantile(sample, (0.1, 0.9))
        if bright - dim > max(10 * noise, 0.15 * bright):
            raise _lit(dark.name, f"its parts read from {dim:g} to {bright:g}")


def check_darks(darks: Sequence[Exposure], sampling: Sampling) -> None:
    step = count_step(darks[0].sample)
    _check_unlit(_check_alike(darks, sampling, step), sampling, step)


def _before_cut(values: np.ndarray, step: float) -> tuple[float, float]:
    """The mean and sigma of the normal noise that would give these values when cut off at 0."""
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    # Values of 0 stand for all that lay under half a step.
    height = -ndtri(np.mean(values <= 0))
    mean = float(values.mean(dtype=float))
    step = step or mean / 100

    def excess(sigma: float) -> float:
        return step * ndtr(height - np.arange(0, 12 * sigma, step) / sigma).sum() - mean

    sigma = brentq(excess, step / 20, 1000 * (mean + step)) if excess(step / 20) < 0 else step / 20
    # Rounding adds its own noise, as it does in a dark that is not cut.
    return step / 2 + height * sigma, math.sqrt(sigma**2 + step**2 / 12)


def _temporal_share(values: np.ndarray, sigma: float) -> float:
    """The share of the variance that is not fixed, for (frames, sites) that are cut off at 0."""
    total = values.var(dtype=float)
    seen = max(1 - values.var(0, ddof=1).mean() / total, 0) if len(values) > 1 else 0
    # A cut weakens a correlation r to about a r + (1 - a) r².
    linear = min((sigma * np.mean(values > 0)) ** 2 / total, 0.999)
    return 1 - float(np.roots([1 - linear, linear, -seen]).real.max())


def _steady_sites(mean: np.ndarray, variance: np.ndarray, step: int) -> np.ndarray:
    """The sites of a sample that are neither hot nor hit by a particle."""
    offsets = mean - np.median(mean)
    is_level = abs(offsets) <= 8 * robust_spread(offsets) + step
    return is_level & (variance <= 40 * np.quantile(variance, 0.75) + step**2)


def measure_darks(darks: Sequence[Exposure], total: np.ndarray, sampling: Sampling) -> Darks:
    """From the darks' samples, and the float32 sum of their whole frames, which is used up."""
    count, step = len(darks), count_step(darks[0].sample)
    total *= np.float32(1 / count)
    mean = sampling.of(total)
    # Each frame's own level is left out, as in EMVA 1288.
    errors = [error - error.mean() for error in (dark.sample - mean for dark in darks[:64])]
    variance = np.zeros_like(mean)
    for error in errors:
        variance += error * error
    variance *= count / max(count - 1, 1) / len(errors)
    steady = _steady_sites(mean, variance, step)
    levels = sampling.filter_means(mean, steady)

    read_noise: np.ndarray | None = None
    noise: MeanNoise | None = None
    values = np.stack([dark.sample[steady] for dark in darks[:16]])
    cut_share = np.mean(values == 0) if values.min() == 0 else 0
    is_cut = bool(cut_share > _MOST_CUT)
    if is_cut and cut_share < 0.99:
        black, sigma = _before_cut(values, step)
        read_noise = np.full(len(levels), sigma * _temporal_share(values, sigma) ** 0.5)
        noise = MeanNoise(np.inf, np.inf, sigma**2 / count)
    elif is_cut:
        black, sigma = 0.0, 0.0
    elif count > 1 and variance.any():
        read_noise = np.sqrt(sampling.filter_means(variance, steady))
        sigma, share = float(read_noise.max()), np.float32((count * len(errors)) ** -0.5)
        noise = mean_noise((error * steady * share for error in errors), len(total))
    else:
        sigma = robust_spread(mean - levels[sampling.of(sampling.indices)])

    # No block can hold the black levels of filters at random places.
    by_filter = (levels - mean[steady].mean()).astype(np.float32)
    is_scattered = not isinstance(sampling.layout, Tile) and np.ptp(by_filter) > 0.1 * sigma
    if is_scattered:
        total -= by_filter[sampling.indices]
    found = split_pattern(total, sampling, noise, _HOT_SIGMAS * max(sigma, step, 1e-6))
    if is_cut:
        # The cut bends the means, so they give no offsets.
        black = 0.0 if abs(black) < step / 2 else black
        by_filter = np.full(len(levels), black)
        return Darks(
            np.full((1, 1), black), by_filter, read_noise, None, found.defects, None, None, True
        )

    block, offsets = found.pattern.block, found.pattern._replace(block=None)
    assert block is not None
    if isinstance(sampling.layout, Tile):
        numbers = np.arange(len(total))[sampling.rows] % len(block)
        levels = sampling.filter_means(repeated_rows(block, total.shape[1])[numbers])
    else:
        levels = block.mean() + by_filter * is_scattered
    if is_scattered:
        sites = 0 if offsets.sites is None else offsets.sites
        offsets = offsets._replace(sites=sites + by_filter[sampling.indices])
    row_noise = noise and math.sqrt(max(noise.rows - noise.sites / total.shape[1], 0) * count)
    return Darks(
        block, levels, read_noise, offsets.or_none(), found.defects, found.spreads, row_noise, False
    )
