"""Aligning a frame with an estimate of the picture, to a small fraction of a pixel.

The frame's own samples are compared with what their filters would see of the moved estimate, so
the CFA biases nothing. Each step is one of Gauss-Newton on that error.
"""

from typing import NamedTuple

import numpy as np

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.evidence import BLOCK, BlockSums, Comparison
from rgbw_isp.reconstruct.burst.agreement import agreement, mean_square
from rgbw_isp.reconstruct.burst.camera_motion import fit_camera_motion, some_bands
from rgbw_isp.reconstruct.burst.flow import Flow
from rgbw_isp.reconstruct.burst.grids import (
    POOLED_BLOCKS,
    block_places,
    grown,
    looked_up,
    pooled,
    solved,
)
from rgbw_isp.reconstruct.learned.engine import site_codes, site_table

_CAMERA_STEPS, _LOCAL_STEPS = 3, 2
_POOLING = 1.2
# A block leaves the camera's motion only if that lowers the error by this many noise variances.
_LEAST_GAIN = 12.0
_LEAST_STEP = 0.05  # pixels; a smaller one is not worth the time
_ROUND_TRIP = 0.3  # pixels, by which a motion and its inverse may fail to cancel
_LEAST_READ_ELECTRONS = 2


class Placement(NamedTuple):
    """Grids on the reference: where its pixels lie in the frame, and how far that can be used."""

    motion: np.ndarray
    use: np.ndarray
    coverage: np.ndarray  # whether the frame has usable sites there at all


def _brightness_ratio(sums: BlockSums) -> float:
    """Of the frame over the estimate: a median of the blocks', by how sure each one is."""
    # Where some sites clipped, those that are left are too dark.
    whole = (sums.signal > 0) & (sums.sites >= 0.95 * sums.sites.max())
    if not whole.any():
        return 1.0
    signal, unrest = sums.signal[whole], mean_square(sums)[whole].clip(min=1)
    sureness = signal**2 / sums.weight.sum(0)[whole] / unrest**2
    errors = sums.pull.sum(0)[whole] / signal
    median = np.quantile(errors, 0.5, weights=sureness + 1e-20, method="inverted_cdf")
    return float(np.clip(1 + median, 0.5, 2))


def _with_read_noise(raw: RawImage) -> RawImage:
    """A bright frame shows none. A site would then weigh without limit where the estimate is 0."""
    read_variance, shot = raw.noise_table.T
    read = np.maximum(np.sqrt(read_variance), _LEAST_READ_ELECTRONS * shot)
    return raw.replace(noise=Noise(read, shot))


class Alignment:
    """One frame on its way into place. `comparison` holds its residuals at the current motion."""

    def __init__(
        self,
        raw: RawImage,
        exposure: float,
        ceiling: float,
        estimate: np.ndarray,
        comparison: Comparison,
    ) -> None:
        self.raw, self.exposure, self.ceiling = raw, exposure, ceiling
        self.estimate, self.comparison, self.sums = estimate, comparison, comparison.sums
        self.codes = site_codes(raw, Box(0, 0, *raw.shape))
        self.camera = self.motion = np.zeros((2, *comparison.grid), np.float32)

    @property
    def table(self) -> np.ndarray:
        """A longer exposure is a larger response, which puts the samples on one scale."""
        raw = _with_read_noise(self.raw)
        return site_table(raw.replace(responses=raw.responses * self.exposure))

    @property
    def precision(self) -> float:
        """Of a usual site."""
        sites, weight = self.sums.sites[::4, ::4], self.sums.weight[:, ::4, ::4].sum(0)
        return float(np.median(weight[sites > 0] / sites[sites > 0])) if sites.any() else 0.0

    def agreement(self, quieter: float) -> np.ndarray:
        shot = self.raw.noise_table[self.raw.layout.used, 1].mean() / self.exposure
        return agreement(self.sums, quieter, float(shot))

    def move_to(self, motion: np.ndarray, wanted: np.ndarray | bool = True) -> None:
        self.motion, sites = motion, (self.raw.samples, self.codes, self.table, self.ceiling)
        self.comparison.compare(*sites, self.estimate, motion, wanted)

    def _change_to(self, motion: np.ndarray) -> None:
        self.move_to(motion, grown((motion != self.motion).any(0)))

    def follow_camera(self, start: np.ndarray) -> None:
        """Settle the motion that the whole frame shares, and its exposure."""
        self.camera, grid = start, self.comparison.grid
        bands, wanted = some_bands(grid), np.zeros(grid, bool)
        wanted[bands] = True
        for _ in range(_CAMERA_STEPS):
            self.move_to(self.camera, wanted)
            sums = BlockSums(*(part[..., bands, :] for part in self.sums))
            # Blocks that fit badly, or that pull hard their own way, count for less.
            weight = 1 / mean_square(sums).clip(min=1)
            own_gain = (solved(sums.slopes, sums.slope_pull, 1) * sums.slope_pull).sum(0)
            weight /= 1 + weight * own_gain / _LEAST_GAIN
            step = fit_camera_motion(weight * sums.slopes, weight * sums.slope_pull, grid)
            self.camera = self.camera + step
            self.exposure *= _brightness_ratio(sums)
        self.move_to(self.camera)

    def _local_step(self) -> None:
        """Move the blocks whose neighbourhood clearly asks for it, as parallax does."""
        weight = 1 / mean_square(self.sums).clip(min=1)
        slopes = pooled(weight * self.sums.slopes, _POOLING)
        pull = pooled(weight * self.sums.slope_pull, _POOLING)
        step = solved(slopes, pull, 0.1)
        gain = (step * pull).sum(0) * POOLED_BLOCKS * _POOLING**2
        share = 1 - _LEAST_GAIN / gain.clip(min=_LEAST_GAIN)
        step = share * step.clip(-1, 1)
        self._change_to(self.motion + step * (abs(step).max(0) > _LEAST_STEP))

    def _misfit(self) -> np.ndarray:
        return pooled(self.sums.square, _POOLING) / (pooled(self.sums.sites, _POOLING) + 1e-3)

    def follow_scene(self, flow: Flow, quieter: float) -> None:
        """Where the camera's motion does not fit, try the optical flow, and keep the better."""
        self._local_step()
        shared, misfit, sites = self.motion, self._misfit(), self.sums.sites.copy()
        differs = abs(flow.local - shared).max(0) > 1
        tried = differs & grown(self.agreement(quieter) < 1, 2)
        if tried.any():
            self._change_to(np.where(tried, flow.local, shared))
            for _ in range(_LOCAL_STEPS):
                self._local_step()
            # Leaving the frame is no way to fit it.
            better = (self._misfit() < 0.9 * misfit) & (self.sums.sites >= sites / 2)
            self._change_to(np.where(tried & ~better, shared, self.motion))
        self._local_step()

    def _inverse_motion(self, use: np.ndarray) -> np.ndarray:
        back = -looked_up(self.camera, -self.camera)
        # Blocks that move on their own claim the places that they come from.
        own = (use > 0.5) & (abs(self.motion - self.camera).max(0) > 1)
        places = (block_places(use.shape)[:, own] + self.motion[:, own] / BLOCK).round().astype(int)
        rows, columns = places.clip(0, np.array(use.shape)[:, None] - 1)
        back[:, rows, columns] = -self.motion[:, own]
        return -looked_up(self.motion, back)

    def placement(self, use: np.ndarray) -> Placement:
        """From the frame's side to the reference's. What it hides or reveals finds no way back."""
        back = self._inverse_motion(use)
        coverage = (self.sums.sites * (2 / BLOCK**2)).clip(max=1)
        found = looked_up(np.stack([*self.motion, use, coverage]), back)
        returns = abs(found[:2] + back).max(0) < _ROUND_TRIP
        places = block_places(use.shape) + back / BLOCK + 0.5
        inside = ((places >= 0) & (places <= np.array(use.shape)[:, None, None])).all(0)
        return Placement(back, found[2] * returns, found[3] * inside)
