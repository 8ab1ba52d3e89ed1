"""Running a demosaicing method on a raw image."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.balance import color_cast
from rgbw_isp.correction.clipping import without_bounds
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.reconstruct.methods import METHODS
from rgbw_isp.reconstruct.settings import Settings


def settings_for(method: str, values: Mapping[str, Any]) -> Settings:
    """The method's settings, from those of `values` that it has and that are not None."""
    kind = METHODS[method].settings
    return kind(
        **{k: v for k, v in values.items() if k in kind.__dataclass_fields__ and v is not None}
    )


def _grain(raw: RawImage, rgb: np.ndarray) -> np.ndarray:
    """What the method took out of the mosaic, as (3, H, W) colourless grain."""
    responses, indices = raw.responses, raw.indices
    removed = raw.samples - raw.sensed(rgb)
    for marks in (raw.missing, raw.bounds):
        if marks is not None:
            removed[marks > 0] = 0
    gain = np.abs(responses).sum(1)[indices].clip(min=1e-6)
    return color_cast(raw)[:, None, None] * (removed / gain)


def grey_projection(raw: RawImage) -> np.ndarray:
    """The (3, 3) matrix that keeps a colour's samples, with only grey and the filters' own hues."""
    used = raw.layout.used
    seen = raw.responses[used]
    hues = np.vstack([np.ones(3), *(raw.responses[k] for k in used if k != WHITE)]).T
    return (hues @ np.linalg.pinv(seen @ hues) @ seen).astype(np.float32)


def evened(raw: RawImage) -> RawImage:
    """The mosaic that a method is given: with even noise, and with its blind sites missing."""
    even = raw.without_vignetting_gain()
    blind = [index for index in raw.layout.used if not raw.responses[index].any()]
    return even.with_missing(np.isin(raw.indices, blind)) if blind else even


def finished(raw: RawImage, even: RawImage, rgb: np.ndarray, grain: float) -> np.ndarray:
    """The colours of `raw`, from those that a method made of `even`. It may change `rgb`."""
    if raw.colors_seen < 3:
        rgb = np.tensordot(grey_projection(raw), rgb, 1)
    if grain:
        rgb += grain * _grain(without_bounds(even), rgb)
    if raw.vignetting is not None:
        rgb *= raw.vignetting
    return rgb


def reconstruct(method: str, raw: RawImage, settings: Settings, progress: Progress) -> np.ndarray:
    """(3, H, W) float32 colours."""
    even = evened(raw) if METHODS[method].uses_bounds else without_bounds(evened(raw))
    rgb = pkgutil.resolve_name(METHODS[method].function)(even, settings, progress)
    return finished(raw, even, rgb, settings.grain)
