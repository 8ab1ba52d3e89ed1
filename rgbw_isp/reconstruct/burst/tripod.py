"""Frames that did not move at all, whose mean is simply a mosaic with less noise.

They add no new colours to a pixel, so they pose the demosaicer's problem and not the merger's. It
does about 1 dB better on them.
"""

import cv2
import numpy as np

from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.reconstruct.burst.align import Alignment, Placement
from rgbw_isp.reconstruct.burst.brackets import clipped_share
from rgbw_isp.reconstruct.burst.grids import at_every_pixel, grown

_CAMERA_STILL, _SCENE_STILL = 0.15, 0.4  # pixels
_LEAST_SHARE = 0.75  # of the other frames, or else the merger does better with them all
_SHADOW = 0.02  # the signal for which the frames' weights are best


class Tripod:
    """It is offered the reference first, and then the frames that are merged into it."""

    def __init__(self) -> None:
        self.offered, self.taken, self.weights = 0, 0, 0.0
        self.ceiling = np.inf  # the least of the frames', at the reference's exposure
        self.noise: np.ndarray | float = 0.0  # the table of the weighted sum
        self.changed: np.ndarray | bool = False  # the blocks in which some frame differs

    def offer(self, alignment: Alignment, placement: Placement) -> None:
        self.offered += 1
        raw, exposure = alignment.raw, alignment.exposure
        # The mean of samples that were cut off at black would be too bright, and hide that it is.
        is_cut = raw.bounds is not None and raw.bounds.min() < 0
        if is_cut or np.sqrt(np.mean(alignment.camera**2)) > _CAMERA_STILL:
            return
        self.changed |= (placement.use < 0.9) | (abs(placement.motion).max(0) > _SCENE_STILL)
        self.ceiling = min(self.ceiling, alignment.ceiling / exposure)
        noise = raw.noise_table / [exposure**2, exposure]
        weight = 1 / (noise[raw.layout.used].mean(0) @ [1, _SHADOW] + 1e-7)
        if not self.taken:
            self.unit, self.total = weight, raw
        weight /= self.unit
        if self.taken:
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
