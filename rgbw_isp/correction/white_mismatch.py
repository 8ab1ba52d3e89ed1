"""Taking colour from the colour sites, and only detail from a W that is no mix of them."""

import numpy as np

from rgbw_isp.calibration.white_mismatch import CELL
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image


def with_response(raw: RawImage, white_response: np.ndarray) -> RawImage:
    responses = raw.responses.copy()
    responses[WHITE] = white_response
    return raw.replace(responses=responses)


def with_white_matched(raw: RawImage, offset: float, gains: np.ndarray, doubt: float) -> RawImage:
    """The mosaic with W, less its offset, times the `gains` of its cells."""
    samples = mosaic_image.rescale_filter(raw.samples, raw.indices, WHITE, offset, gains, CELL)
    table, gain = raw.noise_table, np.median(gains[::7, ::7])
    table[WHITE] *= gain**2, gain
    noise = Noise(np.sqrt(table[:, 0]).tolist(), table[:, 1].tolist())
    return raw.replace(samples=samples, noise=noise, white_doubt=doubt)
