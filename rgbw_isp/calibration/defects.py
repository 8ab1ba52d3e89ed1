"""Finding hot and dead sites, and whole lines of them, in one frame."""

from typing import NamedTuple

import numpy as np

from rgbw_isp.calibration.area import picture_area
from rgbw_isp.calibration.balance import color_cast
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image

_LINES_CROSSED, _LONG_LINE = 40, 256
# This near the edge, too few sites lie around a defect to tell it from the picture's own border.
_EDGE = 4
_LEAST_AGREEMENT = 0.9
# Of a line's excess, the least that a lens spreads to each side.
_LEAST_SPILL = 0.05
# More bad lines than this share, and than this many, are a grid in the scene.
_MOST_BAD_SHARE, _MOST_BAD_LINES = 0.005, 4


def find_bad_sites(raw: RawImage, threshold: float) -> np.ndarray:
    """The flat positions of the sites that stand alone, by `threshold` sigmas or more.

    A scene has lone specks too, but few that stand out by much. So the threshold is tripled for a
    sensor that shows no sure defects, and is up to a third lower for one that shows many.
    """
    sensitivities = abs(raw.responses) @ color_cast(raw)
    sensitivities[sensitivities < 1e-6] = 1
    scores = mosaic_image.score_defects(
        raw.samples, raw.indices, raw.responses, raw.noise_table, sensitivities
    ).ravel()
    sites = np.flatnonzero(scores.view(bool))
    if raw.missing is not None:
        sites = sites[~raw.missing.flat[sites]]
    rows, columns = np.divmod(sites, raw.shape[1])
    from_edge = np.min([rows, columns, raw.shape[0] - 1 - rows, raw.shape[1] - 1 - columns], 0)
    scores = scores[sites]
    return sites[scores >= min(_threshold_for(scores[from_edge >= _EDGE], threshold), 255)]


def _threshold_for(scores: np.ndarray, usual: float) -> float:
    def count(least: float) -> int:
        return int(np.sum(scores >= least))

    # Defects thin out slowly as the score rises, and specks quickly. In a noisy frame, no defect
    # reaches three times the usual score, so they are also counted at twice each threshold.
    for threshold in usual * np.array([2 / 3, 1, 4 / 3, 2]):
        if count(threshold) < max(3 * count(3 * usual), 2 * count(2 * threshold) - 3):
            return threshold
    return 3 * usual


class _Crossings(NamedTuple):
    """At each site of a few rows, the samples of its filter's next sites to the left and right."""

    own: np.ndarray
    left: np.ndarray
    right: np.ndarray
    doubt: np.ndarray  # how far a site of a sound column may lie from them


def _cross_columns(
    samples: np.ndarray, indices: np.ndarray, noise: np.ndarray, filters: list[int]
) -> _Crossings:
    rows = np.linspace(0, len(samples) - 1, min(len(samples), _LINES_CROSSED)).astype(int)
    own, owners = np.ascontiguousarray(samples[rows]), np.ascontiguousarray(indices[rows])
    # At the end of a row, a site stands in for the neighbour that it lacks.
    left, right = own.copy(), own.copy()
    for index in filters:
        sites = np.flatnonzero(owners == index)
        share_row = np.diff(sites // own.shape[1]) == 0
        first, second = sites[:-1][share_row], sites[1:][share_row]
        left.ravel()[second], right.ravel()[first] = own.take(first), own.take(second)
    light = np.minimum(left, right).clip(min=0)
    variance = noise[:, 0].take(owners) + noise[:, 1].take(owners) * light
    return _Crossings(own, left, right, np.sqrt(variance) + 0.05 * light + 0.002)


def _bad_columns(
    samples: np.ndarray, indices: np.ndarray, noise: np.ndarray, filters: list[int]
) -> np.ndarray:
    """Those that, for most of their length, lie beyond their filters' sites to both sides."""
    if min(samples.shape) < 16:
        return np.empty(0, int)
    own, left, right, doubt = _cross_columns(samples, indices, noise, filters)
    beyond = own - own.clip(np.minimum(left, right), np.maximum(left, right))
    # A dead column cannot show in the dark, nor a hot one in a highlight.
    is_low = (beyond < 0) | (np.minimum(left, right) < 3 * doubt)
    is_high = (beyond > 0) | (np.maximum(left, right) > 1 - 3 * doubt)
    agree = np.maximum(is_low.mean(0), is_high.mean(0)) >= _LEAST_AGREEMENT
    agree[:_EDGE] = agree[-_EDGE:] = False
    suspects = np.flatnonzero(agree)
    # The shorter the frame, the likelier it is that a line in the scene crosses all of it.
    least = max(1, _LONG_LINE / len(samples))
    suspects = suspects[abs(np.median(beyond[:, suspects] / doubt[:, suspects], 0)) > least]

    # A line in the scene, blurred by the lens, shows in the columns beside it too.
    beside = suspects + np.array([[-1], [1]])
    steps = [
        own[:, near] - outer[:, near] for near, outer in zip(beside, (left, right), strict=True)
    ]
    spills = np.median(steps, 1) / np.median(beyond[:, suspects], 0)
    counts = ~(np.isin(beside, suspects) & (spills > 0.3) & (spills < 3))  # not if it is a partner
    bad = suspects[np.sum(spills * counts, 0) < _LEAST_SPILL * counts.sum(0)]
    is_grid = len(bad) > max(_MOST_BAD_SHARE * samples.shape[1], _MOST_BAD_LINES)
    return bad[:0] if is_grid else bad


def _undrawn(samples: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Those of the columns whose value is none of the inks that fill areas of the picture."""
    rows = samples[:: len(samples) // _LINES_CROSSED | 1]
    others = np.delete(rows, columns, 1)
    return columns[[np.mean(others == ink) < 0.01 for ink in np.median(rows[:, columns], 0)]]


def find_bad_lines(raw: RawImage) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows, and of the columns, that are hot or dead from end to end."""
    area, about = picture_area(raw), (raw.noise_table, raw.layout.used)
    samples, indices = area.of(raw.samples), area.of(raw.indices)
    rows = area.top + _bad_columns(samples.T, indices.T, *about)
    columns = area.left + _bad_columns(samples, indices, *about)
    if raw.noise_table.any():
        return rows, columns
    # A program made this frame, and may have drawn lines that no lens has blurred.
    return _undrawn(raw.samples.T, rows), _undrawn(raw.samples, columns)
