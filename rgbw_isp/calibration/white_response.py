"""Estimating the W filter's response from the frame."""

import numpy as np

from rgbw_isp.calibration.blocks import filter_means, sample_blocks
from rgbw_isp.calibration.estimate import Estimate
from rgbw_isp.model.frame import CLIP_LEVEL
from rgbw_isp.model.layouts import PAPER_WHITE_RESPONSE, WHITE
from rgbw_isp.model.raw_image import RawImage

_MOST_BLOCKS, _ENOUGH_BLOCKS = 8192, 100
_LEAST_UNCLIPPED_SITES = 50
# The shape of a usual W response.
TYPICAL_WHITE = np.array(PAPER_WHITE_RESPONSE) + 0.5


def _typical_white(raw: RawImage) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From blocks across the frame: the samples of W sites, which of them saturated, and what a
    W of `TYPICAL_WHITE` would have recorded at each colour site if its block had one hue.
    """
    side = min(32, *raw.shape)
    blocks, filters, bounds = (
        sample_blocks(plane, side, 100)
        for plane in (raw.samples, raw.indices, raw.bounds)
        if plane is not None
    )
    means = filter_means(blocks, filters, WHITE)[0].clip(min=1e-6)
    gains = (means @ TYPICAL_WHITE)[:, None] / means
    predicted = blocks * np.take_along_axis(gains, filters.clip(max=WHITE - 1), 1)
    is_white = filters == WHITE
    return blocks[is_white], bounds[is_white] > 0, predicted[filters < WHITE]


def _response_despite_clipping(raw: RawImage) -> Estimate[np.ndarray] | None:
    """For a scene such as text on paper, where W saturates somewhere in every block.

    The scale of a typical response is the one whose predictions, once they are clipped as W was,
    have W's mean.
    """
    white, saturated, predicted = _typical_white(raw)
    unclipped = np.count_nonzero(~saturated)
    has_primaries = raw.layout.used[:WHITE] == list(range(WHITE))
    if not (has_primaries and saturated.any()) or unclipped < _LEAST_UNCLIPPED_SITES:
        return None
    level, scales = white[saturated].min(), np.geomspace(0.1, 10, 48, dtype=np.float32)
    means = [np.minimum(scale * predicted, level).mean(dtype=float) for scale in scales]
    scale = np.interp(white.clip(max=level).mean(dtype=float), means, scales, np.nan, np.nan)
    # The shape is only the typical one, so the error is mostly that of the shape.
    error = scale * np.hypot(0.2 * TYPICAL_WHITE.mean(), unclipped**-0.5)
    return Estimate(scale * TYPICAL_WHITE, float(error)) if np.isfinite(scale) else None


def guess_white_response(raw: RawImage) -> np.ndarray:
    """The paper's response or, if that would not explain W's saturating, a strong enough one."""
    if raw.bounds is not None and raw.layout.used[:WHITE] == list(range(WHITE)):
        white, saturated, predicted = _typical_white(raw)
        if saturated.mean() > 0.5 and (usual := np.median(predicted)) > 0:
            return TYPICAL_WHITE * max(1.3 * white[saturated].min() / usual, 1)
    return np.array(PAPER_WHITE_RESPONSE)


def estimate_white_response(raw: RawImage, clips: bool) -> Estimate[np.ndarray] | None:
    """The (r, g, b) for which W = r R + g G + b B, or None if the frame cannot show it.

    It regresses the mean W of small blocks on their mean R, G and B. Flat blocks count most,
    because the four means sample different sites. The error is that of the least certain of the
    three numbers.
    """
    side = min(12, *raw.shape)
    blocks, filters = (
        sample_blocks(plane, side, _MOST_BLOCKS) for plane in (raw.samples, raw.indices)
    )
    means, counts = filter_means(blocks, filters, WHITE + 1)
    usable = (counts > 0).all(1)
    for marks in (raw.missing, raw.bounds):
        if marks is not None:
            usable &= ~(sample_blocks(marks, side, _MOST_BLOCKS) > 0).any(1)
    unclipped = usable & (blocks.max(1) < CLIP_LEVEL)
    if raw.bounds is not None and unclipped.sum() < min(len(blocks) / 20, _ENOUGH_BLOCKS):
        return _response_despite_clipping(raw)
    usable = unclipped if clips and unclipped.any() else usable
    colors, white = means[usable, :WHITE].astype(float), means[usable, WHITE]
    if colors.sum() <= 0 or white.sum() <= 0:
        return None
    own_mean = np.take_along_axis(means, filters.clip(max=WHITE), 1)
    roughness = np.mean((blocks - own_mean)[usable] ** 2, 1)
    roughness += np.quantile(roughness, 0.1) + 1e-12

    # A grey scene shows only the sum of the three, so the rest is pulled to a typical shape.
    typical = TYPICAL_WHITE * white.sum() / (colors @ TYPICAL_WHITE).sum()
    weights = 1 / roughness
    for _ in range(4):
        gram = colors.T * weights @ colors
        pull = 1e-6 * np.trace(gram) + 0.03 * len(colors)
        response = np.linalg.solve(
            gram + pull * np.eye(3), colors.T * weights @ white + pull * typical
        )
        misfit = (colors @ response - white) ** 2 / roughness
        weights = 1 / roughness / (1 + misfit / (8 * np.median(misfit) + 1e-12))
    scatter = np.mean(weights * (colors @ response - white) ** 2)
    # However many blocks there are, the scene's colours leave some of the response to the pull.
    inverse = np.linalg.inv(gram + pull * np.eye(3))
    variances = np.diag(scatter * inverse + (0.2 * typical.mean() * pull) ** 2 * inverse @ inverse)
    return Estimate(response.clip(min=0), float(variances.max() ** 0.5))


def guess_clear_response(raw: RawImage) -> np.ndarray:
    """A W response for a sensor such as RCCB or RCCC, whose other filters cannot measure it.

    A clear site sees all that R, G and B do. Where that would leave too little green for any
    surface to be neutral, W was scaled, and the response is the one that makes the scene neutral.
    RCCC always gets that one, since it has no blue to say how green a neutral surface is.
    """
    side = min(12, *raw.shape)
    blocks, filters = (sample_blocks(plane, side, 1000) for plane in (raw.samples, raw.indices))
    means = filter_means(blocks, filters, WHITE + 1)[0]
    colors = means[:, [index for index in raw.layout.used if index < WHITE]]
    if not colors.size:
        return np.ones(3)
    could_be_grey = (colors.max(1) < 2.5 * colors.min(1)) & (blocks.max(1) < CLIP_LEVEL)
    could_be_grey &= means[:, WHITE] > max(0.2 * means[:, WHITE].mean(), 0)
    if not could_be_grey.any():
        return np.ones(3)
    ratios = means[could_be_grey, WHITE] / colors[could_be_grey].mean(1)
    if colors.shape[1] == 1:
        return np.full(3, np.quantile(ratios, 0.6) / 3)
    # With W = R + G + B, a ratio of 2 means no green, and 3 as much green as red and blue.
    if np.quantile(ratios, 0.9) > 2.6:
        return np.ones(3)
    return np.array(PAPER_WHITE_RESPONSE) * np.median(ratios)
