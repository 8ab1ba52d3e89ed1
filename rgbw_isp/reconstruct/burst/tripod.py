"""Frames that did not move at all, whose mean is simply a mosaic with less noise.

They add no new colours to a pixel, so they pose the demosaicer's problem and not the merger's. It
does about 1 dB better on them.
"""

import cv2
import numpy as np

from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.evidence import BLOCK
from rgbw_isp.reconstruct.burst.align import Alignment
from rgbw_isp.reconstruct.burst.brackets import clipped_share
from rgbw_isp.reconstruct.burst.grids import (
    POOLED_BLOCKS,
    at_every_pixel,
    block_means,
    grown,
    pooled,
)

_CAMERA_STILL = 0.15  # pixels
_LEAST_SHARE = 0.75  # of the other frames, or else the merger does better with them all
_LEEWAY = 0.005  # of the signal, for changes too small to see
_LEVELS = 12
_SHADOW = 0.02  # the signal for which the frames' weights are best


def _usual_at_level(values: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Most blocks have not changed, so their medians show by how much the stated noise is off."""
    order = np.argsort(level, None)
    groups = np.array_split(order, min(_LEVELS, 1 + order.size // 50))
    levels, medians = (
        [np.median(grid.flat[group]) for group in groups] for grid in (level, values)
    )
    return np.interp(level, levels, medians)


def _changes(raw: RawImage, exposure: float, reference: RawImage, top: float) -> np.ndarray:
    """Each block's mean change from the reference, its mean squared change, and its level."""
    change, base = raw.samples / np.float32(exposure), reference.samples.clip(max=top)
    change.clip(max=top, out=change)
    change -= base
    mean, level = block_means(change), block_means(base).clip(min=0)
    return np.array([mean, block_means(np.square(change, out=change)), level])


def _differing_blocks(changes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Site against site, which is a sharper test than any against an estimate.

    `noise` is the read variance and the shot factor of their difference.
    """
    mean, power, level = changes
    variance = noise[0] + noise[1] * level + 1e-9
    variance = (
        variance * _usual_at_level(power / variance, level).clip(0.7, 3) + (_LEEWAY * level) ** 2
    )
    drift = pooled(mean, 1) ** 2 - (_LEEWAY * level) ** 2
    return (
        (power > 2.2 * variance)
        | (pooled(power / variance, 1) > 1.35)
        | (drift > 4**2 * pooled(variance, 1) / (BLOCK**2 * POOLED_BLOCKS))
    )


class Tripod:
    """It is offered the reference first, and then the frames that are merged into it."""

    def __init__(self, reference: RawImage, ceiling: float) -> None:
        self.reference, self.reference_ceiling = reference, ceiling
        self.offered, self.taken, self.weights = 0, 0, 0.0
        self.ceiling = np.inf  # the least of the frames', at the reference's exposure
        self.noise: np.ndarray | float = 0.0  # the table of the weighted sum
        self.changed: np.ndarray | bool = False  # the blocks in which some frame differs

    def offer(self, alignment: Alignment) -> None:
        self.offered += 1
        raw, exposure = alignment.raw, alignment.exposure
        # The mean of samples that were cut off at black would be too bright, and hide that it is.
        is_cut = raw.bounds is not None and raw.bounds.min() < 0
        if is_cut or np.sqrt(np.mean(alignment.camera**2)) > _CAMERA_STILL:
            return
        self.ceiling = min(self.ceiling, alignment.ceiling / exposure)
        noise = raw.noise_table / [exposure**2, exposure]
        usual_noise = noise[raw.layout.used].mean(0)
        weight = 1 / (usual_noise @ [1, _SHADOW] + 1e-7)
        if not self.taken:
            self.unit, self.total, self.own_noise = weight, raw, usual_noise
        weight /= self.unit
        if self.taken:
            top = min(self.reference_ceiling, alignment.ceiling / exposure)
            changes = _changes(raw, exposure, self.reference, top)
            self.changed |= _differing_blocks(changes, usual_noise + self.own_noise)
            self._add(raw, weight / exposure)
        self.taken, self.weights = self.taken + 1, self.weights + weight
        self.noise = self.noise + weight**2 * noise

    def _add(self, raw: RawImage, factor: float) -> None:
        samples = cv2.scaleAdd(raw.samples, factor, self.total.samples)
        bounds = [each.bounds for each in (raw, self.total) if each.bounds is not None]
        total = self.total.replace(samples=samples, bounds=np.max(bounds, 0) if bounds else None)
        self.total = total if raw.missing is None else total.with_missing(raw.missing)

    def share(self, estimate: np.ndarray) -> np.ndarray | None:
        """How far the mean's picture holds at each pixel, or None if the camera was not still."""
        if self.taken < 2 or self.taken - 1 < _LEAST_SHARE * (self.offered - 1):
            return None
        holds = at_every_pixel(~grown(np.asarray(self.changed)), self.total.shape)
        return (
            holds if self.ceiling == np.inf else holds * (1 - clipped_share(estimate, self.ceiling))
        )

    def mean(self) -> RawImage:
        read_variance, shot = np.transpose(self.noise) / self.weights**2
        noise = Noise(np.sqrt(read_variance), shot)
        return self.total.replace(
            samples=self.total.samples / np.float32(self.weights), noise=noise
        )
