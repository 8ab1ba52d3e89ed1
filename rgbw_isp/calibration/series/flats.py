"""What a sum of flats shows: shading, each site's gain, and dead sites."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.calibration.series.falloff import measure_falloff
from rgbw_isp.calibration.series.patterns import mean_noise, split_pattern
from rgbw_isp.calibration.series.sampling import Exposure, Sampling, robust_spread
from rgbw_isp.calibration.series.transfer import Transfer
from rgbw_isp.model.maps import grid_at_sites
from rgbw_isp.model.pattern import FixedPattern, strips

# A site whose response is off by more than this share is replaced, not corrected.
_DEAD_LIMIT = 0.25
# A flat under this share of the brightest adds too little light to be worth reading again.
_LEAST_SHARE = 1 / 3
_LEAST_SHADING = 0.005
_BLOCKS_A_ROW, _MOST_ROUGHNESS = 24, 0.1


class Flats(NamedTuple):
    shading: np.ndarray | None  # a grid of gains, with a plane for each filter
    response: FixedPattern | None  # how far each site's response lies from 1
    dead: np.ndarray  # (H, W) bool
    spreads: tuple[float, float, float] | None  # of the response's rows, columns and sites


def check_even(flat: Exposure, dark: np.ndarray, sampling: Sampling) -> None:
    """Refuse a picture of a scene. The light of a flat changes only slowly along a row."""
    width = dark.shape[1]
    side = max(width // _BLOCKS_A_ROW // sampling.period[1], 2) * sampling.period[1]
    if width < 3 * side:
        return
    signal = flat.sample - dark
    levels = sampling.filter_means(signal)
    levels = np.where(levels > levels.max() / 20, levels, np.inf).astype(np.float32)
    relative = (signal / levels[sampling.indices[sampling.rows]])[:, : width // side * side]
    blocks = relative.reshape(len(signal), -1, side).mean(2)
    bends = abs(blocks[:, 1:-1] - (blocks[:, :-2] + blocks[:, 2:]) / 2)
    noise = robust_spread(np.diff(relative[:8])) / side**0.5
    if np.quantile(bends, 0.8) > _MOST_ROUGHNESS / 2 + 2 * noise:
        raise InputError(f"{flat.name}: this flat shows a scene, not an even field of light")


def useful_flats(transfer: Transfer, least_signal: float) -> np.ndarray:
    """(flats, K) bool: for which filters each flat is to be added up."""
    usable = transfer.unclipped & (transfer.signals > least_signal)
    brightest = np.where(usable, transfer.signals, 0).max(0)
    is_bright = usable & (transfer.signals >= _LEAST_SHARE * brightest)
    return usable & is_bright.any(1, keepdims=True)


def _errors(
    flats: Sequence[Exposure],
    shares: np.ndarray,
    dark: np.ndarray,
    signal: np.ndarray,
    light: np.ndarray,
    filters: np.ndarray,
) -> Iterator[np.ndarray]:
    """What noise each flat has brought into the sampled sum, as a share of the light."""
    # A filter with few flats loses more noise to their own mean than `mean_noise` allows for.
    kept = np.sum(shares * (1 - shares), 0) * len(flats) / (len(flats) - 1)
    scales = np.where(shares > 0, kept.clip(min=1e-3) ** -0.5, 0).astype(np.float32)
    for flat, share, scale in zip(flats, shares.astype(np.float32), scales, strict=True):
        yield (flat.sample - dark - share[filters] * signal) * scale[filters] / light


def measure_flats(
    flats: Sequence[Exposure],
    added: np.ndarray,
    signal: np.ndarray,
    dark: np.ndarray,
    sampling: Sampling,
) -> Flats:
    """From the float32 sum of the flats' whole frames less their dark level, which is used up.

    `added` is (flats, K): the signal that each flat gave each filter. `dark` is a sample's level.
    """
    indices, sample = sampling.indices, sampling.of(signal)
    shading, levels = measure_falloff(signal, sampling)
    is_lit = levels > 0
    # The inverse of the light, whose interpolation is then exactly that of the shading gains.
    inverse = shading / np.where(is_lit, levels, levels.max()).astype(np.float32)
    light = grid_at_sites(inverse, sampling.layout, indices)
    for strip in strips(signal.shape):
        signal[strip] *= light[strip]
        signal[strip] -= 1
        np.reciprocal(light[strip], out=light[strip])
    for index in set(sampling.layout.used) - set(np.flatnonzero(is_lit)):
        signal[indices == index] = 0

    noise, counts = None, np.count_nonzero(added, 0)
    if counts[counts > 0].min() > 1:
        shares = added / added.sum(0).clip(min=1e-30)
        errors = _errors(flats, shares, dark, sample, sampling.of(light), sampling.of(indices))
        # A hot site does not follow the light, which would pass for noise.
        usual = abs(signal[sampling.rows]) < 5 * robust_spread(signal[sampling.rows])
        noise = mean_noise((error * usual for error in errors), len(signal))
    found = split_pattern(signal, sampling, noise, _DEAD_LIMIT, light)
    if found.pattern.sites is not None:
        # Where no light falls, the ratio means nothing.
        found.pattern.sites.clip(-0.5, 0.5, out=found.pattern.sites)
    is_even = abs(shading - 1).max() < _LEAST_SHADING
    return Flats(None if is_even else shading, found.pattern, found.defects, found.spreads)
