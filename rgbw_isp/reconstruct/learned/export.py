"""A demosaicer for one CFA as an ONNX file."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim

from rgbw_isp.base.atomic import atomic_write
from rgbw_isp.base.version import VERSION
from rgbw_isp.reconstruct.learned.layer import Demosaicer

# A model for every size is traced at one that has nothing special about it.
_TRACED_SIZE = 22, 34
# A smaller side is 1 at the coarse level, which is a special case to torch.export but not to ONNX.
_LEAST_FREE_SIDE = 5


class _WithNoiseInputs(nn.Module):
    def __init__(self, layer: Demosaicer) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, raw: Tensor, read: Tensor, shot: Tensor) -> Tensor:
        return self.layer(raw, (read, shot))


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its remarks are about PyTorch's own parts, and a user can do nothing about them."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def write_onnx(path: Path, layer: Demosaicer, size: tuple[int, int] | None, **notes: str) -> None:
    """A model from `raw` (N, 1, H, W) to `rgb` (N, 3, H, W), for one (H, W) `size` or for any.

    If the layer has no noise of its own, the model also takes each filter's `read` and `shot`.
    """
    inputs = {"raw": torch.empty(2, 1, *size or _TRACED_SIZE)}
    model: nn.Module = layer
    if layer.read is None:
        inputs |= {name: torch.zeros(len(layer.responses)) for name in ("read", "shot")}
        model = _WithNoiseInputs(layer)
    free = {0: Dim("batch")}
    if size is None:
        free |= {2: Dim("height", min=_LEAST_FREE_SIDE), 3: Dim("width", min=_LEAST_FREE_SIDE)}
    shapes = free, *[None] * (len(inputs) - 1)
    with _quiet_exporter():
        traced = torch.export.export(model.eval(), tuple(inputs.values()), dynamic_shapes=shapes)
        program = torch.onnx.export(
            traced,
            input_names=list(inputs),
            output_names=["rgb"],
            dynamic_shapes=shapes,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update(notes | {"rgbw_isp": VERSION})
    # Each node notes the source lines that made it, with this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    with atomic_write(path) as file:
        file.write(program.model_proto.SerializeToString())
