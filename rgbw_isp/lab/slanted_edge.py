"""The modulation transfer function (MTF) from a slanted edge, by the method of ISO 12233.

Each row crosses the edge at another phase. Sorted by their distance from it, the pixels sample its
profile more finely than the grid does. The MTF is the spectrum of that profile's slope.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.signal.windows import tukey

from rgbw_isp.base.errors import InputError

_BIN = 0.25  # in pixels
_LEAST_SIDE, _LEAST_REACH = 12, 4
FREQUENCIES = np.linspace(0, 1, 201)  # in cycles a pixel


class Edge(NamedTuple):
    """An edge that runs down an image."""

    distances: np.ndarray  # (H, W): of each pixel from it, positive on its bright side
    angle: float  # from the nearest axis, in degrees


def runs_across(plane: np.ndarray) -> bool:
    """Whether the edge is nearer to horizontal than to vertical."""
    down = abs(np.mean(plane[-2:]) - np.mean(plane[:2])) * plane.shape[1]
    return bool(down > abs(np.mean(plane[:, -2:]) - np.mean(plane[:, :2])) * plane.shape[0])


def _no_edge(reason: str) -> InputError:
    return InputError(f"the box holds no usable edge: {reason}")


def locate_edge(plane: np.ndarray) -> Edge:
    """The one edge that crosses every row of an (H, W) plane."""
    if min(plane.shape) < _LEAST_SIDE:
        raise _no_edge(f"its sides must be {_LEAST_SIDE} pixels or more")
    step = np.median(plane[:, -3:].mean(1) - plane[:, :3].mean(1))
    noise = np.median(abs(np.diff(plane, axis=0)))
    if abs(step) <= max(4 * noise, 0.02 * abs(plane).max()):
        raise _no_edge("its two sides are equally bright")
    slopes = np.diff(plane, axis=1) / step
    rows, between = np.arange(len(plane)), np.arange(slopes.shape[1]) + 0.5
    centres = between[gaussian_filter1d(slopes, 2, axis=1).argmax(1)]
    line = np.polynomial.Polynomial.fit(rows, centres, 1)
    # The centroids are taken again in windows that follow the last fit.
    for reach in (16, 8, 8):
        offsets = ((between - line(rows)[:, None]) / reach).clip(-1, 1)
        weighted = slopes * np.cos(np.pi / 2 * offsets) ** 2
        centres = line(rows) + reach * (weighted * offsets).sum(1) / weighted.sum(1).mean()
        line = np.polynomial.Polynomial.fit(rows, centres, 1)
    # A lens bends a long edge, and noise would bend a short one.
    curve = np.polynomial.Polynomial.fit(rows, centres, min(max(len(rows) // 50, 1), 5))
    if np.std(centres - curve(rows)) > 1.5 or weighted.sum(1).mean() < 0.25:
        raise _no_edge("it must hold one straight edge and nothing else")
    slant = np.arctan(line.deriv()(0))
    distances = (np.arange(plane.shape[1]) - curve(rows)[:, None]) * np.cos(slant) * np.sign(step)
    if min(distances.max(1).min(), -distances.min(1).max()) < _LEAST_REACH:
        raise _no_edge(f"the edge must stay {_LEAST_REACH} pixels from its sides")
    return Edge(distances, abs(float(np.degrees(slant))))


def edge_profile(plane: np.ndarray, edge: Edge) -> tuple[np.ndarray, np.ndarray, float]:
    """Even distances, the plane's level at each, and the variance of the distances in a bin."""
    reach = min(np.median(edge.distances.max(1)), -np.median(edge.distances.min(1)))
    near = abs(edge.distances) <= reach
    distances, values = edge.distances[near], plane[near]
    _, bins, counts = np.unique(np.rint(distances / _BIN), return_inverse=True, return_counts=True)
    places, levels = (np.bincount(bins, part) / counts for part in (distances, values))
    if np.diff(places).max() > 2.2 * _BIN:
        raise _no_edge(
            f"at {edge.angle:.1f} degrees, its rows all cross it alike. Slant it by about 5 degrees"
        )
    count = int(min(-places[0], places[-1]) / _BIN)
    even = np.arange(-count, count + 1) * _BIN
    return even, CubicSpline(places, levels)(even), float(np.var(distances - places[bins]))


def transfer_function(distances: np.ndarray, levels: np.ndarray, blur: float) -> np.ndarray:
    """The MTF at `FREQUENCIES`, from what `edge_profile` gives."""
    slopes, places = np.diff(levels), distances[1:] - _BIN / 2
    rise = (levels - levels[:8].mean()) / (levels[-8:].mean() - levels[:8].mean())
    width = _BIN * np.count_nonzero(abs(gaussian_filter1d(rise, 1) - 0.5) < 0.3)
    # Far from the edge only slow changes, such as flare, are signal. The rest is noise.
    nearness = (2 - abs(places) / max(2 * width, 4)).clip(0, 1)
    slopes = nearness * slopes + (1 - nearness) * gaussian_filter1d(slopes, 1.5 / _BIN)
    waves = np.exp(-2j * np.pi * FREQUENCIES[:, None] * places)
    spectrum = abs(waves @ (slopes * tukey(len(slopes), 0.3)))
    # Taking differences and averaging in bins have both blurred it.
    lost = np.sinc(FREQUENCIES * _BIN) * np.exp(-2 * np.pi**2 * FREQUENCIES**2 * blur)
    return spectrum / spectrum[0] / lost


def frequency_at(mtf: np.ndarray, level: float) -> float | None:
    """Where the MTF first falls to this level, if it does."""
    below = int(np.argmax(mtf < level))
    if not below:
        return None
    return float(np.interp(level, mtf[[below, below - 1]], FREQUENCIES[[below, below - 1]]))
