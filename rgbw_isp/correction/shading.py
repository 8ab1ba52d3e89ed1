"""Lens shading: the gain that each sample needs to undo vignetting and colour shading."""

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.model.frame import CLIP_LEVEL, Frame
from rgbw_isp.model.layouts import Tile
from rgbw_isp.model.maps import interpolate

_CELLS, _NODES, _RANDOM_REACH = 48, 65, 6


def _smooth(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A smooth surface through the masked values: their means in coarse cells, interpolated."""
    cell = max(max(values.shape) / _CELLS, 12)
    edges = [
        np.linspace(0, size, max(int(size / cell), 1) + 1).astype(int) for size in values.shape
    ]

    def cell_sums(plane: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(plane, edges[1][:-1], 1, np.float32), edges[0][:-1])

    counts = cell_sums(mask)
    means = np.where(counts > 0, cell_sums(values * mask), values[mask].mean()) / counts.clip(min=1)
    rows, columns = ((np.arange(e[-1]) + 0.5) * (len(e) - 1) / e[-1] - 0.5 for e in edges)
    return interpolate(means[..., None], rows, columns, extend=True)[..., 0]


def gains_from_flat(flat: Frame) -> np.ndarray:
    """The gains that make a picture of an even field as bright all over as at its centre."""
    if np.mean(flat.pixels >= CLIP_LEVEL) > 0.01:
        raise InputError("the flat frame is overexposed")
    planes = np.atleast_3d(flat.pixels)
    gains = np.empty_like(planes)
    height, width = planes.shape[:2]
    filters = flat.raw.indices if flat.is_mosaic else np.zeros((height, width), np.uint8)
    for plane in range(planes.shape[2]):
        for index in np.flatnonzero(np.bincount(filters.ravel())):
            sites = filters == index
            light = _smooth(planes[..., plane], sites)
            # A filter's sites lie off centre in their cell, which biases its mean on a slope.
            for _ in range(2):
                light += _smooth(planes[..., plane] - light, sites)
            centre = light[height // 2, width // 2]
            if centre <= 0.005:
                raise InputError("the flat frame is black")
            # Corners that get no light cannot be rescued.
            np.copyto(gains[..., plane], centre / light.clip(min=centre / 16), where=sites)
    return gains.reshape(flat.pixels.shape)


def _grid_of(frame: Frame, gains: np.ndarray) -> np.ndarray:
    """The gains of R, G and B. Each node takes the least of the sites round it."""
    layout = frame.raw.layout if frame.has_layout else None
    reach = (
        layout.block.shape if isinstance(layout, Tile) else (_RANDOM_REACH if layout else 1,) * 2
    )
    rows, columns = (
        (np.linspace(0, size, _NODES).astype(int) - side // 2).clip(0, max(size - side, 0))[:, None]
        + np.arange(min(side, size))
        for size, side in zip(gains.shape, reach, strict=False)
    )
    windows = rows[:, None, :, None], columns[None, :, None, :]
    near = np.atleast_3d(gains)[windows]
    if layout is None:
        return np.broadcast_to(near.min((2, 3)), (_NODES, _NODES, 3))
    own = np.where(frame.raw.indices[windows][..., None] == range(3), near, np.inf).min((2, 3))
    return np.where(np.isfinite(own), own, near.min((2, 3)))


def apply_gains(frame: Frame, gains: np.ndarray) -> Frame:
    check_magnitude("the shading gains", gains)
    grid = _grid_of(frame, gains) * (1 if frame.shading is None else frame.shading)
    shaded = frame.with_pixels(frame.pixels * gains, shading=grid)
    if not frame.has_layout:
        return shaded
    common = _smooth(gains, np.ones(gains.shape, bool)).clip(min=gains.min())
    earlier = frame.raw.vignetting
    return shaded.with_raw(vignetting=common if earlier is None else common * earlier)
