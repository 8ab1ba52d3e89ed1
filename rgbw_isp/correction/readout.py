"""Undoing the patterns that a sensor adds: uneven gains, crosstalk and banding."""

import numpy as np

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image


def _with_clipped_kept(raw: RawImage, samples: np.ndarray) -> RawImage:
    """A bound stays at the level where the sensor clipped."""
    if raw.bounds is not None:
        np.copyto(samples, raw.samples, where=raw.bounds != 0)
    return raw.replace(samples=samples)


def without_site_pattern(
    raw: RawImage, gains: np.ndarray, crosstalk: float, ceiling: float
) -> RawImage:
    """Divide by a repeated block of `gains`, and give back the light that crossed between sites.

    Samples from `ceiling` up stay as they are, so that highlights still count as clipped.
    """
    offsets = np.zeros(raw.shape[0]), np.zeros(raw.shape[1])
    samples = mosaic_image.correct_readout(raw.samples, 1 / gains, crosstalk, offsets, ceiling)
    if raw.noise and crosstalk:
        louder = (1 + 4 * crosstalk) ** 2 + 4 * crosstalk**2
        read, shot = np.array(raw.noise.read) * louder**0.5, np.array(raw.noise.shot) * louder
        raw = raw.replace(noise=Noise(read.tolist(), shot.tolist()))
    return _with_clipped_kept(raw, samples)


def without_banding(
    raw: RawImage, area: Box, rows: np.ndarray, columns: np.ndarray, ceiling: float
) -> RawImage:
    """Subtract an offset from each row and each column of `area`."""
    part = area.of(raw.samples)
    samples = mosaic_image.correct_readout(part, np.ones((1, 1)), 0, (rows, columns), ceiling)
    if part.shape != raw.shape:
        samples, corrected = raw.samples.copy(), samples
        area.of(samples)[...] = corrected
    return _with_clipped_kept(raw, samples)
