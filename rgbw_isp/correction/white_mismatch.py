"""Taking colour from the colour sites, and only detail from a W that is no mix of them.

W is multiplied by a smooth gain: the ratio of the W that the colour sites predict to the W that
is interpolated at those same sites. Both see the same detail, so that cancels.
"""

import functools

import numpy as np

from rgbw_isp.calibration.white_mismatch import WhiteMismatch
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image

# A narrow blur follows the surfaces' edges, and a wide one passes on less of the colours' noise.
# The best sigma, in sites, is about this many times the root of the scatter over the mismatch.
_WIDTH, _NARROWEST, _WIDEST = 5.0, 1.8, 10.0
_MOST_GAIN = 5
# The share of the mismatch that is left at the surfaces' edges.
_SHARE_LEFT = 0.15


def with_response(raw: RawImage, white_response: np.ndarray) -> RawImage:
    responses = raw.responses.copy()
    responses[WHITE] = white_response
    return raw.replace(responses=responses)


def without_white_offset(raw: RawImage, offset: float) -> RawImage:
    one_cell = np.ones((1, 1)), max(raw.shape)
    samples = mosaic_image.rescale_filter(raw.samples, raw.indices, WHITE, offset, *one_cell)
    return raw.replace(samples=samples)


def with_white_matched(raw: RawImage, mismatch: WhiteMismatch, ceiling: float) -> RawImage:
    """For a W without offset. Samples from `ceiling` up are clipped."""
    sigma = np.clip(_WIDTH * (mismatch.scatter / mismatch.size) ** 0.5, _NARROWEST, _WIDEST)
    side, table = 2 if sigma < 4 else 4, raw.noise_table
    mix = np.zeros((1, len(table)))
    mix[0, :WHITE] = raw.responses[WHITE]
    ratios = functools.partial(
        mosaic_image.guide_ratios,
        raw.samples,
        raw.indices,
        WHITE,
        mix,
        side=side,
        sigma=np.sqrt((sigma / side) ** 2 - 0.25),  # the cells themselves blur by half a side
        floor=0.01 * mismatch.level + 0.3 * np.sqrt(table[WHITE, 0]) + 1e-9,
        prior=mismatch.gain / mix.sum(),
    )
    (gains,) = ratios(high=ceiling)
    saturated = np.flatnonzero(raw.bounds is not None and raw.bounds > 0)
    if len(saturated):
        # Clipped samples of W are too low, so the gain that they give is an upper limit.
        np.minimum(gains, ratios()[0], out=gains)
    np.clip(gains, mismatch.gain / _MOST_GAIN, mismatch.gain * _MOST_GAIN, out=gains)
    samples = mosaic_image.rescale_filter(raw.samples, raw.indices, WHITE, 0, gains, side)
    # No gain can be measured at a saturated site, so its bound is that of a low one.
    lowest = raw.samples.flat[saturated] * mismatch.gain * np.exp(-2 * mismatch.size)
    samples.flat[saturated] = np.minimum(samples.flat[saturated], lowest)
    table[WHITE] *= mismatch.gain**2, mismatch.gain
    noise = Noise(np.sqrt(table[:, 0]).tolist(), table[:, 1].tolist())
    return raw.replace(samples=samples, noise=noise, white_doubt=_SHARE_LEFT * mismatch.size)
