"""Corrections that a file gives as tables: gains over the frame, curves of values, and warps.

A grid is a coarse (rows, columns, depth) array whose outer nodes lie on an image's edges.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import Layout, Tile
from rgbw_isp.model.pattern import strips


@dataclass(frozen=True)
class Region:
    """The samples that a correction applies to."""

    rows: slice
    columns: slice
    planes: slice

    def of(self, image: np.ndarray) -> np.ndarray:
        return image[self.rows, self.columns, self.planes]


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

    def at(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Its planes at these fractions of the frame's height and width."""
        rows, columns = (
            (fractions - self.origin[axis]) / self.spacing[axis]
            for axis, fractions in enumerate((down, across))
        )
        return interpolate(self.gains, rows, columns)

    def over(self, shape: tuple[int, ...]) -> np.ndarray:
        """Its values on its region of an (H, W, planes) image. Its last plane serves the rest."""
        height, width, planes = shape
        values = self.at(
            (np.arange(height)[self.region.rows] + 0.5) / height,
            (np.arange(width)[self.region.columns] + 0.5) / width,
        )
        if values.shape[2] == 1:
            return values
        return values.take(np.arange(planes)[self.region.planes], 2, mode="clip")


class OffsetMap(GainMap):
    """Its values are added, where a gain map's multiply."""


@dataclass(frozen=True, eq=False)
class ValueMap:
    """A curve, sampled evenly over 0..1, that makes levelled samples linear."""

    region: Region
    curve: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        place = values.clip(0, 1) * np.float32(len(self.curve) - 1)
        below = place.astype(np.int32)
        low, high = self.curve.take(below), self.curve.take(below + 1, mode="clip")
        return low + (high - low) * (place - below)


@dataclass(frozen=True, eq=False)
class Warp:
    """A lens's distortion and lateral colour error, as DNG's WarpRectilinear gives them.

    The pixel at (x, y) from the centre, with r = 1 at the farthest corner, is read from
    (x, y) (k0 + k1 r² + k2 r⁴ + k3 r⁶) + t0 (2xy, r² + 2y²) + t1 (r² + 2x², 2xy).
    """

    terms: np.ndarray  # (3, 6): k0 to k3, t0 and t1, for R, G and B
    centre: tuple[float, float]  # in fractions of the height and the width

    def offsets(self, height: int, width: int, pixel_aspect: float) -> np.ndarray:
        """A grid of how far down and across R, G and B are read, in pixels."""
        rows, columns = (
            np.linspace(-0.5, size - 0.5, max(size // 16, 64) + 1) - share * (size - 1)
            for size, share in zip((height, width), self.centre, strict=True)
        )
        radius = np.hypot(abs(rows).max() - 0.5, (abs(columns).max() - 0.5) * pixel_aspect) or 1
        y, x = rows[:, None, None] / radius, columns[:, None] * pixel_aspect / radius
        (k0, k1, k2, k3, t0, t1), r2 = self.terms.T, (x**2 + y**2).clip(max=1)
        stretch = k0 - 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        down = y * stretch + t0 * (r2 + 2 * y**2) + t1 * 2 * x * y
        across = x * stretch + t1 * (r2 + 2 * x**2) + t0 * 2 * x * y
        offsets = np.stack([down, across / pixel_aspect], -1) * radius
        return offsets.reshape(len(rows), len(columns), 6)


class GainTable(NamedTuple):
    """Gains by place and by brightness: the local tone mapping of DNG's ProfileGainTableMap."""

    gains: np.ndarray  # a grid
    weights: tuple[float, ...]  # of R, G, B, their least and their most, in ProPhoto RGB
    gamma: float = 1.0


class LateCrop(NamedTuple):
    """A crop that waits for corrections which need the whole frame, whose shape it records."""

    box: Box
    shape: tuple[int, ...]

    def within(self, shape: tuple[int, ...]) -> Box:
        scales = np.tile(np.divide(shape[:2], self.shape[:2]), 2)
        return Box(*np.rint(scales * self.box).astype(int).tolist())


SampleMap = GainMap | ValueMap
# What is done to a frame as soon as it is demosaiced. A number is an orientation.
LateStep = SampleMap | Warp | LateCrop | int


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


def interpolation_matrix(positions: np.ndarray, nodes: int) -> np.ndarray:
    """Times the values at `nodes` nodes, it gives those at these fractional positions."""
    distances = positions.clip(0, nodes - 1)[:, None] - np.arange(nodes)
    return (1 - abs(distances)).clip(min=0).astype(np.float32)


def grid_at_sites(grid: np.ndarray, layout: Layout, indices: np.ndarray) -> np.ndarray:
    """(H, W) values of a grid that has a plane for each filter. Its last plane serves the rest."""
    down, across = (
        interpolation_matrix((np.arange(size) + 0.5) / size * (nodes - 1), nodes)
        for size, nodes in zip(indices.shape, grid.shape, strict=False)
    )
    planes = grid.astype(np.float32).take(range(layout.filters), 2, mode="clip")
    lines, values = np.moveaxis(planes, 2, 0) @ across.T, np.zeros(indices.shape, np.float32)
    if isinstance(layout, Tile):
        period = len(layout.block)
        for phase, filters in enumerate(indices[:period]):
            own = np.take_along_axis(lines, filters[None, None], 0)[0]
            np.matmul(down[phase::period], own, out=values[phase::period])
        return values
    for strip, index in itertools.product(strips(indices.shape), layout.used):
        values[strip] += down[strip] @ lines[index] * (indices[strip] == index)
    return values


def cropped_grid(grid: np.ndarray, box: Box, shape: tuple[int, ...]) -> np.ndarray:
    """The grid of this part of an image of this shape."""
    rows, columns = (
        np.linspace(start, start + length, nodes) / size * (nodes - 1)
        for start, length, nodes, size in zip(box[:2], box[2:], grid.shape, shape, strict=False)
    )
    return interpolate(grid, rows, columns)


def apply_maps(image: np.ndarray, maps: Iterable[SampleMap]) -> None:
    """Change an (H, W, planes) image in place, by each map in turn."""
    for each in maps:
        part = each.region.of(image)
        if isinstance(each, ValueMap):
            part[...] = each.of(part)
        elif isinstance(each, OffsetMap):
            part += each.over(image.shape)
        else:
            part *= each.over(image.shape)


def gains_from_maps(maps: Iterable[GainMap], shape: tuple[int, ...]) -> np.ndarray:
    gains = np.atleast_3d(np.ones(shape, np.float32))
    apply_maps(gains, maps)
    return gains.reshape(shape)
