"""Estimating the noise of a mosaic from the mosaic alone, for any CFA.

In an 8x8 block, smooth brightness and a colour gradient explain everything but noise and fine
texture. What they leave in the low, middle and high spatial frequencies is independent under white
noise, so each band gets one job: the low band picks flat blocks, the high band measures the noise
in them, and the middle band shows how much of that measurement is really texture.
"""

import numpy as np

from rgbw_isp.calibration.blocks import filter_means, sample_blocks
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage

_SIDE = 8
_MOST_BLOCKS = 3600
_BRIGHTNESS_BINS = 8
# The share of a photograph's middle-band texture power that remains in the high band.
_TEXTURE_FALL_OFF = 0.4
# Clean photographs hold white grain up to about this share of their mean level, or this sigma if
# that is less. No statistic of a mosaic tells it from noise, so noise that faint is left alone.
_GRAIN_SHARE, _GRAIN_SIGMA = 0.02, 0.006
# Texture grows with brightness as shot noise does, so that model must fit better by this much.
_SHOT_EVIDENCE = 0.015


def _cosine_basis() -> tuple[np.ndarray, np.ndarray]:
    """The orthonormal 2-D DCT as (64, 64) rows, and each row's total frequency."""
    steps = np.arange(_SIDE)
    waves = np.cos(np.pi * np.outer(steps, steps + 0.5) / _SIDE)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves).astype(np.float32), np.add.outer(steps, steps).ravel()


_BASIS, _FREQUENCY = _cosine_basis()


def _unclipped(blocks: np.ndarray) -> np.ndarray:
    """Clipping hides noise. It shows as many samples at the very top or bottom."""
    return ((blocks == blocks.max()) | (blocks == blocks.min())).sum(1) < 3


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
    gram = chroma.mT @ terms - low[:, :smooth, :2].mT @ low[:, :smooth]
    color = np.linalg.solve(gram[..., :2] + 1e-4 * np.eye(2, dtype=np.float32), gram[..., 2:])
    return np.mean((low[:, smooth:, 2:] - low[:, smooth:, :2] @ color) ** 2, (1, 2))


def _flattest_at_each_brightness(texture: np.ndarray, level: np.ndarray) -> np.ndarray:
    bins = np.array_split(np.argsort(level), min(_BRIGHTNESS_BINS, len(level)))
    return np.concatenate([b[np.argsort(texture[b])[: max(len(b) // 5, 8)]] for b in bins])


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
    """The noise of a mosaic. Its missing sites are not looked at."""
    raw, indices, responses, missing = image.samples, image.indices, image.responses, image.missing
    if min(raw.shape) < _SIDE:
        return Noise()
    blocks, filters = (sample_blocks(plane, _SIDE, _MOST_BLOCKS) for plane in (raw, indices))
    usable = _unclipped(blocks)
    for marks in (missing, image.bounds):
        if marks is not None:
            usable &= ~(sample_blocks(marks, _SIDE, _MOST_BLOCKS) > 0).any(1)
    if not usable.any():
        return Noise()
    blocks, filters = blocks[usable], filters[usable]
    present = np.flatnonzero(np.bincount(filters.ravel()))
    gain = np.abs(responses).sum(1).clip(min=1e-6).astype(np.float32)
    chroma = (responses[:, ::2] - responses[:, 1:2]).astype(np.float32) / gain[:, None]
    blocks_by_gain, site_chroma = blocks / gain.take(filters), chroma.take(filters, 0)
    mean_level = max(float(blocks_by_gain.mean()), 0)
    texture = _low_band_power(blocks_by_gain, site_chroma)
    chosen = _flattest_at_each_brightness(texture, blocks_by_gain.mean(1))
    blocks, filters, texture = (a[chosen] for a in (blocks, filters, texture))
    # Block by block: one large product would wake BLAS threads, whose spinning slows what follows.
    spectrum = _BASIS @ blocks_by_gain[chosen, :, None]

    slopes = site_chroma[chosen, ..., None] * _BASIS[[0, 1, _SIDE]].T[:, None] * _SIDE
    color = _BASIS @ slopes.reshape(len(blocks), _SIDE**2, -1)
    members = (filters[..., None] == present).astype(np.float32)
    level = filter_means(blocks, filters, len(responses))[0][:, present]

    # Each filter's residual energy in the high band, and what a unit of each parameter adds to it.
    high, middle_band = _FREQUENCY >= 8, (_FREQUENCY >= 5) & (_FREQUENCY < 8)
    # What `_without` leaves of the high band, as one 64x64 matrix for each block.
    carriers = _BASIS[high].T @ color[:, high]
    weighted = _inverse_gram(color[:, high]) @ carriers.mT
    projector = carriers @ -weighted
    projector += _BASIS[high].T @ _BASIS[high]
    observed = (members.mT @ (projector @ (_BASIS.T @ spectrum)) ** 2)[..., 0]
    per_read = members.mT @ np.square(projector, out=projector) @ members / gain[present] ** 2
    design = np.concatenate([per_read, per_read @ level.clip(min=0)[..., None]], 2)
    # The middle band's mean power; two of its terms go to the colour.
    middle_rest = _without(spectrum[:, middle_band], color[:, middle_band, ::3])
    middle_power = np.sum(middle_rest**2, (1, 2)) / (middle_band.sum() - 2)
    mean_variance = design.sum(1) / (design[..., :-1] * gain[present] ** 2).sum((1, 2))[:, None]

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
    parameters, _, middle = fits[int(costs[1] < costs[0] - _SHOT_EVIDENCE)]
    parameters = parameters * np.clip(
        (1 - _TEXTURE_FALL_OFF * middle) / (1 - _TEXTURE_FALL_OFF), 0, 1
    )

    variances = (parameters[:-1] / gain[present] + parameters[-1] * mean_level) / gain[present]
    grain = min(_GRAIN_SHARE * mean_level, _GRAIN_SIGMA) ** 2
    parameters *= max(1 - (grain / (variances.max() + 1e-20)) ** 2, 0)

    read = np.full(len(responses), parameters[:-1].mean())
    read[present] = parameters[:-1]
    return Noise(np.sqrt(read).tolist(), parameters[-1])
