"""Per-pixel colour steps, and the launcher that runs any number of them in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rgbw_isp.native import _core, cpu_queue

# In the order of PixelStepKind in kernels.h.
_MATRIX, _CLIP, _HIGHLIGHTS, _CURVE, _GAIN_TABLE, _WARP = range(6)


@dataclass(frozen=True, eq=False)
class PixelStep:
    kind: int
    values: ArrayLike
    table: np.ndarray | None = None

    @property
    def varies_over_the_frame(self) -> bool:
        return self.table is not None and self.table.ndim == 3


def _grid_step(kind: int, values: ArrayLike, grid: np.ndarray | None, depth: int) -> PixelStep:
    """A grid is (rows, columns, depth), and its outer nodes lie on the image's edges."""
    if grid is None:
        return PixelStep(kind, values)
    if grid.ndim != 3 or min(grid.shape[:2]) < 2 or grid.shape[2] != depth or not depth:
        raise ValueError(f"a grid must be (2 or more, 2 or more, {depth}), not {grid.shape}")
    return PixelStep(
        kind, [*np.resize(values, 6), *grid.shape], np.ascontiguousarray(grid, np.float32)
    )


def matrix_step(matrix: ArrayLike) -> PixelStep:
    return PixelStep(_MATRIX, np.reshape(matrix, 9))


def clip_step(clip_levels: ArrayLike, shading: np.ndarray | None = None) -> PixelStep:
    """Clip at the lowest of the levels, each times its gain in the grid `shading`."""
    return _grid_step(_CLIP, clip_levels, shading, 3)


def highlights_step(clip_levels: ArrayLike, shading: np.ndarray | None = None) -> PixelStep:
    return _grid_step(_HIGHLIGHTS, np.reshape(clip_levels, 3), shading, 3)


def gain_table_step(gains: np.ndarray, weights: ArrayLike, gamma: float) -> PixelStep:
    """Multiply by entry `depth * (weights @ [R, G, B, min, max]) ** gamma` of the grid `gains`."""
    if not 0 < gamma < 100:
        raise ValueError(f"a gain table's gamma must be positive, not {gamma}")
    return _grid_step(_GAIN_TABLE, [*np.reshape(weights, 5), gamma], gains, gains.shape[-1])


def warp(pixels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Read (H, W, 3) pixels from other places, by cubic interpolation.

    The grid `offsets` holds how far down and across R, then G, then B is read, in pixels.
    """
    planes = np.ascontiguousarray(np.moveaxis(pixels, -1, 0), np.float32)
    return develop(np.moveaxis(planes, 0, -1), [_grid_step(_WARP, 0, offsets, 6)])


def curve_step(curve: Callable[[np.ndarray], ArrayLike], highest: float = 1.0) -> PixelStep:
    """Apply `curve` to each channel, after clamping it to 0..highest."""
    inputs = highest * np.linspace(0, 1, _core.CURVE_STEPS + 1) ** 2
    return PixelStep(_CURVE, highest, np.array(curve(inputs), np.float32).reshape(inputs.shape))


def develop(
    pixels: np.ndarray, steps: Sequence[PixelStep], dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Run `steps` on (H, W, 3) pixels of any strides. Integers span 0..1, rounded and clamped."""
    pixels = np.require(pixels, np.float32, "A")
    if pixels.ndim != 3 or pixels.shape[2] != 3:
        raise ValueError(f"pixels must be (H, W, 3), not {pixels.shape}")
    if np.dtype(dtype) not in (np.uint8, np.uint16, np.float32):
        raise ValueError(f"the output must be uint8, uint16 or float32, not {dtype}")
    output = np.empty(pixels.shape, dtype)
    described = [
        {
            "kind": step.kind,
            "values": np.resize(step.values, 9).tolist(),
            "table": 0 if step.table is None else step.table.ctypes.data,
        }
        for step in steps
    ]
    down, across, by_channel = (stride // pixels.itemsize for stride in pixels.strides)
    _core.develop(
        cpu_queue(),
        height=len(pixels),
        width=pixels.shape[1],
        input=pixels.ctypes.data,
        row_stride=down,
        column_stride=across,
        channel_stride=by_channel,
        steps=described,
        output=output.ctypes.data,
        output_bytes=output.itemsize,
    )
    return output
