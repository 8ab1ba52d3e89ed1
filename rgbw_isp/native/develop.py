"""Per-pixel colour steps, and the launcher that runs any number of them in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rgbw_isp.native import _core, cpu_queue

# In the order of PixelStepKind in kernels.h.
_MATRIX, _CLIP, _HIGHLIGHTS, _CURVE = range(4)


@dataclass(frozen=True, eq=False)
class PixelStep:
    kind: int
    values: ArrayLike
    table: np.ndarray | None = None


def matrix_step(matrix: ArrayLike) -> PixelStep:
    return PixelStep(_MATRIX, np.reshape(matrix, 9))


def clip_step(highest: float) -> PixelStep:
    return PixelStep(_CLIP, highest)


def highlights_step(clip_levels: ArrayLike) -> PixelStep:
    return PixelStep(_HIGHLIGHTS, np.reshape(clip_levels, 3))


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
