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

CELL = 4
_SCREENED_CELL, _MOST_BLOCKS, _LEAST_BLOCKS = 8, 1000, 12
_LEAST_MISMATCH, _SIGMAS = 0.008, 4.0
# From about this mismatch on, a fitted response says more about the scene than about the filter.
_MISLEADING_MISMATCH = 0.04
# The widths, in cells, of the blurs that measure the ratio from coarse to fine.
_SCALES = (4.0, 1.3, 0.45)
_CONTRASTS = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 4
_BOOST = 1.5
_VARIANCE_OVER_ROUGH = 11.0


class WhiteMismatch(NamedTuple):
    response: np.ndarray  # the mix of R, G and B that W is to be matched to
    offset: float  # what W reads without light
    size: float  # the RMS of W's relative error; 0 if the frame shows that there is none


def _shared_error(white: np.ndarray, predicted: np.ndarray, floor: float) -> tuple[float, float]:
    """The mean square of W's relative error in (blocks, 4) cells, and its standard error.

    It is what the four cells share, less what noise and fine texture make them differ by.
    """
    level = (white + predicted).mean(1, keepdims=True).clip(min=0) / 2 + floor
    errors = ((white - predicted) / level).clip(-0.7, 0.7)
    shared, across, down, diagonal = (errors @ _CONTRASTS).T ** 2
    # Two contrasts pick the calm blocks, which leaves the third an unbiased measure of the noise.
    weights = 1 / (across + down + 2 * np.median(across + down) + 1e-6)
    weights /= weights.sum()
    return float(weights @ (shared - diagonal)), float(np.linalg.norm(weights * diagonal) * 1.2)


def _fit(terms: np.ndarray, white: np.ndarray, floor: float) -> np.ndarray:
    """The factors of (blocks, n) terms that give W with the least robust relative error."""
    scale = weights = 1 / (white.clip(min=0) + floor)
    for _ in range(3):
        factors = np.linalg.lstsq(terms * weights[:, None], white * weights, rcond=1e-3)[0]
        misfit = ((terms @ factors - white) * scale) ** 2
        weights = scale / np.sqrt(1 + misfit / (4 * np.median(misfit) + 1e-12))
    return factors


def estimate_white_mismatch(
    raw: RawImage, ceiling: float, may_refit: bool
) -> Estimate[WhiteMismatch] | None:
    """For a mosaic with R, G, B and W sites. Only with `may_refit` can the response change."""
    side = 2 * _SCREENED_CELL
    samples, indices = (
        (
            aligned_blocks(plane, side, _MOST_BLOCKS).swapaxes(0, 1).reshape(side, -1)
            for plane in (raw.samples, raw.indices)
        )
        if min(raw.shape) >= side
        else (np.zeros((side, 0)),) * 2
    )
    means = mosaic_image.cell_means(
        samples, indices, raw.noise_table, _SCREENED_CELL, WHITE, ceiling
    )
    cells = means[: WHITE + 1].reshape(WHITE + 1, 2, means.shape[2] // 2, 2).transpose(2, 1, 3, 0)
    cells = cells.reshape(len(cells), 4, WHITE + 1).astype(float)
    cells = cells[np.isfinite(cells).all((1, 2)) & (cells.sum((1, 2)) > 0)]
    if len(cells) < _LEAST_BLOCKS:
        return None
    colors, white, response = cells[..., :WHITE], cells[..., WHITE], raw.responses[WHITE]
    floor = 0.1 * abs(white.mean()) + 1e-6

    def mismatch_of(response: np.ndarray, offset: float = 0.0) -> Estimate[float]:
        square, error = _shared_error(white - offset, colors @ response, floor)
        if square < max(_SIGMAS * error, _LEAST_MISMATCH**2):
            return Estimate(0.0, error**0.5)
        return Estimate(square**0.5, error / (2 * square**0.5))

    found, offset = mismatch_of(response), 0.0
    if not found.value:
        return Estimate(WhiteMismatch(response, 0.0, 0.0), found.error)
    terms = colors.mean(1) if may_refit else colors.mean(1) @ response[:, None]
    if may_refit:
        response = _fit(terms, white.mean(1), floor).clip(min=0)
        found = mismatch_of(response)
    *factors, constant = _fit(np.column_stack([terms, np.ones(len(terms))]), white.mean(1), floor)
    with_offset = np.clip(factors, 0, None) if may_refit else response
    if mismatch_of(with_offset, constant).value < found.value / 2:
        response, offset = with_offset, float(constant)
        found = mismatch_of(response, offset)
    if may_refit:
        typical = TYPICAL_WHITE * (white - offset).sum() / (colors @ TYPICAL_WHITE).sum()
        pull = found.value**2 / (found.value**2 + _MISLEADING_MISMATCH**2)
        response = response + pull * (typical - response)
    return Estimate(WhiteMismatch(response, offset, found.value), found.error)


def white_gains(raw: RawImage, mismatch: WhiteMismatch, ceiling: float) -> tuple[np.ndarray, float]:
    """For each cell of `CELL` sites a side, the gain that matches W to the colours; and the RMS
    relative error that they leave.

    The ratio is measured at three scales. Each finer one counts only where it differs from the
    last by more than noise explains.
    """
    table, blur = raw.noise_table, mosaic_image.blur
    means = mosaic_image.cell_means(raw.samples, raw.indices, table, CELL, WHITE, ceiling)
    predicted = sum(np.float32(share) * means[k] for k, share in enumerate(mismatch.response))
    white = means[WHITE] - np.float32(mismatch.offset)
    usable = np.isfinite(predicted + white)
    predicted, white = np.where(usable, predicted, 0), np.where(usable, white, 0)
    if not white.sum() > 0 < predicted.sum():
        return np.ones_like(white), mismatch.size
    mean_gain = predicted.sum() / white.sum()

    floor = np.float32(0.01 * white.mean())
    # Noise and fine texture differ from each cell to the next, and a surface's mismatch does not.
    rough = predicted - mean_gain * white
    rough -= blur(rough, _SCALES[-1])
    variance = rough * rough * np.float32(_VARIANCE_OVER_ROUGH)

    gains = np.full_like(white, mean_gain)
    for scale in _SCALES:
        light = blur(white, scale).clip(min=0) + floor
        step = blur(predicted - gains * white, scale)
        wider = 1.5 * scale + 1
        averaged_cells = max(4 * np.pi * scale**2, 1 + 4 * scale**2) if scale > 1 else 1.8
        noise = blur(variance, wider) * np.float32(_BOOST / averaged_cells)
        trust = (1 - noise / (blur(step * step, wider) + 1e-20)).clip(min=0)
        change = trust * step / light
        gains += change
    left = np.sqrt(np.sum(change * change * light) / light.sum()) / mean_gain
    return gains.clip(mean_gain / 5, 5 * mean_gain), float(left)
