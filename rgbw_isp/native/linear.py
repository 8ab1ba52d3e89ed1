"""Launchers of the networks' small linear layers (float32, CPU). See csrc/cpu/linear_args.h."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.native import _core, cpu_queue

_PANEL = 16
# Starting a thread costs about as much as working through this many values.
_VALUES_PER_THREAD = 1 << 15


def supports(*tensors: Tensor) -> bool:
    return all(part.is_cpu and part.dtype == torch.float32 and part.numel() for part in tensors)


def _queue(values: int) -> tuple[int, int]:
    return cpu_queue() if values > _VALUES_PER_THREAD else (-1, 1)


def is_planar(values: Tensor) -> bool:
    """Whether (pixels, channels) values lie in memory channel by channel."""
    return not values.is_contiguous() and values.T.is_contiguous()


def pointwise(values: Tensor, weight: Tensor, addend: Tensor | None, planar: bool) -> Tensor:
    """`values @ weight.T + addend`, where the addend is one row or all of them."""
    (pixels, ins), (outs, weight_ins) = values.shape, weight.shape
    if ins != weight_ins or (addend is not None and addend.shape not in ((outs,), (pixels, outs))):
        raise ValueError(f"the weight or the addend does not suit {tuple(values.shape)} values")
    table = values.new_zeros(ins + 1, outs + -outs % _PANEL)
    table[:ins, :outs] = weight.T
    if addend is not None and addend.ndim == 1:
        table[ins, :outs], addend = addend, None
    values = values if is_planar(values) else values.contiguous()
    addend = None if addend is None else addend.contiguous()
    output = values.new_empty_strided((pixels, outs), (1, pixels) if planar else (outs, 1))
    _core.pointwise(
        _queue(values.numel()),
        pixels=pixels,
        in_channels=ins,
        out_channels=outs,
        planar_input=is_planar(values),
        planar_output=planar,
        input=values.data_ptr(),
        weight=table.data_ptr(),
        bias=table[ins].data_ptr(),
        addend=0 if addend is None else addend.data_ptr(),
        output=output.data_ptr(),
    )
    return output


class AxisFilter(NamedTuple):
    """A banded matrix along one axis of an image, in the form that the kernel reads."""

    inputs: int
    outputs: int
    firsts: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_entries(
        cls, targets: np.ndarray, sources: np.ndarray, taps: np.ndarray
    ) -> "AxisFilter":
        """Output `targets[n]` gains `taps[n]` times input `sources[n]`. Every place occurs."""
        inputs, outputs = int(sources.max()) + 1, int(targets.max()) + 1
        groups, lanes = np.divmod(targets, _PANEL)
        firsts = np.full(groups.max() + 1, inputs, np.int64)
        np.minimum.at(firsts, groups, sources)
        depth = (sources - firsts[groups]).max() + 1
        firsts = np.minimum(firsts, inputs - depth)
        weights = np.zeros((len(firsts), depth, _PANEL))
        np.add.at(weights, (groups, sources - firsts[groups], lanes), taps)
        return cls(inputs, outputs, firsts, weights.astype(np.float32))

    def fields(self) -> dict[str, int]:
        sizes = {"inputs": self.inputs, "outputs": self.outputs, "depth": self.weights.shape[1]}
        return sizes | {"firsts": self.firsts.ctypes.data, "weights": self.weights.ctypes.data}


def separable(image: Tensor, down: AxisFilter, across: AxisFilter) -> Tensor:
    """Filter (..., H, W) planes along both axes."""
    if image.shape[-2:] != (down.inputs, across.inputs):
        raise ValueError(f"the filters do not suit a {tuple(image.shape)} image")
    image = image.contiguous()
    output = image.new_empty((*image.shape[:-2], down.outputs, across.outputs))
    _core.separable(
        _queue(image.numel()),
        planes=image.shape[:-2].numel(),
        down=down.fields(),
        across=across.fields(),
        input=image.data_ptr(),
        output=output.data_ptr(),
    )
    return output
