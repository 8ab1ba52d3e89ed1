"""Estimating how far a W filter is from any mix of R, G and B.

A real W also sees infrared, and wavelengths between the colours. So its ratio to the W that the
colour sites predict varies with the surface.
"""

from typing import NamedTuple

import numpy as np

from rgbw_isp.calibration.blocks import aligned_blocks
from rgbw_isp.calibration.estimate import Estimate
from rgbw_isp.calibration.white_response import TYPICAL_WHITE
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image

_CELL, _MOST_BLOCKS, _LEAST_BLOCKS = 8, 1000, 12
_LEAST_MISMATCH, _SIGMAS = 0.008, 4.0
# From about this mismatch on, a fitted response says more about the scene than about the filter.
_MISLEADING_MISMATCH = 0.04
# An offset can be told from a gain only if the levels differ by this many times their noise.
_LEAST_RANGE = 10
# Turns four cells into their mean and their differences across, down and diagonally.
_CONTRASTS = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 4


class WhiteMismatch(NamedTuple):
    response: np.ndarray  # the mix of R, G and B that W is to be matched to
    offset: float  # what W reads without light
    size: float  # the RMS of W's relative error; 0 if the frame shows that there is none
    scatter: float  # the RMS that noise and fine texture add to that error in a cell of 8x8 sites
    level: float  # W's mean, less the offset
    gain: float  # the factor that matches that mean to the colours


def _shared_error(errors: np.ndarray) -> tuple[Estimate[float], float]:
    """From W's relative errors in (blocks, 4) cells: their RMS without noise, and the noise's.

    It is what the four cells share, less what noise and fine texture make them differ by.
    """
    shared, across, down, diagonal = (errors @ _CONTRASTS).T ** 2
    # Two contrasts pick the calm blocks, which leaves the third an unbiased measure of the noise.
    weights = 1 / (across + down + 2 * np.median(across + down) + 1e-6)
    weights /= weights.sum()
    square = float(weights @ (shared - diagonal))
    error = 1.2 * float(np.linalg.norm(weights * diagonal))
    scatter = 2 * float(np.median(diagonal) / 0.455) ** 0.5
    # Points of light, which the filters sample unevenly, leave a part of the scatter shared.
    if square < max(_SIGMAS * error, _LEAST_MISMATCH**2, (scatter / 2) ** 2):
        return Estimate(0.0, error**0.5), scatter
    return Estimate(square**0.5, error / (2 * square**0.5)), scatter


def _fit(terms: np.ndarray, white: np.ndarray, floor: float) -> np.ndarray:
    """The factors of (blocks, n) terms that give W with the least robust relative error."""
    scale = weights = 1 / (white.clip(min=0) + floor)
    for _ in range(3):
        factors = np.linalg.lstsq(terms * weights[:, None], white * weights, rcond=1e-3)[0]
        misfit = ((terms @ factors - white) * scale) ** 2
        weights = scale / np.sqrt(1 + misfit / (4 * np.median(misfit) + 1e-12))
    return factors


def _sampled_cells(raw: RawImage, ceiling: float) -> np.ndarray:
    """(blocks, 4 cells, 4 filters): the mean R, G, B and W in blocks that are lit but unclipped."""
    # A margin of one cell keeps each block from being guided by the one that is laid beside it.
    blocks = [aligned_blocks(p, 2 * _CELL, _MOST_BLOCKS, _CELL) for p in (raw.samples, raw.indices)]
    samples, indices = (part.reshape(-1, 4 * _CELL) for part in blocks)
    means = mosaic_image.cell_means(samples, indices, raw.noise_table, _CELL, WHITE, ceiling)
    inner = means[: WHITE + 1].reshape(WHITE + 1, len(blocks[0]), 4, 4)[..., 1:3, 1:3]
    cells = inner.reshape(WHITE + 1, len(blocks[0]), 4).transpose(1, 2, 0).astype(float)
    return cells[np.isfinite(cells).all((1, 2)) & (cells.sum((1, 2)) > 0)]


def estimate_white_mismatch(
    raw: RawImage, ceiling: float, may_refit: bool
) -> Estimate[WhiteMismatch] | None:
    """For a mosaic with R, G, B and W sites. Only with `may_refit` can the response change."""
    cells = _sampled_cells(raw, ceiling)
    colors, white, response = cells[..., :WHITE], cells[..., WHITE], raw.responses[WHITE]
    if len(cells) < _LEAST_BLOCKS or white.sum() <= 0 or colors.sum() <= 0:
        return None
    floor = 0.1 * white.mean() + 1e-6

    def mismatch_of(response: np.ndarray, offset: float = 0.0) -> tuple[Estimate[float], float]:
        predicted, lit = colors @ response, white - offset
        level = (lit + predicted).mean(1, keepdims=True).clip(min=0) / 2 + floor
        return _shared_error(((lit - predicted) / level).clip(-0.7, 0.7))

    (found, scatter), offset = mismatch_of(response), 0.0
    if found.value:
        terms, levels = colors.mean(1), white.mean(1)
        if may_refit:
            response = _fit(terms, levels, floor).clip(min=0)
            found, scatter = mismatch_of(response)
        else:
            terms = terms @ response[:, None]
        *factors, constant = _fit(np.column_stack([terms, np.ones(len(terms))]), levels, floor)
        with_offset = np.clip(factors, 0, None) if may_refit else response
        has_range = np.ptp(np.quantile(levels, [0.1, 0.9])) > _LEAST_RANGE * scatter * levels.min()
        if has_range and mismatch_of(with_offset, constant)[0].value < found.value / 2:
            response, offset = with_offset, float(constant)
            found, scatter = mismatch_of(response, offset)
    level = float(white.mean() - offset)
    if may_refit and found.value:
        typical = TYPICAL_WHITE * level / (colors @ TYPICAL_WHITE).mean()
        pull = found.value**2 / (found.value**2 + _MISLEADING_MISMATCH**2)
        response = response + pull * (typical - response)
    gain = float((colors @ response).mean() / level) if level > 0 else 0
    if gain <= 0:
        return None
    return Estimate(WhiteMismatch(response, offset, found.value, scatter, level, gain), found.error)
