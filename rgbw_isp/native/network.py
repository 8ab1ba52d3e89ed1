"""Launchers of the native engine, which runs a whole network on one tile and one thread."""

from typing import Any

import numpy as np

from rgbw_isp.native import MAX_FILTERS, Queue, _core
from rgbw_isp.native.packing import PackedNetwork

# A frame's sides are multiples of this; so are the corners of tiles that must agree with it.
ALIGNMENT = 4
# A site's code is its filter index plus these flags, as in csrc/cpu/network_args.h.
MISSING, SATURATED, CUT_OFF = 16, 32, 64
_SITE_COLUMNS = 7
_THIS_THREAD: Queue = -1, 1
_OVERREAD = 64  # values past the end of a row that the engine may look at
_SITE_FIELDS = {"samples": 0, "codes": 0, "filters": 0, "site_table": 0}
_BURST_FIELDS = {"estimate": 0, "sums": 0, "plane_stride": 0, "merged_before": False}


def padded_planes(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Dense zeros, with room after the last row for the engine to read whole vectors."""
    return np.zeros(np.prod(shape) + _OVERREAD, dtype)[:-_OVERREAD].reshape(shape)


def _padded_copy(plane: np.ndarray, dtype: Any) -> np.ndarray:
    copy = padded_planes(*plane.shape, dtype=dtype)
    copy[...] = plane
    return copy


def checked_site_table(table: np.ndarray) -> np.ndarray:
    if table.shape[1:] != (_SITE_COLUMNS,) or len(table) > MAX_FILTERS:
        raise ValueError(f"the table must have {_SITE_COLUMNS} columns, and a row for each filter")
    return np.ascontiguousarray(table, np.float32)


def _launch(
    network: PackedNetwork,
    size: tuple[int, ...],
    corner: tuple[int, int],
    rgb: np.ndarray,
    **fields: Any,
) -> None:
    upsamples = network.role == "upsampler"
    (top, left), (height, width) = corner, size
    rows, columns = (side / (1 + upsamples) for side in rgb.shape[1:])
    if any(value % ALIGNMENT or value < 0 for value in (top, left, rows, columns, *size)):
        raise ValueError(f"a window and its box must be multiples of {ALIGNMENT}")
    if not (top < top + rows <= height and left < left + columns <= width):
        raise ValueError("the box must lie inside the window")
    if len(rgb) != 3 or rgb.dtype != np.float32 or not rgb.flags.writeable:
        raise ValueError("the result must be three writable planes of float32")
    if upsamples and rgb.strides[2] != rgb.itemsize:
        raise ValueError("an upsampler's result must have dense rows")
    steps = (stride // rgb.itemsize for stride in rgb.strides)
    fields |= dict(zip(("rgb_plane", "rgb_row", "rgb_column"), steps, strict=True))
    fields |= {"top": top, "left": left, "rows": int(rows), "columns": int(columns)}
    fields |= network._asdict() | {"weights": network.weights.ctypes.data, "rgb": rgb.ctypes.data}
    del fields["role"]
    _core.network(_THIS_THREAD, height=height, width=width, upsamples=upsamples, **fields)


def run_on_sites(
    network: PackedNetwork,
    samples: np.ndarray,
    codes: np.ndarray,
    site_table: np.ndarray,
    corner: tuple[int, int],
    rgb: np.ndarray,
    share: float = 1.0,
    adds: bool = False,
) -> None:
    """Demosaic or upsample the box of a window that starts at `corner` and that `rgb` covers.

    `rgb` may have any strides. It gets `share` times the colours, added to it if `adds`.
    """
    site_table = checked_site_table(site_table)
    if network.role == "merger" or codes.shape != samples.shape:
        raise ValueError("a demosaicer needs a code for each sample")
    arrays = {
        "samples": _padded_copy(samples, np.float32),
        "codes": _padded_copy(codes, np.uint8),
        "site_table": site_table,
    }
    fields = _BURST_FIELDS | {name: array.ctypes.data for name, array in arrays.items()}
    fields |= {"filters": len(site_table), "stride": samples.shape[1]}
    _launch(network, samples.shape, corner, rgb, share=share, adds=adds, **fields)


def _in_padded_planes(planes: np.ndarray) -> bool:
    end = np.lib.array_utils.byte_bounds(planes)[1] + _OVERREAD * planes.itemsize
    owner = planes if planes.base is None else planes.base
    fits = end <= np.lib.array_utils.byte_bounds(owner)[1]
    return fits and planes.dtype == np.float32 and planes.strides[2] == planes.itemsize


def run_on_evidence(
    network: PackedNetwork,
    estimate: np.ndarray,
    sums: np.ndarray,
    merged_before: bool,
    corner: tuple[int, int],
    rgb: np.ndarray,
) -> None:
    """Merge a box. `estimate` (3, H, W) and `sums` (10, H, W) are windows of `padded_planes`."""
    size = estimate.shape[1:]
    if network.role != "merger" or (estimate.shape, sums.shape) != ((3, *size), (10, *size)):
        raise ValueError("a merger needs three planes of colours and ten of evidence")
    if estimate.strides != sums.strides or not all(map(_in_padded_planes, (estimate, sums))):
        raise ValueError("the planes must be windows of padded_planes of one size")
    plane_stride, stride, _ = (step // sums.itemsize for step in sums.strides)
    fields = _SITE_FIELDS | {"estimate": estimate.ctypes.data, "sums": sums.ctypes.data}
    fields |= {"plane_stride": plane_stride, "stride": stride, "merged_before": merged_before}
    _launch(network, size, corner, rgb, share=1.0, adds=False, **fields)
