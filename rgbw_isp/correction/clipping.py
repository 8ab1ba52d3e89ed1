"""Samples that the sensor clipped, which still bound the light."""

import numpy as np

from rgbw_isp.calibration.clipping import white_saturation
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage


def mark_saturated(raw: RawImage) -> RawImage:
    """Mark the W sites that saturated, as they do long before the colours."""
    level = white_saturation(raw)
    if level is None:
        return raw
    return raw.replace(bounds=((raw.indices == WHITE) & (raw.samples >= level)).view(np.int8))


def without_bounds(raw: RawImage) -> RawImage:
    """For a method that cannot use bounds: saturated W sites are dropped, if they can be spared."""
    if raw.bounds is None:
        return raw
    plain = raw.replace(bounds=None)
    return plain.with_missing(raw.bounds > 0) if raw.can_spare_white else plain
