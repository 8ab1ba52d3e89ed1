"""The photon transfer curve of EMVA 1288: temporal variance against signal, from pairs of flats.

With K counts for each electron, a site's variance is `read noise² + K * signal` until it saturates.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.calibration.series.sampling import Exposure, Zones

# Flats within this share of one level have the same exposure.
_SAME_LEVEL = 0.04
# The shares of the saturation level over which EMVA 1288 fits the gain, and the linearity.
_GAIN_RANGE, _LINEAR_RANGE = 0.7, (0.05, 0.95)
# A sample this near to saturation may be clipped, and a zone may have this share of them.
_NEAR_SATURATION, _MOST_CLIPPED = 0.98, 0.005
_LEAST_ZONE = 32


class Curve(NamedTuple):
    """Each array is (exposures, zones). `weights` count the differences behind each variance."""

    signals: np.ndarray
    variances: np.ndarray
    weights: np.ndarray
    groups: list[list[int]]  # the numbers of each exposure's flats

    def points(self, use: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.signals[use], self.variances[use], self.weights[use]


class Transfer(NamedTuple):
    """In counts. What the flats cannot tell is None."""

    white: float | None
    counts_per_electron: np.ndarray | None  # (K,)
    read_noise: float | None  # where the curve meets zero signal, if no dark gave it
    linearity_error: float | None  # as a share of the signal
    curve: Curve
    signals: np.ndarray  # (flats, K): each filter's mean signal
    unclipped: np.ndarray  # (flats, K) bool


def _equal_exposures(levels: np.ndarray, tolerance: float) -> list[list[int]]:
    """The numbers of the flats in each group of two or more, from dim to bright."""
    groups: list[list[int]] = []
    for number in np.argsort(levels).tolist():
        if groups and levels[number] - levels[groups[-1][0]] <= (
            _SAME_LEVEL * levels[number] + tolerance
        ):
            groups[-1].append(number)
        else:
            groups.append([number])
    return [group for group in groups if len(group) > 1]


def _curve(lit: Sequence[np.ndarray], means: np.ndarray, zones: Zones, sigma: float) -> Curve:
    groups = _equal_exposures(means @ zones.sizes / zones.sizes.sum(), sigma / 2)
    signals, variances, weights = np.zeros((3, len(groups), len(zones.sizes)))
    for place, group in enumerate(groups):
        for first, second in itertools.pairwise(group):
            # Scaled to one level, so that a flickering lamp leaves no fixed pattern behind.
            ratio = (means[first].clip(min=1e-9) / means[second].clip(min=1e-9)).clip(0.9, 1.1)
            difference = lit[first] - zones.at_sites(ratio.astype(np.float32)) * lit[second]
            variances[place] += zones.variances(difference) / (1 + ratio**2)
            signals[place] += (means[first] + ratio**2 * means[second]) / (1 + ratio**2)
        variances[place] /= len(group) - 1
        signals[place] /= len(group) - 1
        weights[place] = (len(group) - 1) * (zones.sizes - 1)
    return Curve(signals, variances, weights, groups)


def _pile(values: np.ndarray) -> float | None:
    """The level at which a converter cut these values off, if it did."""
    top = np.quantile(values, 0.998, method="lower")
    at_top, lower = np.count_nonzero(values == top), values[values < top]
    next_lower = np.count_nonzero(lower == lower.max()) if len(lower) else 0
    is_pile = at_top > max(_MOST_CLIPPED * len(values), 3 * next_lower + 8)
    return float(top) if is_pile else None


def _saturated(curve: Curve, dark_variance: np.ndarray, zones: Zones) -> np.ndarray:
    """The zones that are too full to show shot noise."""
    shot, top = curve.variances - dark_variance, curve.signals.max(initial=0)
    weights = curve.weights * curve.signals.clip(min=0)
    lower = weights * (curve.signals < _GAIN_RANGE * top)
    weights = lower if lower.any() else weights
    if not weights.any():
        return np.zeros(shot.shape, bool)
    gain = np.sum(weights * shot) / np.sum(weights * curve.signals)
    if gain * top < dark_variance.mean() / 4:
        # No shot noise anywhere. Either nothing was below saturation, or the flats were made so.
        return np.full(shot.shape, curve.signals.min() > 0.9 * top and not lower.any())
    is_quiet = shot < 0.25 * gain * curve.signals
    return is_quiet & (curve.signals > _GAIN_RANGE * top) & (zones.sizes >= _LEAST_ZONE)


def _white(
    flats: Sequence[Exposure], brightest: int, curve: Curve, saturated: np.ndarray, zones: Zones
) -> float | None:
    """The median of the saturated sites, in the filter that saturates lowest."""
    levels = []
    for index in np.unique(zones.filters):
        own = saturated & (zones.filters == index)
        if own.any():
            place = own.sum(1).argmax()
            values = zones.grouped(flats[curve.groups[place][-1]].sample)
            levels.append(float(np.median(values[zones.at_sites(own[place])])))
    return min(levels) if levels else _pile(zones.grouped(flats[brightest].sample))


def _fit(terms: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The coefficients of (n, terms) for variances of these `weights`, and their errors."""
    expected = np.full(len(values), values.mean())
    for _ in range(3):
        # A variance from n differences is uncertain by sqrt(2 / n) of itself.
        scaled = terms.T * weights / (2 * expected**2)
        covariance = np.linalg.pinv(scaled @ terms, rcond=1e-14, hermitian=True)
        found = covariance @ scaled @ values
        expected = (terms @ found).clip(min=values.mean() / 1000)
    return found, np.sqrt(np.diag(covariance).clip(min=0))


def _linearity_error(
    signals: np.ndarray, variances: np.ndarray, weights: np.ndarray
) -> float | None:
    """EMVA 1288's linearity error, for `signals` in shares of saturation.

    With no exposure labels, it comes from the curve's bend: a response of x (1 - a x) has a shot
    variance in proportion to y (1 - 3 a y) at the signal y.
    """
    if np.ptp(signals) < 0.4:
        return None
    (_, slope, bend), errors = _fit(signals[:, None] ** np.arange(3), variances, weights)
    if not 0 < errors[2] < 0.1 * slope:
        return None
    light = np.linspace(*_LINEAR_RANGE, 19)
    response = light * (1 + bend / slope / 3 * light)
    line = np.polyval(np.polyfit(light, response, 1, w=1 / response), light)
    return float(np.ptp(response / line - 1) / 2)


def _check_one_gain(
    flats: Sequence[Exposure], curve: Curve, shot: np.ndarray, use: np.ndarray
) -> None:
    """Refuse pairs whose noise no one line explains. `shot` is the variance that light adds."""
    weights = curve.weights * use * (shot > 0.7 * curve.variances)
    sure = np.flatnonzero(weights.sum(1) > 500)
    gains = (weights * shot).sum(1)[sure] / (weights * curve.signals).sum(1)[sure]
    if len(sure) and gains.max() > 1.6 * gains.min():
        quiet, loud = (
            flats[curve.groups[sure[n]][0]].name for n in (gains.argmin(), gains.argmax())
        )
        raise InputError(
            f"{loud}: this flat has {gains.max() / gains.min():.1f} times the noise variance of "
            f"{quiet} for its level. If they were shot at different gains, calibrate each gain by "
            "itself, with --iso"
        )


def measure_transfer(
    flats: Sequence[Exposure],
    zones: Zones,
    filters: int,
    dark: np.ndarray | None,
    read_noise: np.ndarray | None,
    stated_white: float | None,
) -> Transfer:
    """`dark` is a sample's level without light, and `read_noise` is (K,); either may be unknown."""
    floor = np.zeros(zones.sizes.sum(), np.float32) if dark is None else zones.grouped(dark)
    lit = [zones.grouped(flat.sample) - floor for flat in flats]
    means = np.stack([zones.means(values) for values in lit])
    dark_variance = (np.zeros(filters) if read_noise is None else read_noise**2)[zones.filters]
    curve = _curve(lit, means, zones, float(dark_variance.mean() ** 0.5))
    saturated = _saturated(curve, dark_variance, zones)
    white = _white(flats, int(np.argmax(means @ zones.sizes)), curve, saturated, zones)

    ceiling = min(white or np.inf, stated_white or np.inf)
    room = _NEAR_SATURATION * (ceiling - floor)
    clipped = np.stack([zones.means(values >= room) for values in lit])
    present = np.unique(zones.filters)
    signals, shares = np.zeros((len(flats), filters)), np.ones((len(flats), filters))
    for number, index in itertools.product(range(len(flats)), present):
        signals[number, index] = zones.by_filter(means[number], index)
        shares[number, index] = zones.by_filter(clipped[number], index)
    found = Transfer(white, None, None, None, curve, signals, shares <= _MOST_CLIPPED)
    if not curve.groups:
        return found

    span = ceiling - floor.mean()
    usable = np.stack([clipped[group].max(0) <= _MOST_CLIPPED for group in curve.groups])
    usable &= (curve.weights > 0) & (curve.variances > 0) & ~saturated
    # A sensor may cut its noise off at black.
    usable &= curve.signals > 3 * np.sqrt(dark_variance)
    lower = usable & (curve.signals <= _GAIN_RANGE * span)
    lower = lower if lower.any() else usable
    if not lower.any():
        return found
    if np.isfinite(span):
        levels, *points = curve.points(usable)
        found = found._replace(linearity_error=_linearity_error(levels / span, *points))
    if read_noise is None:
        return _with_free_line(found, lower, filters, dark is not None)

    shot = curve.variances - dark_variance
    _check_one_gain(flats, curve, shot, lower)
    shared, _ = _slope(curve, shot, lower)
    if shared * curve.signals[lower].max() < dark_variance.mean() / 4:
        return found
    gains = np.full(filters, shared)
    for index in np.unique(zones.filters[lower.any(0)]):
        # Filters differ only if the camera has amplified them unequally.
        own, error = _slope(curve, shot, lower & (zones.filters == index))
        gains[index] = own if own > 0 and abs(own - shared) > 4 * error else shared
    return found._replace(counts_per_electron=gains)


def _slope(curve: Curve, shot: np.ndarray, use: np.ndarray) -> tuple[float, float]:
    """Of the line through the origin and these points of `shot` variance, and its error."""
    signals, variances, weights = curve.points(use)
    scale = np.sum(weights * signals**2)
    error = np.sqrt(2 * np.sum(weights * (signals * variances) ** 2)) / scale
    return float(np.sum(weights * signals * shot[use]) / scale), float(error)


def _with_free_line(found: Transfer, use: np.ndarray, filters: int, knows_black: bool) -> Transfer:
    """Without darks, the line's slope needs several levels, and its foot needs dim ones too."""
    signals, variances, weights = found.curve.points(use)
    top = signals.max()
    if np.ptp(signals) < 0.1 * top:
        return found
    (foot, slope), errors = _fit((signals / top)[:, None] ** np.arange(2), variances, weights)
    if slope < 20 * errors[1]:
        return found
    read_noise = float(foot**0.5) if knows_black and foot > 10 * errors[0] else None
    return found._replace(counts_per_electron=np.full(filters, slope / top), read_noise=read_noise)
