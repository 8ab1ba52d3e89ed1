"""A mosaic as a network does best with it."""

from typing import Any

import numpy as np

from rgbw_isp.calibration.balance import color_cast, limited_cast
from rgbw_isp.correction.clipping import without_bounds
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.nn.packed import load_packed


def with_cast(frame: Frame) -> Frame:
    """Tell a mosaic, whose noise is known, what its sensor makes of the scene's white."""
    raw, neutral = frame.raw, frame.shot.neutral
    if raw.colors_seen < 3 or frame.encoding != "linear":
        return frame
    if neutral is not None:
        return frame.with_raw(cast=limited_cast(neutral))
    # Without shot noise the samples are not a sensor's, and are most likely balanced already.
    return frame.with_raw(cast=color_cast(raw)) if raw.noise_table[:, 1].any() else frame


def network_input(weights: Any, raw: RawImage) -> tuple[RawImage, np.ndarray | None]:
    """The mosaic to give these weights, and any factors that their R, G and B then need.

    The networks expect detail to be mostly grey, so they are asked for white-balanced colours.
    """
    if raw.bounds is None and raw.cast is None:
        return raw, None
    # Weights of version 1 know no bounds, and must keep giving the pictures that they gave.
    if load_packed(weights, "demosaicer").feature_limit == np.inf or raw.colors_seen < 3:
        return without_bounds(raw), None
    if raw.cast is None or (raw.cast == 1).all():
        return raw, None
    cast = raw.cast.astype(np.float32)
    return raw.replace(responses=raw.responses * cast, cast=None), cast
