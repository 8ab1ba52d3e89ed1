"""Corrections that a file gives as tables: gains over the frame, and curves of values."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Region:
    """The samples that a correction applies to."""

    rows: slice
    columns: slice
    planes: slice


EVERYWHERE = Region(slice(None), slice(None), slice(None))


@dataclass(frozen=True, eq=False)
class GainMap:
    """Gains on a (rows, columns, planes) grid, placed in fractions of the frame's size."""

    region: Region
    origin: tuple[float, float]
    spacing: tuple[float, float]
    gains: np.ndarray

    @classmethod
    def sampling(cls, gains: np.ndarray, step: int = 1) -> "GainMap":
        """The map through every `step`th row and column of (H, W) or (H, W, planes) gains."""
        height, width = gains.shape[:2]
        grid = np.atleast_3d(gains)[::step, ::step]
        return cls(EVERYWHERE, (0.5 / height, 0.5 / width), (step / height, step / width), grid)


@dataclass(frozen=True, eq=False)
class ValueMap:
    """A curve, sampled evenly over 0..1, that makes levelled samples linear."""

    region: Region
    curve: np.ndarray


def interpolate(
    grid: np.ndarray, rows: np.ndarray, columns: np.ndarray, extend: bool = False
) -> np.ndarray:
    """A (h, w, planes) grid at fractional positions. Past its ends it is flat, unless `extend`."""
    for axis, positions in ((1, columns), (0, rows)):
        last = grid.shape[axis] - 1
        below = positions.astype(int).clip(0, max(last - 1, 0))
        share = ((positions if extend else positions.clip(0, last)) - below).astype(np.float32)
        low, high = grid.take(below, axis), grid.take((below + 1).clip(max=last), axis)
        grid = low + (high - low) * share.reshape(-1, *(1,) * (2 - axis))
    return grid


def gains_from_maps(maps: tuple[GainMap, ...], shape: tuple[int, ...]) -> np.ndarray:
    gains = np.atleast_3d(np.ones(shape, np.float32))
    for gain_map in maps:
        region = gain_map.region
        rows, columns = (
            ((np.arange(size)[part] + 0.5) / size - origin) / spacing
            for size, part, origin, spacing in zip(
                shape,
                (region.rows, region.columns),
                gain_map.origin,
                gain_map.spacing,
                strict=False,
            )
        )
        planes = np.arange(gains.shape[2])[region.planes].clip(max=gain_map.gains.shape[2] - 1)
        gains[region.rows, region.columns, region.planes] *= interpolate(
            gain_map.gains[..., planes], rows, columns
        )
    return gains.reshape(shape)
