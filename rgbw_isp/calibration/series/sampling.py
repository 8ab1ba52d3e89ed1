"""The rows of each frame that are kept in memory, for statistics over a long series."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rgbw_isp.model.layouts import Layout, Tile

# Enough to give a pair of frames' variance to 0.4%.
_SITES, _LEAST_ROWS = 2**17, 32
_SITES_A_CELL, _MOST_CELLS_A_SIDE = 1024, 7


class Exposure(NamedTuple):
    """One frame of a series."""

    name: str  # as a message would call it
    sample: np.ndarray  # its rows, as `Sampling.of` gives them


@dataclass(frozen=True, eq=False)
class Sampling:
    """A sensor's filters, and the choice of rows that stands for each of its frames."""

    layout: Layout
    indices: np.ndarray  # (H, W)

    @property
    def period(self) -> tuple[int, int]:
        """Of the patterns that repeat. Odd and even lines differ under any CFA."""
        rows, columns = self.layout.block.shape if isinstance(self.layout, Tile) else (1, 1)
        return math.lcm(rows, 2), math.lcm(columns, 2)

    @property
    def rows(self) -> slice:
        """Evenly spread, at a step that meets every row of the period."""
        step = max(min(self.indices.size // _SITES, len(self.indices) // _LEAST_ROWS), 1)
        while math.gcd(step, self.period[0]) > 1:
            step -= 1
        return slice(step // 2, None, step)

    def of(self, plane: np.ndarray) -> np.ndarray:
        return plane[self.rows].copy()

    def filter_means(self, sample: np.ndarray, usable: np.ndarray | None = None) -> np.ndarray:
        """(K,) means of a sample's `usable` sites. An unused filter gets the mean of them all."""
        filters = self.indices[self.rows]
        if usable is not None:
            filters, sample = filters[usable], sample[usable]
        counts, sums = (
            np.bincount(filters.ravel(), weights, self.layout.filters)
            for weights in (None, sample.ravel())
        )
        return np.where(counts > 0, sums / counts.clip(min=1), sums.sum() / counts.sum())


class Zones:
    """A sample's sites, in groups of one filter in one cell of the frame.

    Under a lens the sites of a zone get about the same light, and so they clip together.
    """

    def __init__(self, sampling: Sampling, defects: np.ndarray | None = None) -> None:
        filters, count = sampling.of(sampling.indices), sampling.layout.filters
        side = int(np.clip(math.isqrt(filters.size // _SITES_A_CELL), 1, _MOST_CELLS_A_SIDE))
        down, across = (np.arange(size) * side // size for size in filters.shape)
        labels = ((down[:, None] * side + across) * count + filters).astype(np.uint16).ravel()
        self._order = np.argsort(labels, kind="stable")
        if defects is not None:
            self._order = self._order[~sampling.of(defects).flat[self._order]]
        found, self._starts, self.sizes = np.unique(
            labels[self._order], return_index=True, return_counts=True
        )
        self.filters = found % count

    def grouped(self, sample: np.ndarray) -> np.ndarray:
        """A sample's values as floats, zone after zone."""
        return sample.take(self._order).astype(np.float32, copy=False)

    def means(self, grouped: np.ndarray) -> np.ndarray:
        return np.add.reduceat(grouped, self._starts, dtype=np.float32) / self.sizes

    def at_sites(self, by_zone: np.ndarray) -> np.ndarray:
        return by_zone.repeat(self.sizes)

    def variances(self, grouped: np.ndarray) -> np.ndarray:
        deviations = grouped - self.at_sites(self.means(grouped).astype(np.float32))
        return self.means(deviations * deviations) * self.sizes / (self.sizes - 1).clip(min=1)

    def by_filter(self, by_zone: np.ndarray, index: int) -> float:
        """The mean over one filter's sites."""
        own = self.filters == index
        return float(np.average(by_zone[own], weights=self.sizes[own]))


def robust_spread(deviations: np.ndarray) -> float:
    """The root mean square of the values that are not outliers."""
    sizes = abs(deviations).ravel()
    usual = sizes[sizes <= 3 * np.quantile(sizes, 0.9)]
    return float(np.sqrt(np.mean(np.square(usual), dtype=float)))
