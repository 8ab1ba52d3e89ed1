"""Samples that the sensor clipped, which still bound the light."""

import numpy as np

from rgbw_isp.calibration.area import picture_area
from rgbw_isp.calibration.clipping import depth_below_cut, white_saturation
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image

_CELL = 8


def mark_saturated(raw: RawImage, saturation: float = 1) -> RawImage:
    """Mark the W sites that saturated, as they do long before the colours.

    `saturation` is under 1 if the sensor is known to clip there.
    """
    level = white_saturation(raw, saturation)
    if level is None:
        return raw
    return raw.replace(bounds=((raw.indices == WHITE) & (raw.samples >= level)).view(np.int8))


def mark_cut(raw: RawImage, level: float) -> RawImage:
    """Mark the sites that the sensor cut off at `level`, at or just below black."""
    area = picture_area(raw)
    cut = np.zeros(raw.shape, bool)
    area.of(cut)[...] = area.of(raw.samples) <= level
    if raw.missing is not None:
        cut &= ~raw.missing
    return raw.replace(bounds=(0 if raw.bounds is None else raw.bounds) - cut.view(np.int8))


def with_cut_restored(raw: RawImage) -> RawImage:
    """Give each sample that was cut off its expected value, so that local means are true again."""
    if raw.bounds is None or raw.bounds.min() >= 0:
        return raw
    rows, columns = np.nonzero(raw.bounds < 0)
    table, filters, samples = raw.noise_table, raw.indices[rows, columns], raw.samples.copy()
    means = mosaic_image.cell_means(samples, raw.indices, table, _CELL)
    local = means[filters, rows // _CELL, columns // _CELL]
    sigma = np.sqrt(table[filters, 0]) + 1e-12
    samples[rows, columns] -= sigma * depth_below_cut((local - samples[rows, columns]) / sigma)
    return raw.replace(samples=samples, bounds=raw.bounds.clip(min=0))


def without_bounds(raw: RawImage) -> RawImage:
    """For a method that cannot use bounds. Saturated W sites are dropped if they can be spared."""
    raw = with_cut_restored(raw)
    if raw.bounds is None:
        return raw
    plain, saturated = raw.replace(bounds=None), raw.bounds > 0
    return plain.with_missing(saturated) if raw.can_spare_white and saturated.any() else plain
