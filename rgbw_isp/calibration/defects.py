"""Finding hot and dead sites, and whole lines of them, in one frame."""

import numpy as np

from rgbw_isp.calibration.area import picture_area
from rgbw_isp.calibration.balance import color_cast
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image

_LINES_CROSSED, _LONG_LINE = 40, 256
# A line this near the edge has too few beside it to tell it from the picture's own border.
_EDGE = 4
# More bad lines than this share, and than this many, are a grid in the scene.
_MOST_BAD_SHARE, _MOST_BAD_LINES = 0.005, 4


def find_bad_sites(raw: RawImage, threshold: float) -> np.ndarray:
    """The flat positions of the sites that stand alone, by `threshold` sigmas or more.

    A scene has lone specks too, but few that stand out by much. So the threshold holds only for a
    sensor that shows sure defects; for any other it is doubled.
    """
    sensitivities = abs(raw.responses) @ color_cast(raw)
    sensitivities[sensitivities < 1e-6] = 1
    scores = mosaic_image.score_defects(
        raw.samples, raw.indices, raw.responses, raw.noise_table, sensitivities
    ).ravel()
    sites = np.flatnonzero(scores.view(bool))
    if raw.missing is not None:
        sites = sites[~raw.missing.flat[sites]]
    scores = scores[sites]
    return sites[scores >= min(_threshold_for(scores, threshold), 255)]


def _threshold_for(scores: np.ndarray, usual: float) -> float:
    sure = np.sum(scores >= 2 * usual)
    # Defects thin out slowly as the score rises, and specks quickly.
    for threshold in (usual * 2 / 3, usual * 5 / 6, usual, usual * 4 / 3):
        if np.sum(scores >= threshold) < 3 * sure:
            return threshold
    return 2 * usual


def _bad_columns(
    samples: np.ndarray, indices: np.ndarray, noise: np.ndarray, filters: list[int]
) -> np.ndarray:
    """Those that, for most of their length, lie beyond their filters' sites to both sides."""
    if min(samples.shape) < 16:
        return np.empty(0, int)
    rows = np.linspace(0, len(samples) - 1, min(len(samples), _LINES_CROSSED)).astype(int)
    values, owners = samples[rows].ravel(), indices[rows].ravel()
    beyond, standing = np.zeros((2, values.size), np.float32)
    for index in filters:
        sites = np.flatnonzero(owners == index)
        own = values[sites]
        # A site at the end of its row has nothing to be compared with on one side.
        row = sites // samples.shape[1]
        is_between = row[:-2] == row[2:]
        level = own[1:-1].clip(np.minimum(own[:-2], own[2:]), np.maximum(own[:-2], own[2:]))
        light = level.clip(min=0)
        doubt = np.sqrt(noise[index, 0] + noise[index, 1] * light) + 0.05 * light + 0.002
        excess = (own[1:-1] - level) * is_between
        beyond[sites[1:-1]], standing[sites[1:-1]] = excess, excess / doubt
    beyond, standing = beyond.reshape(len(rows), -1), standing.reshape(len(rows), -1)
    agree = np.maximum((standing > 0).mean(0), (standing < 0).mean(0)) >= 0.75
    agree[:_EDGE] = agree[-_EDGE:] = False
    suspects = np.flatnonzero(agree)
    # The shorter the frame, the likelier it is that a line in the scene crosses all of it.
    least = max(1, _LONG_LINE / len(samples))
    suspects = suspects[abs(np.median(standing[:, suspects], 0)) > least]

    # A line in the scene, blurred by the lens, shows in the columns beside it too.
    excess = np.pad(beyond.mean(0), 1)
    excess_around = excess.copy()
    excess_around[suspects + 1] = 0
    spill = (excess_around[suspects] + excess_around[suspects + 2]) / 2
    bad = suspects[spill * np.sign(excess[suspects + 1]) < 0.1 * abs(excess[suspects + 1])]
    is_grid = len(bad) > max(_MOST_BAD_SHARE * samples.shape[1], _MOST_BAD_LINES)
    return bad[:0] if is_grid else bad


def find_bad_lines(raw: RawImage) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows, and of the columns, that are hot or dead from end to end."""
    area, about = picture_area(raw), (raw.noise_table, raw.layout.used)
    samples, indices = area.of(raw.samples), area.of(raw.indices)
    return (
        area.top + _bad_columns(samples.T, indices.T, *about),
        area.left + _bad_columns(samples, indices, *about),
    )
