"""Estimating the noise of a mosaic from the mosaic alone, for any CFA.

In an 8x8 block, smooth brightness and a colour gradient explain everything but noise and fine
texture. What they leave in the low, middle and high spatial frequencies is independent under white
noise, so each band gets one job: the low band picks flat blocks, the high band measures the noise
in them, and the middle band shows how much of that measurement is really texture.
"""

import numpy as np

from rgbw_isp.base.notes import note
from rgbw_isp.calibration import clipping
from rgbw_isp.calibration.area import picture_area
from rgbw_isp.calibration.blocks import filter_means, sample_blocks
from rgbw_isp.calibration.estimate import Estimate
from rgbw_isp.calibration.levels import CLIP_LEVEL
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage

_SIDE = 8
_MOST_BLOCKS = 3600
_BRIGHTNESS_BINS = 8
_MOST_TIES = 20
# The share of a photograph's middle-band texture power that remains in the high band.
_TEXTURE_FALL_OFF = 0.4
# Clean photographs hold white grain up to about this share of their mean level, or this sigma if
# that is less. No statistic of a mosaic tells it from noise, so noise that faint is left alone.
_GRAIN_SHARE, _GRAIN_SIGMA = 0.02, 0.006
# Texture grows with brightness as shot noise does, so that model must fit better by this much.
_SHOT_EVIDENCE = 0.015

UNMEASURED_NOISE = (
    "no part of the frame shows its noise, so it is taken as having none. Pass --noise if that is "
    "wrong"
)


def _cosine_basis() -> tuple[np.ndarray, np.ndarray]:
    """The orthonormal 2-D DCT as (64, 64) rows, and each row's total frequency."""
    steps = np.arange(_SIDE)
    waves = np.cos(np.pi * np.outer(steps, steps + 0.5) / _SIDE)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves).astype(np.float32), np.add.outer(steps, steps).ravel()


_BASIS, _FREQUENCY = _cosine_basis()


def _shows_noise(blocks: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """Clipping and paint hide noise. They show as many samples at a block's very top or bottom.

    The samples that are `cut` off at black do not count, unless they leave too few.
    """
    at_ends = (blocks == blocks.max(1, keepdims=True)) | (blocks == blocks.min(1, keepdims=True))
    at_limits = (blocks == blocks.max()) | (blocks == blocks.min())
    varied = ((at_ends & ~cut).sum(1) < _MOST_TIES) & ((at_limits & ~cut).sum(1) < 3)
    return varied & (cut.mean(1) < 0.75)


def _noise_of_a_drawing(blocks: np.ndarray) -> Estimate[Noise] | None:
    """No block shows noise. There is none, unless that is so because the frame is blown out."""
    return None if np.median(blocks) >= CLIP_LEVEL else Estimate(Noise(), 0.0)


def _inverse_gram(terms: np.ndarray) -> np.ndarray:
    return np.linalg.inv(terms.mT @ terms + 1e-4 * np.eye(terms.shape[2], dtype=np.float32))


def _without(vectors: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """What is left of (B, n, m) vectors after a least-squares fit of (B, n, t) terms."""
    return vectors - terms @ (_inverse_gram(terms) @ (terms.mT @ vectors))


def _low_band_power(blocks: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """Of each block, after a brightness gradient and one colour are fitted to it."""
    order = np.argsort(_FREQUENCY, kind="stable")[: np.sum(_FREQUENCY <= 4)]
    terms, smooth = np.dstack([chroma, blocks]), np.sum(_FREQUENCY < 2)
    low = _BASIS[order] @ terms
    gram = chroma.mT @ terms - low[:, :smooth, :-1].mT @ low[:, :smooth]
    ridge = 1e-4 * np.eye(chroma.shape[2], dtype=np.float32)
    color = np.linalg.solve(gram[..., :-1] + ridge, gram[..., -1:])
    return np.mean((low[:, smooth:, -1:] - low[:, smooth:, :-1] @ color) ** 2, (1, 2))


def _flattest_at_each_brightness(texture: np.ndarray, level: np.ndarray) -> np.ndarray:
    bins = np.array_split(np.argsort(level), min(_BRIGHTNESS_BINS, len(level)))
    flattest = []
    for members in bins:
        order: np.ndarray = texture[members].argsort()
        count = max(len(members) // 5, 8)
        flattest.append(members[order[:count]])
    return np.concatenate(flattest)


def _fit(
    design: np.ndarray, observed: np.ndarray, expected: np.ndarray, with_shot: bool
) -> np.ndarray:
    """Read variances, then the shot factor, from (B, K, K + 1) equations."""
    scale = 1 / (expected + 1e-14)
    rows = (design * scale[:, None, None]).reshape(-1, design.shape[2])
    values = (observed * scale[:, None]).ravel()
    filters = design.shape[1]
    # Shot noise comes from a real sensor, whose sites all share one read noise.
    tie = np.eye(filters + 1)[:, :filters]
    if with_shot:
        tie = np.column_stack([tie.sum(1), np.eye(filters + 1)[:, -1]])
    rows = rows @ tie
    solution = np.linalg.lstsq(rows, values)[0]
    if with_shot and solution[0] < 0:
        solution = np.array([0, np.linalg.lstsq(rows[:, 1:], values)[0][0]])
    return tie @ solution.clip(min=0 if with_shot else 0.02 * max(solution.max(), 0))


def estimate_noise(image: RawImage) -> Noise:
    """The noise that `measure_noise` finds. If it cannot tell, that is noted and none is taken."""
    found = measure_noise(image)
    if found is None:
        note(UNMEASURED_NOISE)
    return found.value if found else Noise()


def measure_noise(image: RawImage) -> Estimate[Noise] | None:
    """The noise of a mosaic before any cut at black, with the relative error of its sigma.

    Bars, masked borders, and missing or saturated sites are not looked at.
    """
    if min(image.shape) < _SIDE:
        return None
    area, responses = picture_area(image, masked=True), image.responses

    def sampled(plane: np.ndarray) -> np.ndarray:
        return sample_blocks(area.of(plane), _SIDE, _MOST_BLOCKS)

    blocks, filters = sampled(image.samples), sampled(image.indices)
    cut_level = clipping.lowest_pile(blocks)
    cut = blocks <= (-np.inf if cut_level is None else cut_level)
    usable = np.ones(len(blocks), bool)
    if image.missing is not None:
        usable &= ~sampled(image.missing).any(1)
    if image.bounds is not None:
        # Where all of W is saturated, the colours still show the noise. That W counts as cut.
        saturated = sampled(image.bounds) > 0
        usable &= ~saturated.any(1) | (saturated == (filters == WHITE)).all(1)
        cut |= saturated
        blocks = np.where(saturated, blocks[saturated].min(initial=np.inf), blocks)
    if not usable.any():
        return None
    if not (usable := usable & _shows_noise(blocks, cut)).any():
        return _noise_of_a_drawing(blocks)
    blocks, filters, cut = blocks[usable], filters[usable], cut[usable]
    present = np.flatnonzero(np.bincount(filters.ravel()))
    gain = np.abs(responses).sum(1).astype(np.float32)
    gain[gain < 1e-6] = 1
    # Each filter has a level of its own, since a real W is no exact mix of the others.
    chroma = np.eye(len(responses), dtype=np.float32)[
        :, present[1:] if len(present) > 1 else present
    ]
    blocks_by_gain, site_chroma = blocks / gain.take(filters), chroma.take(filters, 0)
    mean_level = max(float(blocks_by_gain.mean()), 0)
    texture = _low_band_power(blocks_by_gain, site_chroma)
    chosen = _flattest_at_each_brightness(texture, blocks_by_gain.mean(1))
    blocks, filters, cut, texture = (a[chosen] for a in (blocks, filters, cut, texture))
    # Block by block: one large product would wake BLAS threads, whose spinning slows what follows.
    spectrum = _BASIS @ blocks_by_gain[chosen, :, None]

    slopes = site_chroma[chosen, ..., None] * _BASIS[[0, 1, _SIDE]].T[:, None] * _SIDE
    color = _BASIS @ slopes.reshape(len(blocks), _SIDE**2, -1)
    members = (filters[..., None] == present).astype(np.float32)
    level, cut_share = (
        filter_means(values, filters, len(responses))[0][:, present] for values in (blocks, cut)
    )

    # Each filter's residual energy in the high band, and what a unit of each parameter adds to it.
    high, middle_band = _FREQUENCY >= 8, (_FREQUENCY >= 5) & (_FREQUENCY < 8)
    # What `_without` leaves of the high band, as one 64x64 matrix for each block.
    carriers = _BASIS[high].T @ color[:, high]
    weighted = _inverse_gram(color[:, high]) @ carriers.mT
    projector = carriers @ -weighted
    projector += _BASIS[high].T @ _BASIS[high]
    observed = (members.mT @ (projector @ (_BASIS.T @ spectrum)) ** 2)[..., 0]
    per_read = members.mT @ np.square(projector, out=projector) @ members / gain[present] ** 2
    energy_per_variance = (per_read * gain[present] ** 2).sum((1, 2))
    per_read *= clipping.variance_left(cut_share)[:, None]
    design = np.concatenate([per_read, per_read @ level.clip(min=0)[..., None]], 2)
    # The middle band's mean power; two of its terms go to the colour.
    middle_rest = _without(spectrum[:, middle_band], color[:, middle_band, ::3])
    middle_power = np.sum(middle_rest**2, (1, 2)) / (middle_band.sum() - (len(present) - 1))
    mean_variance = design.sum(1) / energy_per_variance[:, None]

    fits = []
    for with_shot in (False, True):
        flat, expected = np.arange(len(blocks)), texture + np.median(texture)
        for _ in range(4):
            parameters = _fit(design[flat], observed[flat], expected[flat], with_shot)
            expected = mean_variance @ parameters + 1e-14
            order = np.argsort(texture / expected)
            flat = order[: max(np.sum(texture < 1.3 * expected), len(order) // 6, 8)]
        fits.append((parameters, flat, np.mean(middle_power[flat] / expected[flat])))

    # The model that explains the flat blocks of both better, by Gaussian likelihood.
    either = np.union1d(fits[0][1], fits[1][1])
    expectations = [design[either] @ fit[0] + 1e-14 for fit in fits]
    costs = [np.mean(observed[either] / mean + np.log(mean)) for mean in expectations]
    parameters, flat, middle = fits[int(costs[1] < costs[0] - _SHOT_EVIDENCE)]
    share_of_noise = np.clip((1 - _TEXTURE_FALL_OFF * middle) / (1 - _TEXTURE_FALL_OFF), 0, 1)
    parameters = parameters * share_of_noise

    variances = (parameters[:-1] / gain[present] + parameters[-1] * mean_level) / gain[present]
    grain = min(_GRAIN_SHARE * mean_level, _GRAIN_SIGMA) ** 2
    parameters *= max(1 - (grain / (variances.max() + 1e-20)) ** 2, 0)

    # A filter that is absent, or clipped throughout, gets the others' noise.
    measured = cut_share[flat].mean(0) < max(0.9, cut_share[flat].mean(0).min() + 1e-6)
    read = np.full(len(responses), parameters[:-1][measured].mean())
    read[present[measured]] = parameters[:-1][measured]
    error = np.hypot((2 * high.sum() * len(flat)) ** -0.5, (1 - share_of_noise) / 2)
    return Estimate(Noise(np.sqrt(read).tolist(), parameters[-1]), float(error))
