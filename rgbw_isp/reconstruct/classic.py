"""`classic`: an edge-aware local fit, with no network. csrc/cpu/classic.h holds the method."""

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.balance import color_cast
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image
from rgbw_isp.reconstruct.settings import Settings


def classic(raw: RawImage, settings: Settings, progress: Progress) -> np.ndarray:
    # Sites that see no visible light are missing, and are filled in as if they were grey ones.
    blind = ~raw.responses.any(1, keepdims=True)
    raw = raw.replace(responses=np.where(blind, np.float32(1 / 3), raw.responses))
    if (raw.responses.sum(1) <= 0).any():
        raise InputError("the classic method needs filter responses whose sums are positive")
    samples = raw.samples
    if raw.missing is not None:
        samples = mosaic_image.fill_sites(samples, raw.indices, raw.responses, raw.missing)
    # It takes detail to be grey, which it is only after white balance.
    cast = color_cast(raw)
    return mosaic_image.classic(samples, raw.indices, raw.responses * cast, raw.noise_table, cast)
