"""Estimating the offsets of whole rows and columns from one frame.

Cut the rows into segments, and take each segment's mean. Down the frame, those means are the
scene's profile plus the rows' offsets. The offsets are the same in every segment, and the scene is
not. So in each window of rows, and at each vertical frequency, the segments are averaged with
weights that favour those where the scene is flat, and a Wiener filter keeps the share of that
average which is banding.

A scene's detail is mostly one of brightness, so each filter shows it in proportion to its level.
An offset is the same under every filter. What the filters show beyond brightness is therefore one
more series, which is flat even where the scene is not.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rgbw_isp.calibration.estimate import Estimate
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.mosaic_image import line_moments

_WINDOW, _SEGMENT = 32, 32
_MOST_SEGMENTS = 40
# A first look at this many windows and segments decides whether there is any banding.
_SCREENED_WINDOWS, _SCREENED_SEGMENTS = 12, 16
_SIGMAS, _LEAST_SHARE_OF_LINES, _LEAST_BEYOND_BRIGHTNESS = 4.0, 0.5, 0.3
# Fainter banding than these shares of the read noise and of the mean level does not show, and any
# scene's own stripes are as strong.
_LEAST_OF_READ, _LEAST_OF_LEVEL = 0.15, 0.005

_STEPS = np.arange(_WINDOW)
_COSINES = np.cos(np.pi * np.outer(_STEPS[1:], _STEPS + 0.5) / _WINDOW) * (2 / _WINDOW) ** 0.5
_COSINES = _COSINES.astype(np.float32)
# Averages the power of neighbouring frequencies.
_NEARBY = np.exp(-0.5 * (np.subtract.outer(_STEPS[1:], _STEPS[1:]) / (1 + _STEPS[1:] / 5)) ** 2)
_NEARBY = (_NEARBY / _NEARBY.sum(0)).astype(np.float32)


class Banding(NamedTuple):
    offsets: np.ndarray  # of each line; all zero if the frame shows that there is no banding
    sigma: float  # of the true offsets, of which `offsets` is the part that can be told


class _Spectra(NamedTuple):
    """Of the segments' means: (series, windows, frequencies), and the noise's share of each.

    The series run from one side of the frame to the other.
    """

    terms: np.ndarray
    noise: np.ndarray  # infinite for a window that says nothing


class _Lines(NamedTuple):
    """(segments, windows, lines) sums over some of the sites of each line."""

    excess: np.ndarray  # of the samples, over the window's level
    sites: np.ndarray
    variance: np.ndarray  # of one site in the window; infinite if the window says nothing
    level: np.ndarray  # of the window


def _lines_of_filters(
    raw: RawImage, down: bool, starts: np.ndarray, most_segments: int, ceiling: float
) -> list[_Lines]:
    """In the windows of rows that begin at `starts` or, with `down`, of columns."""
    size = raw.shape[0 if down else 1]
    length = min(_SEGMENT, size // 4)
    places = np.linspace(0, size - length, min(size // length, most_segments))
    moments = line_moments(raw.samples, raw.indices, len(raw.responses), down, places, length)
    filters = []
    for index in raw.layout.used:
        counts, sums, squares = sliding_window_view(moments[index], _WINDOW, 2)[:, :, starts]
        level = sums.sum(2, keepdims=True) / counts.sum(2, keepdims=True).clip(min=1)
        read, shot = raw.noise_table[index]
        variance = read + shot * level.clip(min=0) + 1e-14
        is_clipped = level + 2 * np.sqrt(variance) > ceiling
        # An offset leaves its line as smooth as the others. A row of stars or of text does not.
        sites = counts.clip(min=1)
        rough = squares / sites - (sums / sites) ** 2
        most, usual, least = (pick(rough, 2, keepdims=True) for pick in (np.max, np.mean, np.min))
        is_uneven = (most > 3 * (usual + variance)) | (most > 20 * (least + variance))
        variance[is_clipped | is_uneven] = np.inf
        filters.append(_Lines(sums - counts * level, counts, variance, level))
    return filters


def _in_every_line(filters: list[_Lines]) -> list[_Lines]:
    """A filter that is not in every row cannot tell those rows' offsets from its colour."""
    if whole := [lines for lines in filters if lines.sites.all(2).mean() > 0.5]:
        return whole
    excess, count, variance, level = (np.sum(part, 0) for part in zip(*filters, strict=True))
    return [_Lines(excess, count, variance / len(filters), level / len(filters))]


def _beyond_brightness(filters: list[_Lines]) -> _Lines:
    """The offsets of a least-squares fit, in each line, of `level * brightness + offset`."""
    excess, count, variance, level = map(np.array, zip(*filters, strict=True))
    weight = count / variance
    slope = (weight * level).sum(0) / ((weight * level**2).sum(0) + 1e-20)
    worth = (1 - slope * level) / variance
    # As sites of unit variance. Where the filters' levels are equal, there are none.
    sites = (worth * count).sum(0)
    sites[sites < 1e-3 * weight.sum(0)] = 0
    return _Lines((worth * excess).sum(0), sites, np.ones_like(level[0]), level[0])


def _spectra(series: list[_Lines]) -> _Spectra:
    excess, count, variance, _ = (
        np.stack(parts, 1).reshape(-1, *parts[0].shape[1:]) for parts in zip(*series, strict=True)
    )
    terms = excess / count.clip(min=1) @ _COSINES.T
    noise = variance * np.mean(1 / count.clip(min=1), 2, keepdims=True)
    # Far less power than the noise has shows an area that is clipped or painted over.
    usable = count.all(2, keepdims=True) & (np.mean(terms**2, 2, keepdims=True) > 0.2 * noise)
    return _Spectra(terms, np.where(usable, noise + 1e-14, np.inf).astype(np.float32))


def _weights(spectra: _Spectra, sigma: float) -> np.ndarray:
    """The inverse of the power that scene and noise add to each term."""
    common = np.zeros_like(spectra.terms[0])
    for _ in range(3):
        power = (spectra.terms - common) ** 2 @ _NEARBY
        weights = 1 / np.maximum(power, spectra.noise)
        common = _common(spectra.terms, weights, sigma)
    return weights


def _common(terms: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    return (weights * terms).sum(0) / (weights.sum(0) + 1 / sigma**2)


def _shared_variance(first: np.ndarray, second: np.ndarray) -> Estimate[float]:
    """Of what two lists of numbers have in common. Medians keep a few large ones from counting."""
    together, apart = (
        float(np.median(abs(values))) ** 2 / 0.455 / 4
        for values in (first + second, first - second)
    )
    return Estimate(together - apart, 2.3 * apart * (2 / first.size) ** 0.5)


def _sigma(spectra: _Spectra, least: float, most: float) -> Estimate[float] | None:
    """Of the offsets, from how alike the frame's two sides are at the higher frequencies."""
    terms, weights = spectra.terms, _weights(spectra, most)
    sides = slice(len(terms) // 2), slice(len(terms) // 2, None)
    first, second = (_common(terms[side], weights[side], 1e3) for side in sides)
    doubt = np.sum([1 / (weights[side].sum(0) + 1e-6) for side in sides], 0)
    is_high = _STEPS[1:] > _WINDOW // 4
    clear = is_high & (doubt < min(2 * np.median(doubt[:, is_high]), 4 * most**2))
    if clear.sum() < 20:
        return None
    found = _shared_variance(first[clear], second[clear])
    # Planks and fences fill all frequencies too, but only a few lines.
    bends = (np.diff(side[clear.any(1)] @ _COSINES, 2) / 6**0.5 for side in (first, second))
    is_in_every_line = _shared_variance(*bends).value > _LEAST_SHARE_OF_LINES * found.value
    if not (is_in_every_line and _SIGMAS * found.error + least**2 < found.value < most**2):
        return Estimate(0.0, found.error**0.5)
    sigma = found.value**0.5
    return Estimate(
        sigma, float(np.hypot(found.error / sigma / 2, 1.15 * sigma / clear.sum() ** 0.5))
    )


def _is_brightness(plain: _Spectra, beyond_brightness: _Spectra, sigma: float) -> bool:
    """Whether the stripes are clearly missing beyond brightness, as those of planks are."""
    stripes = _common(plain.terms, _weights(plain, sigma), sigma)
    weighted = _weights(beyond_brightness, sigma) * stripes
    expected, found = np.sum(weighted * stripes), np.sum(weighted * beyond_brightness.terms)
    return bool(found + 2 * np.sqrt(expected) < _LEAST_BEYOND_BRIGHTNESS * expected)


def _line_banding(raw: RawImage, down: bool, ceiling: float) -> Estimate[Banding] | None:
    lines = raw.shape[1 if down else 0]
    offsets = np.zeros(lines, np.float32)
    if min(raw.shape) < _WINDOW:
        return None
    last, table = lines - _WINDOW, raw.noise_table[raw.layout.used]
    starts = np.linspace(0, last, min(lines // _WINDOW, _SCREENED_WINDOWS)).astype(int)
    level = max(float(raw.samples[::7, ::61].mean()), 0)
    least = max(_LEAST_OF_READ * float(table[:, 0].mean()) ** 0.5, _LEAST_OF_LEVEL * level)
    # Stripes far stronger than the noise are the scene's.
    most = 3 * float(np.sqrt(table @ [1, level]).max()) + 1e-4
    filters = _lines_of_filters(raw, down, starts, _SCREENED_SEGMENTS, ceiling)
    plain = _spectra(_in_every_line(filters))
    sigma = _sigma(plain, least, most)
    if sigma is None:
        return None
    if not sigma.value or _is_brightness(
        plain, _spectra([_beyond_brightness(filters)]), sigma.value
    ):
        return Estimate(Banding(offsets, 0.0), sigma.error)

    starts = np.linspace(0, last, -(-2 * last // _WINDOW) + 1).astype(int)
    filters = _lines_of_filters(raw, down, starts, _MOST_SEGMENTS, ceiling)
    spectra = _spectra([*_in_every_line(filters), _beyond_brightness(filters)])
    weights = _weights(spectra, sigma.value)
    common = _common(spectra.terms, weights, sigma.value)
    # What is too strong for banding is an edge that crosses the whole frame.
    common /= 1 + (common / (3.5 * sigma.value)) ** 8
    rows, taper = (starts[:, None] + _STEPS).ravel(), np.sin(np.pi * (_STEPS + 0.5) / _WINDOW) ** 2
    sums = np.bincount(rows, (common @ _COSINES * taper).ravel())
    offsets[:] = sums / np.bincount(rows, np.tile(taper, len(starts)))
    return Estimate(Banding(offsets, sigma.value), sigma.error)


def estimate_banding(raw: RawImage, area: Box, ceiling: float) -> list[Estimate[Banding] | None]:
    """Of the rows and of the columns of `area`. Samples clip at `ceiling`."""
    samples, indices = (np.ascontiguousarray(area.of(p)) for p in (raw.samples, raw.indices))
    part = RawImage(samples, raw.layout, indices, raw.responses, raw.noise)
    return [_line_banding(part, down, ceiling) for down in (False, True)]
