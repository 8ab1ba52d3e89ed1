"""Telling the fixed pattern in a mean of frames from the noise that is left in it.

A pattern has parts: a repeated block, rows, columns, patches and single sites. A part with variance
f, measured with noise of variance n, is kept at f / (f + n) of its size. That leaves an error of
f n / (f + n), which is less than f however few the frames are.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rgbw_isp.calibration.series.sampling import Sampling, robust_spread
from rgbw_isp.model.maps import interpolation_matrix
from rgbw_isp.model.pattern import FixedPattern, repeated_rows, strips

_OUTLIER_SIGMAS = 6
_LINES_CROSSED, _REACH, _PATCH = 64, 3, 16
# Under these weights, chance could have given a part. Lines are few, so they need more.
_LEAST_LINE_WEIGHT, _LEAST_SITE_WEIGHT = 0.4, 0.1


class MeanNoise(NamedTuple):
    """The variance that temporal noise leaves in a plane's row means, column means and sites."""

    rows: float
    columns: float
    sites: float


def mean_noise(errors: Iterable[np.ndarray], height: int) -> MeanNoise:
    """From each frame's sample less the series' mean, scaled by the frame's share of that mean."""
    sums, frames = np.zeros(3), 0
    for error in errors:
        rows = error.mean(1, keepdims=True)
        rest = error - rows
        sums += np.mean(rows**2), np.mean(rest.mean(0) ** 2), np.vdot(rest, rest) / rest.size
        frames += 1
    of_rows, columns, sites = sums * frames / (frames - 1)
    # Over a whole column, more of the sites' own noise averages out than over the sample's rows.
    return MeanNoise(of_rows, max(columns - sites / len(error), 0) + sites / height, sites)


class Split(NamedTuple):
    pattern: FixedPattern
    defects: np.ndarray  # (H, W) bool
    # The standard deviations of the fixed rows, columns and sites, if the noise is known.
    spreads: tuple[float, float, float] | None


def _remove_medians(plane: np.ndarray, sampling: Sampling) -> list[np.ndarray]:
    """Take a block, rows and columns out of the plane, by medians that defects cannot move."""
    (down, across), (height, width) = sampling.period, plane.shape
    sample, numbers = sampling.of(plane), np.arange(height)[sampling.rows]
    block = np.empty((down, across), np.float32)
    for row, column in np.ndindex(block.shape):
        block[row, column] = np.median(sample[numbers % down == row, column::across])
    tiled = repeated_rows(block, width)
    some_rows, some_columns = (
        np.linspace(0, size - 1, min(size, _LINES_CROSSED)).astype(int) for size in plane.shape
    )
    crossed = plane[:, some_columns] - tiled[:, some_columns][np.arange(height) % down]
    rows = np.median(crossed - np.median(crossed, 0), 1)
    columns = np.median(plane[some_rows] - tiled[some_rows % down] - rows[some_rows, None], 0)
    rough = FixedPattern(block, rows, columns)
    for strip in strips(plane.shape):
        plane[strip] -= rough.over(strip, width)
    return [block, rows, columns]


def _bad_lines(offsets: np.ndarray, limit: float) -> np.ndarray:
    deviations = offsets - np.median(offsets)
    return abs(deviations) > max(_OUTLIER_SIGMAS * robust_spread(deviations), 2 * limit)


def _surroundings(plane: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The median of a square round each of these flat positions."""
    steps = np.arange(-_REACH, _REACH + 1)
    medians = [np.empty(0, plane.dtype)]
    for start in range(0, len(sites), 2**16):
        centres = np.unravel_index(sites[start : start + 2**16], plane.shape)
        rows, columns = (
            np.add.outer(places, steps).clip(0, size - 1)
            for places, size in zip(centres, plane.shape, strict=True)
        )
        squares = plane[rows[:, :, None], columns[:, None, :]].reshape(len(rows), -1)
        medians.append(np.sort(squares)[:, squares.shape[1] // 2])
    return np.concatenate(medians)


def _weight(variance: float, noise: float, least: float) -> float:
    weight = 1 - noise / variance if variance > 0 else 0.0
    return float(weight) if weight >= least else 0.0


class _Sites:
    """What is left of a plane without its lines, and how much noise each of its sites has.

    With `light`, the plane is a ratio, whose noise variance falls as 1 / light.
    """

    def __init__(
        self, plane: np.ndarray, sampling: Sampling, noise: float, light: np.ndarray | None
    ) -> None:
        self.plane, self.sampling, self.noise, self.light = plane, sampling, noise, light
        self.noise_by_light = noise / np.mean(1 / light[sampling.rows]) if light is not None else 0

    def remove_outliers(self, least_sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """Give lone sites their surroundings' value. Returns their positions and their excess."""
        plane, sample = self.plane, self.plane[self.sampling.rows]
        variance = max(robust_spread(sample) ** 2, self.noise, least_sigma**2)
        limit = _OUTLIER_SIGMAS * variance**0.5
        sites = np.concatenate(
            [
                strip.start * plane.shape[1] + np.flatnonzero(abs(plane[strip]) > limit)
                for strip in strips(plane.shape)
            ]
        )
        if self.light is not None:  # a dim site is noisier than the usual one
            own = self.noise_by_light / self.light.flat[sites]
            limit = _OUTLIER_SIGMAS * np.sqrt(variance + (own - self.noise).clip(min=0))
        # A glow or a speck of dust moves a site's neighbours too.
        excess = plane.flat[sites] - _surroundings(plane, sites)
        alone = abs(excess) > 0.8 * limit
        alone &= abs(plane.flat[sites]) > limit
        plane.flat[sites[alone]] -= excess[alone]
        return sites[alone], excess[alone]

    def shrink(self, fixed: float) -> None:
        for strip in strips(self.plane.shape):
            if self.light is None:
                self.plane[strip] *= np.float32(fixed / (fixed + self.noise) if fixed else 0)
            else:
                sure = self.light[strip] * np.float32(fixed)
                self.plane[strip] *= sure / (sure + np.float32(self.noise_by_light + 1e-30))


def _patch_means(plane: np.ndarray) -> np.ndarray:
    """Of squares that fill the plane, less their own row and column means."""
    down, across = (
        np.linspace(0, size, max(size // _PATCH, 1) + 1).astype(int) for size in plane.shape
    )
    bands = np.stack([plane[top:bottom].mean(0) for top, bottom in zip(down, down[1:])])  # noqa: B905, RUF007
    means = np.add.reduceat(bands, across[:-1], 1) / np.diff(across).astype(np.float32)
    return means - means.mean(0) - means.mean(1, keepdims=True) + means.mean()


def _add_patches(plane: np.ndarray, means: np.ndarray) -> None:
    down, across = (
        interpolation_matrix((np.arange(size) + 0.5) * count / size - 0.5, count)
        for size, count in zip(plane.shape, means.shape, strict=True)
    )
    plane += down @ (means @ across.T)


def _without_repeats(offsets: np.ndarray, good: np.ndarray, period: int) -> np.ndarray:
    """Take from the good lines what repeats with the block, and return that. Bad lines get 0."""
    repeats = np.zeros(period, np.float32)
    for phase in range(period):
        own = offsets[phase::period][good[phase::period]]
        repeats[phase] = own.mean() if len(own) else 0
    offsets[:] = (offsets - np.resize(repeats, len(offsets))) * good
    return repeats


def split_pattern(
    plane: np.ndarray,
    sampling: Sampling,
    noise: MeanNoise | None,
    limit: float,
    light: np.ndarray | None = None,
) -> Split:
    """The fixed pattern and the defects of an (H, W) float32 mean of frames, which is used up.

    A site is defective if it stands out from its surroundings surely, and by `limit` or more.
    If the `noise` is not known, only the block can be told from it.
    """
    block, rows, columns = _remove_medians(plane, sampling)
    bad_rows, bad_columns = _bad_lines(rows, limit), _bad_lines(columns, limit)
    plane[bad_rows], plane[:, bad_columns] = 0, 0
    rest = _Sites(plane, sampling, noise.sites if noise else 0.0, light)
    outliers, excess = rest.remove_outliers(least_sigma=limit / 50)
    is_defect = abs(excess) >= limit
    defects = np.zeros(plane.shape, bool)
    defects.flat[outliers[is_defect]] = defects[bad_rows] = defects[:, bad_columns] = True

    # Without the defects, means are safe, and they are more exact than the medians.
    down, across = block.shape
    by_phase = np.stack([plane[phase::down].mean(0) for phase in range(down)])
    by_both_phases = [by_phase[:, phase::across].mean(1) for phase in range(across)]
    places: np.ndarray = np.stack(by_both_phases, 1)
    more_rows = plane @ np.full(plane.shape[1], 1 / plane.shape[1], np.float32)
    more_columns = by_phase.mean(0)
    _without_repeats(more_rows, ~bad_rows, down)
    _without_repeats(more_columns, ~bad_columns, across)
    of_rows = _without_repeats(rows, ~bad_rows, down)
    block += places + of_rows.reshape(-1, 1)
    block += _without_repeats(columns, ~bad_columns, across)
    if noise is None:
        return Split(FixedPattern(block), defects, None)

    more = FixedPattern(places, more_rows, more_columns)
    for strip in strips(plane.shape):
        plane[strip] -= more.over(strip, plane.shape[1])
    lines, spreads = [], []
    for offsets, variance in (
        (rows + more_rows, noise.rows),
        (columns + more_columns, noise.columns),
    ):
        weight = _weight(np.mean(offsets**2), variance, _LEAST_LINE_WEIGHT)
        lines.append(offsets * np.float32(weight) if weight else None)
        spreads.append(float(np.sqrt(weight * np.mean(offsets**2))))

    variance, patches = float(np.mean(plane[sampling.rows] ** 2)), _patch_means(plane)
    weight = _weight(variance, noise.sites, _LEAST_SITE_WEIGHT)
    patch_noise = noise.sites * patches.size / plane.size
    patch_weight = _weight(np.mean(patches**2), patch_noise, _LEAST_LINE_WEIGHT)
    has_patches = patches.size >= _LINES_CROSSED and patch_weight > weight + _LEAST_SITE_WEIGHT
    rest.shrink(weight * variance)
    if has_patches:
        _add_patches(plane, patches * np.float32(patch_weight - weight))
    # An outlier is sure, so it is corrected in full.
    plane.flat[outliers[~is_defect]] += excess[~is_defect]
    sites = plane if weight or has_patches or not is_defect.all() else None
    site_spread = max(variance - noise.sites, 0) ** 0.5 if weight else 0.0
    return Split(
        FixedPattern(block, lines[0], lines[1], sites),
        defects,
        (spreads[0], spreads[1], site_spread),
    )
