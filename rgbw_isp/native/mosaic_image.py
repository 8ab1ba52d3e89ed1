"""Launchers of the kernels that work on one NumPy mosaic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rgbw_isp.native import MAX_FILTERS, _core, cpu_queue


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
    arrays = {"samples": raw, "indices": indices, "responses": responses, "noise": noise}
    fields |= {name: array.ctypes.data for name, array in arrays.items()}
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


def find_defects(
    raw: np.ndarray, indices: np.ndarray, responses: np.ndarray, noise: np.ndarray, threshold: float
) -> np.ndarray:
    """A mask of the lone sites over `threshold` noise sigmas outside their neighbours' range."""
    mask = np.empty(raw.shape, bool)
    _launch(
        _core.find_defects,
        raw,
        indices,
        responses,
        noise,
        threshold=threshold,
        mask=mask.ctypes.data,
    )
    return mask
