"""Frames that did not move at all, whose mean is simply a mosaic with less noise.

They add no new colours to a pixel, so they pose the demosaicer's problem and not the merger's. It
does about 1 dB better on them.
"""

import cv2
import numpy as np

from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.evidence import BLOCK
from rgbw_isp.reconstruct.burst.align import Alignment, Placement
from rgbw_isp.reconstruct.burst.grids import grown

_CAMERA_STILL, _SCENE_STILL = 0.15, 0.4  # pixels
_SAME_LIGHT = 0.05
_LEAST_SHARE = 0.75  # of the other frames, or else the merger does better with them all


class Tripod:
    def __init__(self, reference: RawImage) -> None:
        self.total, self.frames, self.others = reference, 1, 0
        self.changed: np.ndarray | bool = False  # the blocks in which some frame differs

    def offer(self, alignment: Alignment, placement: Placement) -> None:
        """Add a frame that is being merged, if it lies exactly on the reference."""
        self.others += 1
        raw, total = alignment.raw, self.total
        # The mean of samples that were cut off at black would be too bright, and hide that it is.
        is_cut = raw.bounds is not None and raw.bounds.min() < 0
        moved = np.sqrt(np.mean(alignment.camera**2)) > _CAMERA_STILL
        if is_cut or moved or abs(alignment.exposure - 1) > _SAME_LIGHT:
            return
        self.changed |= (placement.use < 0.9) | (abs(placement.motion).max(0) > _SCENE_STILL)
        samples = cv2.scaleAdd(raw.samples, 1 / alignment.exposure, total.samples)
        bounds = [each.bounds for each in (raw, total) if each.bounds is not None]
        total = total.replace(samples=samples, bounds=np.max(bounds, 0) if bounds else None)
        self.total = total if raw.missing is None else total.with_missing(raw.missing)
        self.frames += 1

    def share(self) -> np.ndarray | None:
        """How far the mean's picture holds at each pixel, or None if the camera was not still."""
        if not self.others or self.frames - 1 < _LEAST_SHARE * self.others:
            return None
        holds = (~grown(np.asarray(self.changed))).astype(np.float32)
        height, width = self.total.shape
        return cv2.resize(holds, None, fx=BLOCK, fy=BLOCK)[:height, :width]

    def mean(self) -> RawImage:
        noise, frames = self.total.noise or Noise(), self.frames
        quieter = Noise(np.divide(noise.read, frames**0.5), np.divide(noise.shot, frames))
        return self.total.replace(samples=self.total.samples / frames, noise=quieter)
