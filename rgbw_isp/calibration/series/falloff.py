"""The smooth fall of light across a flat: lens shading, and each filter's colour shading."""

import math

import numpy as np
from numpy.polynomial.legendre import legvander

from rgbw_isp.calibration.series.sampling import Sampling
from rgbw_isp.native import mosaic_image

_CELLS, _LEAST_CELL, _NODES, _HIGHEST_DEGREE = 40, 8, 33, 8
# Corners that get no light cannot be rescued.
_MOST_GAIN = 16


def _terms(down: np.ndarray, across: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """(rows, columns, terms) products of Legendre polynomials, at places from -1 to 1."""
    rows, columns = (legvander(places, _HIGHEST_DEGREE) for places in (down, across))
    return rows[:, None, degrees[:, 0]] * columns[None, :, degrees[:, 1]]


def _surface(values: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """A grid of the polynomial through cells' values, of the lowest degree that they call for.

    A higher degree would copy the flat's noise into every picture. NaN marks a cell to leave out.
    """
    most = [min(len(places) // 2, _HIGHEST_DEGREE) for places in (down, across)]
    pairs = [(i, j) for i, j in np.ndindex(most[0] + 1, most[1] + 1) if i + j <= _HIGHEST_DEGREE]
    degrees, known = np.array(sorted(pairs, key=sum)), np.isfinite(values)
    terms, wanted = _terms(down, across, degrees)[known], values[known]
    weights = np.ones(len(wanted))

    def fitted(count: int) -> tuple[np.ndarray, np.ndarray]:
        weighted = terms[:, :count].T * weights
        gram = weighted @ terms[:, :count] + 1e-9 * np.eye(count)
        found = np.linalg.solve(gram, weighted @ wanted)
        return found, wanted - terms[:, :count] @ found

    def cost(count: int) -> float:
        """Schwarz's criterion."""
        misfit = np.mean(weights * fitted(count)[1] ** 2) + 1e-10
        return len(wanted) * math.log(misfit) + count * math.log(len(wanted))

    by_degree = np.unique(np.searchsorted(degrees.sum(1), range(_HIGHEST_DEGREE + 1), "right"))
    counts = by_degree[by_degree <= max(len(wanted) // 3, 1)].tolist()
    for _ in range(3):  # dust and dead lines lose their say
        misfit = fitted(counts[-1])[1]
        weights = 1 / (1 + (misfit / (6 * np.median(abs(misfit)) + 1e-6)) ** 2)
    count, nodes = min(counts, key=cost), np.linspace(-1, 1, _NODES)
    return _terms(nodes, nodes, degrees[:count]) @ fitted(count)[0]


def measure_falloff(signal: np.ndarray, sampling: Sampling) -> tuple[np.ndarray, np.ndarray]:
    """A (nodes, nodes, K) grid of the gains that even out a flat, and its (K,) central levels.

    A filter that has no light gets the gains that the others share, and the level 0.
    """
    period, filters = math.lcm(*sampling.period), sampling.layout.filters
    side = period * math.ceil(max(max(signal.shape) / _CELLS, _LEAST_CELL) / period)
    means = mosaic_image.cell_means(signal, sampling.indices, np.zeros((filters, 2)), side)
    places = []
    for size in signal.shape:
        edges = np.append(np.arange(0, size, side), size)
        places.append((edges[:-1] + edges[1:]) / size - 1)
    lit = [index for index in range(filters) if (means[index] > 0).any()]
    brightest = np.nanquantile(means[lit], 0.9, axis=(1, 2), keepdims=True)
    shares = means[lit] / brightest
    logs = np.log(np.where(shares > 1 / _MOST_GAIN, shares, np.nan))
    seen = np.isfinite(logs).sum(0)
    shared = np.where(seen > 0, np.nansum(logs, 0) / seen.clip(min=1), np.nan)

    surfaces = np.repeat(_surface(shared, *places)[..., None], filters, 2)
    levels = np.zeros(filters)
    for index, own, scale in zip(lit, logs, brightest.ravel(), strict=True):
        surfaces[..., index] += _surface(own - shared, *places)
        levels[index] = scale * np.exp(surfaces[_NODES // 2, _NODES // 2, index])
    gains = np.exp((surfaces[_NODES // 2, _NODES // 2] - surfaces).clip(-10, 10))
    return gains.clip(1 / _MOST_GAIN, _MOST_GAIN).astype(np.float32), levels
