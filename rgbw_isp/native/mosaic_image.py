"""Launchers of the kernels that work on one NumPy mosaic."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rgbw_isp.native import MAX_FILTERS, _core, cpu_queue
from rgbw_isp.native.arrays import dense


def _addresses(**arrays: np.ndarray) -> dict[str, int]:
    return {name: array.ctypes.data for name, array in arrays.items()}


def _cells(raw: np.ndarray, side: int) -> list[int]:
    if side < 1:
        raise ValueError("a cell's side must be positive")
    return [-(-size // side) for size in raw.shape]


def _launch(
    kernel: Callable[..., None],
    raw: np.ndarray,
    indices: np.ndarray,
    responses: np.ndarray,
    noise: np.ndarray,
    **fields: Any,
) -> None:
    raw, responses, noise = (np.ascontiguousarray(a, np.float32) for a in (raw, responses, noise))
    indices, filters = np.ascontiguousarray(indices, np.uint8), len(responses)
    if raw.ndim != 2 or indices.shape != raw.shape:
        raise ValueError(f"the CFA is {indices.shape}, but the mosaic is {raw.shape}")
    if responses.shape != (filters, 3) or noise.shape != (filters, 2):
        raise ValueError("the responses must be (K, 3) and the noise (K, 2)")
    if not indices.max(initial=0) < filters <= MAX_FILTERS:
        raise ValueError(f"the CFA has an index outside its table of {filters} filters")
    fields |= _addresses(samples=raw, indices=indices, responses=responses, noise=noise)
    kernel(cpu_queue(), height=len(raw), width=raw.shape[1], filters=filters, **fields)


def classic(
    raw: np.ndarray,
    indices: np.ndarray,
    responses: np.ndarray,
    noise: np.ndarray,
    gains: np.ndarray,
) -> np.ndarray:
    """(3, H, W) colours, times `gains`, from an (H, W) mosaic and a `Noise.table`."""
    rgb, gains = np.empty((3, *raw.shape), np.float32), np.array(gains, np.float32).reshape(3)
    _launch(
        _core.classic, raw, indices, responses, noise, gains=gains.ctypes.data, rgb=rgb.ctypes.data
    )
    return rgb


def fill_sites(
    raw: np.ndarray, indices: np.ndarray, responses: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """A copy of the mosaic in which the masked sites are predicted from their neighbours."""
    filled = np.array(raw, np.float32, order="C")
    mask = np.ascontiguousarray(np.broadcast_to(mask, raw.shape), bool)
    _launch(_core.fill_sites, filled, indices, responses, responses[:, :2], mask=mask.ctypes.data)
    return filled


def score_defects(
    raw: np.ndarray,
    indices: np.ndarray,
    responses: np.ndarray,
    noise: np.ndarray,
    sensitivities: np.ndarray,
) -> np.ndarray:
    """(H, W) uint8: by how many sigmas each lone site stands out, and 0 for the other sites."""
    scores = np.zeros(raw.shape, np.uint8)
    sensitivities = dense(sensitivities, len(responses))
    arrays = _addresses(sensitivities=sensitivities, scores=scores)
    _launch(_core.score_defects, raw, indices, responses, noise, **arrays)
    return scores


def correct_readout(
    raw: np.ndarray,
    gains: np.ndarray,
    crosstalk: float,
    offsets: tuple[np.ndarray, np.ndarray],
    high: float,
) -> np.ndarray:
    """The mosaic times a repeated block of `gains`, less crosstalk and (row, column) `offsets`.

    Samples from `high` up are copied.
    """
    height, width = raw.shape
    arrays = {
        "samples": dense(raw, height, width),
        "gains": dense(gains[:, np.arange(width) % gains.shape[1]], len(gains), width),
        "row_offsets": dense(offsets[0], height),
        "column_offsets": dense(offsets[1], width),
        "output": np.empty(raw.shape, np.float32),
    }
    numbers = {"period": len(gains), "crosstalk": crosstalk, "high": high}
    _core.correct_readout(
        cpu_queue(), height=height, width=width, **numbers, **_addresses(**arrays)
    )
    return arrays["output"]


def cell_means(
    raw: np.ndarray,
    indices: np.ndarray,
    noise: np.ndarray,
    side: int,
    guide: int = -1,
    high: float = np.inf,
) -> np.ndarray:
    """(K, h, w): each filter's mean in cells of `side`, or NaN if it has no site or reaches `high`.

    With a `guide` filter, the detail in its sites makes each mean that of the whole cell.
    """
    means = np.empty((len(noise), *_cells(raw, side)), np.float32)
    numbers = {"side": side, "guide": guide, "high": high}
    unused = np.zeros((len(noise), 3))
    _launch(_core.cell_means, raw, indices, unused, noise, **numbers, **_addresses(means=means))
    return means


def line_moments(
    raw: np.ndarray, indices: np.ndarray, filters: int, down: bool, starts: np.ndarray, length: int
) -> np.ndarray:
    """(K, 3, segments, lines): the count, sum and sum of squares of each filter's samples.

    The lines are the rows or, with `down`, the columns. Their segments begin at `starts`.
    """
    starts = np.ascontiguousarray(starts, np.int64)
    size, lines = raw.shape if down else raw.shape[::-1]
    if starts.ndim != 1 or not ((starts >= 0) & (starts + length <= size)).all():
        raise ValueError("a segment lies outside the mosaic")
    moments, unused = np.empty((filters, 3, len(starts), lines), np.float32), np.zeros((filters, 3))
    fields = {"down": down, "segments": len(starts), "length": length}
    fields |= _addresses(starts=starts, moments=moments)
    _launch(_core.line_moments, raw, indices, unused, unused[:, :2], **fields)
    return moments


def _gaussian_taps(sigma: float) -> np.ndarray:
    """From the centre outwards."""
    taps = np.exp(-0.5 * (np.arange(math.ceil(2.5 * sigma) + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - 1)).astype(np.float32)


def blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of an (H, W) plane, which is taken as zero beyond its edges."""
    (height, width), taps = plane.shape, _gaussian_taps(sigma)
    source, output = dense(plane, height, width), np.empty(plane.shape, np.float32)
    arrays = _addresses(input=source, taps=taps, output=output)
    _core.blur(cpu_queue(), height=height, width=width, reach=len(taps) - 1, **arrays)
    return output


def guide_ratios(
    raw: np.ndarray,
    indices: np.ndarray,
    guide: int,
    mix: np.ndarray,
    *,
    side: int,
    sigma: float,
    floor: float,
    prior: float,
    high: float = np.inf,
) -> np.ndarray:
    """(n, h, w): in cells of `side`, the (n, K) `mix` of each filter's ratio to the `guide` filter.

    The ratios are those of means over a Gaussian of `sigma` cells. They leave out the sites that
    reach `high`, and go to `prior` where the guide is not well above `floor`.
    """
    if side & (side - 1) or not floor > 0:
        raise ValueError("a cell's side must be a power of two, and the floor positive")
    mix, taps = np.ascontiguousarray(mix, np.float32), _gaussian_taps(sigma)
    outputs, filters = mix.shape
    ratios, unused = np.empty((outputs, *_cells(raw, side)), np.float32), np.zeros((filters, 3))
    fields = {"side": side, "guide": guide, "high": high, "floor": floor, "prior": prior}
    fields |= {"reach": len(taps) - 1, "outputs": outputs}
    fields |= _addresses(taps=taps, mix=mix, ratios=ratios)
    _launch(_core.guide_ratios, raw, indices, unused, unused[:, :2], **fields)
    return ratios


class SaturatedSites:
    """The sites of an (H, W) mask, and (3, h, w) positive colours of cells of `side`."""

    def __init__(self, mask: np.ndarray, hues: np.ndarray, side: int) -> None:
        self.mask, self.side = np.ascontiguousarray(mask, bool), side
        self.hues = dense(hues, 3, *_cells(mask, side))

    def _launch(
        self,
        kernel: Callable[..., None],
        raw: np.ndarray,
        indices: np.ndarray,
        responses: np.ndarray,
        **fields: Any,
    ) -> None:
        fields |= _addresses(saturated=self.mask, hues=self.hues)
        raw = dense(raw, *self.mask.shape)
        _launch(kernel, raw, indices, responses, responses[:, :2], side=self.side, **fields)

    def filled(self, raw: np.ndarray, indices: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """A copy of the mosaic, with these sites raised to what their neighbours predict."""
        filled = np.array(raw, np.float32, order="C")
        self._launch(_core.fill_saturated, filled, indices, responses)
        return filled

    def steadied(
        self, rgb: np.ndarray, indices: np.ndarray, responses: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """(3, H, W) colours, which it may change in place. Near these sites, those within about
        `tolerance` of their cell's hue are turned to it.
        """
        rgb = dense(rgb, 3, *self.mask.shape)
        fields = {"tolerance": tolerance, "rgb": rgb.ctypes.data}
        self._launch(_core.steady_hues, rgb[0], indices, responses, **fields)
        return rgb


def rescale_filter(
    raw: np.ndarray, indices: np.ndarray, index: int, offset: float, gains: np.ndarray, side: int
) -> np.ndarray:
    """The mosaic with (sample - offset) * gain at one filter's sites, from gains for its cells."""
    gains, output = dense(gains, *_cells(raw, side)), np.empty(raw.shape, np.float32)
    fields = {"filter": index, "side": side, "offset": offset}
    fields |= _addresses(gains=gains, output=output)
    unused = np.zeros((MAX_FILTERS, 3))
    _launch(_core.rescale_filter, raw, indices, unused, unused[:, :2], **fields)
    return output
