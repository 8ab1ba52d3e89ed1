"""`classic`: an edge-aware local fit, with no network. csrc/cpu/classic.h holds the method."""

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.balance import color_cast
from rgbw_isp.correction.clipping import with_cut_restored
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image
from rgbw_isp.reconstruct.settings import Settings

# Where W is saturated, the hue is taken over a Gaussian of this many cells of this many sites.
_HUE_SIGMA, _HUE_CELL = 0.75, 4
# The colour sites alone give false colours of up to about this share of the grey that saturates W.
_FALSE_COLOR = 0.4
_LEAST_HUE = 1e-4
_GREEN = np.array([0, 1, 0], np.float32)


def _saturated_sites(raw: RawImage, cast: np.ndarray) -> mosaic_image.SaturatedSites | None:
    """With the hues that the other filters show. A colour that they lack follows the `cast`."""
    others = [index for index in raw.layout.used if index != WHITE and raw.responses[index].any()]
    if raw.bounds is None or not others or not (mask := raw.bounds > 0).any():
        return None
    balanced = np.zeros(raw.responses.shape)
    balanced[others] = raw.responses[others] * cast
    pull_to_grey = 1e-4 * (np.eye(3) - 1 / 3)
    mix = cast[:, None] * np.linalg.pinv(balanced.T @ balanced + pull_to_grey) @ balanced.T
    hues = mosaic_image.guide_ratios(
        raw.samples, raw.indices, WHITE, mix, side=_HUE_CELL, sigma=_HUE_SIGMA, floor=1e-4, prior=1
    )
    return mosaic_image.SaturatedSites(mask, hues.clip(min=_LEAST_HUE), _HUE_CELL)


def classic(raw: RawImage, settings: Settings, progress: Progress) -> np.ndarray:
    raw = with_cut_restored(raw)
    # Sites that see no visible light are missing, and are filled in as if they were green ones.
    responses = np.where(raw.responses.any(1, keepdims=True), raw.responses, _GREEN)
    if (responses.sum(1) <= 0).any():
        raise InputError("the classic method needs filter responses whose sums are positive")
    # It takes detail to be grey, which it is only after white balance.
    cast = color_cast(raw)
    samples, indices, saturated = raw.samples, raw.indices, _saturated_sites(raw, cast)
    if saturated:
        samples = saturated.filled(samples, indices, responses)
    if raw.missing is not None:
        samples = mosaic_image.fill_sites(samples, indices, responses, raw.missing)
    rgb = mosaic_image.classic(samples, indices, responses * cast, raw.noise_table, cast)
    if saturated and raw.can_spare_white:
        return saturated.steadied(rgb, indices, responses, _FALSE_COLOR / responses[WHITE].sum())
    return rgb
