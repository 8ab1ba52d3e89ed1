"""Finding a 24-patch ColorChecker in a picture, at any size, angle or perspective.

Its patches are even, four-sided regions on a lattice. Tiles and windows make lattices too, so a
lattice counts only if its colours are the chart's, as some camera could have seen them.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.chart import patch_colors, reference_colors
from rgbw_isp.model.geometry import Box, orient

_COLUMNS, _ROWS = 6, 4
_CORNERS = np.array([[0, 0], [_COLUMNS, 0], [_COLUMNS, _ROWS], [0, _ROWS]]) - 0.5
_SMALLEST_SIDE, _MOST_PIXELS = 120, 4_200_000
# Neighbouring pixels of an even region differ by less than one of these, in the log of the light.
_EVENNESS = (0.12, 0.05, 0.25)
_LEAST_CURVATURE, _LEAST_CONTRAST = 0.003, 0.15
_LEAST_AREA, _LEAST_PATCHES = 4, 11
_WORST_MISFIT = 0.2

Place = tuple[int, int]


class _Regions(NamedTuple):
    centres: np.ndarray  # (n, 2) x and y
    areas: np.ndarray
    shapes: np.ndarray  # (n, 2, 2): to coordinates in which the region is a square of side 1


def _pyramid(image: np.ndarray) -> list[np.ndarray]:
    """(3, h, w) copies of an (H, W, 3) image, each half the size of the one before."""
    levels = [np.moveaxis(image, -1, 0)]
    while min(levels[-1].shape[1:]) >= 2 * _SMALLEST_SIDE:
        height, width = (size // 2 * 2 for size in levels[-1].shape[1:])
        rows = levels[-1][:, :height:2, :width] + levels[-1][:, 1:height:2, :width]
        levels.append((rows[..., ::2] + rows[..., 1::2]) / 4)
    return levels


def _roughness(planes: np.ndarray) -> np.ndarray:
    """How much each pixel differs from its four neighbours, whatever the exposure and the cast."""
    rough = np.zeros(planes.shape[1:], np.float32)
    for plane in planes:
        plane = plane.clip(min=0)
        # The floor keeps the noise of dark patches from counting as detail.
        light = np.log(plane + np.float32(0.3 * plane.mean() + 1e-12))
        for values, result in ((light, rough), (light.T, rough.T)):
            steps = abs(values[1:] - values[:-1])
            np.maximum(result[1:], steps, out=result[1:])
            np.maximum(result[:-1], steps, out=result[:-1])
    return rough


def _masks(planes: np.ndarray) -> Iterator[np.ndarray]:
    """Ways to mark the insides of patches. Which one works depends on their size and the noise."""
    rough = _roughness(planes)
    yield from (rough < limit for limit in _EVENNESS)
    # A patch that is too small to have an even middle is still brighter than the gaps round it.
    light = planes.sum(0).clip(min=0)
    light = ndimage.gaussian_filter(np.log(light + np.float32(0.1 * light.mean() + 1e-12)), 1.2)
    down, across = (np.gradient(np.gradient(light, axis=axis), axis=axis) for axis in (0, 1))
    twist = np.gradient(np.gradient(light, axis=0), axis=1)
    yield (down < 0) & (down * across > twist**2 + _LEAST_CURVATURE**2)


def _four_sided(even: np.ndarray) -> _Regions:
    """The connected parts of a mask that have the moments of a compact parallelogram."""
    labels, count = ndimage.label(even)
    areas = np.bincount(labels.ravel(), minlength=count + 1)
    is_sized = (areas >= _LEAST_AREA) & (areas < even.size / (_COLUMNS * _ROWS))
    is_sized[0] = False
    y, x = np.nonzero(is_sized[labels])
    owners, areas = labels[y, x], areas[is_sized]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, count + 1)[is_sized] / areas

    across, down = mean(x), mean(y)
    xx, yy, xy = mean(x * x) - across**2, mean(y * y) - down**2, mean(x * y) - across * down
    moments = np.stack([xx + 1 / 12, xy, xy, yy + 1 / 12], 1).reshape(-1, 2, 2)
    variances, axes = np.linalg.eigh(moments)
    sides = np.sqrt(12 * variances)
    keep = (areas > 0.75 * sides.prod(1)) & (sides[:, 1] < 3.5 * sides[:, 0])
    centres = np.stack([across, down], 1) + 0.5
    return _Regions(centres[keep], areas[keep], (axes / sides[:, None, :])[keep])


def _crosses(regions: _Regions, tree: KDTree, planes: np.ndarray) -> Iterator[dict[Place, int]]:
    """Regions with like neighbours to both sides along two directions, by their lattice places."""
    near = tree.query(regions.centres, min(13, len(regions.areas)))[1][:, 1:]
    # Most of a scene is ruled out at once: a patch's neighbours all have other colours.
    x, y = regions.centres.astype(int).T
    tones = np.sqrt(planes[:, y, x].T.clip(min=0) / (planes[:, y, x].mean(1).clip(min=1e-12)))
    contrasts = (
        abs(tones[near] - tones[:, None]).max(2) / (tones[near].mean((1, 2)) + 1e-6)[:, None]
    )
    seeds = np.flatnonzero(np.median(contrasts, 1) > _LEAST_CONTRAST)
    near, centres, areas = near[seeds], regions.centres[seeds, None], regions.areas[seeds, None]

    steps = ((regions.centres[near] - centres) @ regions.shapes[seeds]).astype(np.float32)
    lengths = np.linalg.norm(steps, axis=2)
    alike = (abs(np.log(regions.areas[near] / areas)) < 1) & (lengths < 4)
    imbalance = np.linalg.norm(steps[:, :, None] + steps[:, None], axis=3)
    opposite = np.triu(alike[:, :, None] & alike[:, None] & (imbalance < 0.25 * lengths[:, None]))
    for n in np.flatnonzero(opposite.sum((1, 2)) >= 2):
        pairs = sorted(np.argwhere(opposite[n]).tolist(), key=lambda pair: lengths[n, pair].sum())
        first, second = (steps[n, pair[0]] / lengths[n, pair[0]] for pair in pairs[:2])
        if abs(first @ second) < 0.5:
            members = [int(seeds[n]), *near[n, pairs[0] + pairs[1]].tolist()]
            yield dict(zip([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)], members, strict=True))


def _homography(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The 3x3 map from lattice places to points. The five of a cross give only an affine one."""
    centre = points.mean(0)
    source, target = np.column_stack([places, np.ones(len(places))]), points - centre
    equations = np.zeros((len(places), 2, 8))
    equations[:, 0, :3] = equations[:, 1, 3:6] = source
    if not 4 < len(places) < 8:
        equations[:, :, 6:] = -target[:, :, None] * places[:, None]
    centred = np.append(np.linalg.lstsq(equations.reshape(-1, 8), target.ravel())[0], 1)
    return np.array([[1, 0, centre[0]], [0, 1, centre[1]], [0, 0, 1]]) @ centred.reshape(3, 3)


def _mapped(homography: np.ndarray, places: np.ndarray) -> np.ndarray:
    points = np.column_stack([places, np.ones(len(places))]) @ homography.T
    return points[:, :2] / points[:, 2:].clip(min=1e-3)


def _grown(lattice: dict[Place, int], regions: _Regions, tree: KDTree) -> np.ndarray:
    """Add to the lattice every region that lies where it predicts one. Returns its homography."""
    around = list(itertools.product((-1, 0, 1), repeat=2))
    for _ in range(_COLUMNS):
        homography = _homography(np.array(list(lattice)), regions.centres[list(lattice.values())])
        border = sorted({(i + a, j + b) for i, j in lattice for a, b in around} - set(lattice))
        points = _mapped(homography, np.array(border))
        pitch = np.minimum(
            *(
                np.linalg.norm(_mapped(homography, np.add(border, step)) - points, axis=1)
                for step in ((1, 0), (0, 1))
            )
        )
        distances, found = tree.query(points)
        fits = (distances < 0.15 * pitch) & (regions.areas[found] > 0.04 * pitch**2)
        if not fits.any():
            break
        lattice |= {border[n]: found[n] for n in np.flatnonzero(fits)}
    return homography


def _misfit(colors: np.ndarray) -> float:
    """The share of the chart's variety that no linear map of these (24, 3) colours explains."""
    colors = colors.clip(min=0) / (colors.clip(min=0).mean(0) + 1e-12)
    greys = colors[18:].mean(1)
    if not (greys[0] > 2 * greys[5] and (np.diff(greys)[2:] < 0).all()):
        return np.inf
    # The constant stands for flare.
    terms, wanted = np.column_stack([colors, np.ones(24)]), reference_colors().clip(min=0)
    usable = np.ones(24, bool)
    for _ in range(2):  # a few patches may be clipped or covered
        weights = usable[:, None] / np.sqrt(wanted.mean(1, keepdims=True))
        fitted = terms @ np.linalg.lstsq(terms * weights, wanted * weights)[0]
        errors = np.mean((np.sqrt(fitted.clip(min=0) + 0.02) - np.sqrt(wanted + 0.02)) ** 2, 1)
        usable = errors <= np.sort(errors)[20]
    return float(np.sqrt(errors[usable].mean() / np.sqrt(wanted + 0.02).var(0).mean()))


def _colors_at(places: np.ndarray, homography: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The colours round (..., 2) lattice places. Outside the image they are NaN."""
    offsets = np.array(list(itertools.product((-0.15, 0, 0.15), repeat=2)))
    x, y = _mapped(homography, (places[..., None, :] + offsets).reshape(-1, 2)).T
    inside = (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])
    colors = np.full((len(x), 3), np.nan)
    colors[inside] = image[y[inside].astype(int), x[inside].astype(int)]
    return colors.reshape(*places.shape[:-1], -1, 3).mean(-2)


def _charts_on(
    lattice: dict[Place, int], homography: np.ndarray, image: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    """The misfit and the corners of each way in which the chart could lie on a lattice."""
    if len(lattice) < _LEAST_PATCHES:
        return
    # With a margin, for patches that were not seen.
    members = np.array(list(lattice))
    first = members.min(0) - 2
    places = np.moveaxis(np.indices(members.max(0) + 3 - first), 0, -1) + first
    seen = np.zeros(places.shape[:2], bool)
    seen[tuple((members - first).T)] = True
    grids = seen, places, _colors_at(places, homography, image)
    for orientation in range(1, 9):
        seen, places, colors = (orient(grid, orientation) for grid in grids)
        for top, left in np.ndindex(len(seen) - _ROWS + 1, max(seen.shape[1] - _COLUMNS + 1, 0)):
            window = Box(top, left, _ROWS, _COLUMNS).of
            if window(seen).sum() >= _LEAST_PATCHES and np.isfinite(window(colors)).all():
                origin, axes = places[top, left], places[(0, 1), (1, 0)] - places[0, 0]
                corners = _mapped(homography, origin + _CORNERS @ axes)
                yield _misfit(window(colors).reshape(24, 3)), corners


def _charts_in(
    planes: np.ndarray, scale: int, image: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    """What may be the chart in `planes`, which are the image at 1 / `scale` of its size."""
    for regions in map(_four_sided, _masks(planes)):
        if len(regions.areas) < _LEAST_PATCHES:
            continue
        tree, tried = KDTree(regions.centres), set()
        for lattice in _crosses(regions, tree, planes):
            if lattice[0, 0] not in tried:
                homography = np.diag([scale, scale, 1]) @ _grown(lattice, regions, tree)
                # A seed far from this one may see the lattice better, unless it is a whole wall.
                reach = np.inf if len(lattice) > 2 * _COLUMNS * _ROWS else 1
                tried |= {n for place, n in lattice.items() if max(map(abs, place)) <= reach}
                yield from _charts_on(lattice, homography, image)


def _centred(corners: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """The corners of the grid through the centroids of the colours at these cells' middles."""
    steps = np.linspace(-0.6, 0.6, 19)
    offsets = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    cells = np.array(list(itertools.product(range(_COLUMNS), range(_ROWS))))
    homography = _homography(_CORNERS, corners)
    for _ in range(3):
        x, y = _mapped(homography, (cells[:, None] + offsets).reshape(-1, 2)).T - 0.5
        light = [ndimage.map_coordinates(p, (y, x), order=1, mode="nearest") for p in planes]
        tones = np.reshape(light, (3, len(cells), -1)).clip(min=0)
        tones = np.log(tones + 0.1 * tones.mean() + 1e-12)
        middles = np.median(tones[..., abs(offsets).max(1) < 0.15], 2, keepdims=True)
        likeness = np.exp(-np.mean((tones - middles) ** 2, 0) / 0.15**2)
        # A dark patch may not stand out from the frame round it.
        stands_out = likeness[:, abs(offsets).max(1) > 0.5].mean(1) < 0.3 * likeness.mean(1) + 0.1
        if stands_out.sum() < _LEAST_PATCHES:
            break
        centroids = cells + likeness @ offsets / (likeness.sum(1, keepdims=True) + 1e-12)
        homography = _homography(cells[stands_out], _mapped(homography, centroids[stands_out]))
    return _mapped(homography, _CORNERS)


def find_chart(image: np.ndarray) -> np.ndarray:
    """The (x, y) of the chart's corners at dark skin, bluish green, black and white.

    The image is (H, W, 3) linear light, in any camera's colours.
    """
    levels = _pyramid(image) if min(image.shape[:2]) > _ROWS else []
    for level, planes in reversed(list(enumerate(levels))):
        if planes[0].size > _MOST_PIXELS and len(levels) > 1:
            break
        charts = _charts_in(planes, 2**level, image)
        misfit, corners = min(charts, key=lambda chart: chart[0], default=(np.inf, _CORNERS))
        if misfit < 2 * _WORST_MISFIT:
            finer = max(level - 1, 0)
            corners = _centred(corners / 2**finer, levels[finer]) * 2**finer
            if _misfit(patch_colors(image, corners)) < _WORST_MISFIT:
                return corners
    raise InputError(
        "no 24-patch ColorChecker was found. It must be whole, evenly lit, not overexposed and "
        "not tiny. Or give its four corners: --chart X,Y,X,Y,X,Y,X,Y"
    )
