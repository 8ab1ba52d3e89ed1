"""Fitting a colour matrix to a 24-patch ColorChecker in the frame."""

import functools
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.cie import adaptation, to_lab, xy_to_xyz
from rgbw_isp.color.science import colour
from rgbw_isp.color.spaces import to_xyz

GREYS = slice(19, 23)
_WORST_PLAUSIBLE_ERROR = 10


@functools.cache
def reference_colors() -> np.ndarray:
    """The chart's patches, row by row from dark skin, as (24, 3) linear sRGB."""
    chart = colour().CCS_COLOURCHECKERS["ColorChecker24 - After November 2014"]
    xyz = colour().xyY_to_XYZ(np.array(list(chart.data.values())))
    to_srgb = np.linalg.solve(to_xyz(), adaptation(xy_to_xyz(chart.illuminant), to_xyz().sum(1)))
    return xyz @ to_srgb.T


def delta_e(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """CIE 2000 differences between linear sRGB colours."""
    return colour().delta_E(*(to_lab(rgb @ to_xyz().T) for rgb in (first, second)))


def _in_patches(offsets: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(24, n, 2): where in the image these places, from 0 to 1 in each patch's cell, lie."""
    from skimage.transform import estimate_transform

    to_image = estimate_transform("projective", np.array([[0, 0], [6, 0], [6, 4], [0, 4]]), corners)
    if not to_image:
        raise InputError("the chart's corners do not enclose an area")
    patches = np.array([(number % 6, number // 6) for number in range(24)])
    return np.nan_to_num(to_image((patches[:, None] + offsets).reshape(-1, 2))).reshape(24, -1, 2)


def patch_pixels(shape: tuple[int, ...], corners: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """The rows and columns of all the pixels in the middle of each patch."""
    from skimage.draw import polygon

    outlines = _in_patches(0.28 + 0.44 * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), corners) - 0.5
    return [polygon(outline[:, 1], outline[:, 0], shape[:2]) for outline in outlines]


def patch_colors(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(24, 3) medians of the patches' middles.

    `corners` are the (x, y) of the grid's corners at dark skin, bluish green, black, white.
    """
    offsets = np.stack(np.meshgrid(*[np.linspace(0.3, 0.7, 15)] * 2), -1).reshape(-1, 2)
    x, y = _in_patches(offsets, corners).reshape(-1, 2).astype(int).T
    samples = image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1)]
    return np.median(samples.reshape(24, -1, 3), 1).astype(float)


class ChartFit(NamedTuple):
    gains: np.ndarray  # they make the chart's greys neutral
    matrix: np.ndarray  # from balanced RGB to sRGB; each row sums to 1, so white stays white
    error: float  # the mean dE2000
    corners: np.ndarray  # in the order of `patch_colors`
    colors: np.ndarray  # (24, 3): the patches in linear sRGB, after the gains and the matrix
    usable: np.ndarray  # (24,) bool: the patches that are not clipped


def _fit(image: np.ndarray, corners: np.ndarray, clip_levels: np.ndarray) -> ChartFit | None:
    measured, reference = patch_colors(image, corners), reference_colors()
    usable = (measured < 0.9 * clip_levels).all(1)
    greys = np.arange(24)[GREYS][usable[GREYS]]
    grey = measured[greys].sum(0)
    if usable.sum() < 12 or grey.min() <= 0:
        return None
    wanted, matrix = reference[usable], np.eye(3)
    # Dividing by the root of the lightness makes the errors roughly perceptual.
    weights = wanted.mean(1, keepdims=True) ** -0.5
    # Green plus shares of the differences from green is any row that sums to 1.
    differences = np.array([[1, -1, 0], [0, -1, 1]])
    # The chart's greys are not quite neutral, so their balance depends a little on the matrix.
    for _ in range(3):
        gains = np.linalg.lstsq(matrix, reference[greys].sum(0))[0] / grey
        balanced = measured[usable] * gains
        rest = (wanted - balanced[:, 1:2]) * weights
        shares = np.linalg.lstsq(balanced @ differences.T * weights, rest)[0]
        matrix = shares.T @ differences + [0, 1, 0]
    if gains.min() <= 0:
        return None
    colors = measured * gains @ matrix.T
    return ChartFit(
        gains, matrix, float(delta_e(colors[usable], wanted).mean()), corners, colors, usable
    )


def fit_matrix(image: np.ndarray, corners: np.ndarray, clip_levels: np.ndarray) -> ChartFit:
    """The white balance and the matrix that take a linear `image` of the chart to sRGB.

    The corners go round the chart from any one of them, in either direction.
    """
    if (corners < 0).any() or (corners > image.shape[1::-1]).any():
        raise InputError(
            f"the chart's corners lie outside the {image.shape[1]}x{image.shape[0]} frame"
        )
    orders = (np.roll(way, turn, 0) for way in (corners, corners[::-1]) for turn in range(4))
    fits = (_fit(image, order, clip_levels) for order in orders)
    best = min(filter(None, fits), key=lambda fit: fit.error, default=None)
    if best is None or best.error > _WORST_PLAUSIBLE_ERROR:
        raise InputError("there is no well-exposed 24-patch ColorChecker between those corners")
    return best
