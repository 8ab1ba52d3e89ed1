"""Estimating the W filter's response from the frame."""

import numpy as np

from rgbw_isp.calibration.blocks import filter_means, sample_blocks
from rgbw_isp.calibration.levels import CLIP_LEVEL
from rgbw_isp.model.layouts import PAPER_WHITE_RESPONSE, WHITE
from rgbw_isp.model.raw_image import RawImage

_MOST_BLOCKS = 8192


def estimate_white_response(raw: RawImage, clips: bool) -> np.ndarray | None:
    """The (r, g, b) for which W = r R + g G + b B, or None if the frame cannot show it.

    It regresses the mean W of small blocks on their mean R, G and B. Flat blocks count most,
    because the four means sample different sites.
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
    usable = unclipped if clips and unclipped.any() else usable
    colors, white = means[usable, :WHITE].astype(float), means[usable, WHITE]
    if colors.sum() <= 0 or white.sum() <= 0:
        return None
    own_mean = np.take_along_axis(means, filters.clip(max=WHITE), 1)
    roughness = np.mean((blocks - own_mean)[usable] ** 2, 1)
    roughness += np.quantile(roughness, 0.1) + 1e-12

    # A grey scene shows only the sum of the three, so the rest is pulled to a typical shape.
    typical = np.array(PAPER_WHITE_RESPONSE) + 0.5
    typical *= white.sum() / (colors @ typical).sum()
    weights = 1 / roughness
    for _ in range(4):
        gram = colors.T * weights @ colors
        pull = 1e-6 * np.trace(gram) + 0.03 * len(colors)
        response = np.linalg.solve(
            gram + pull * np.eye(3), colors.T * weights @ white + pull * typical
        )
        misfit = (colors @ response - white) ** 2 / roughness
        weights = 1 / roughness / (1 + misfit / (8 * np.median(misfit) + 1e-12))
    return response.clip(min=0)
