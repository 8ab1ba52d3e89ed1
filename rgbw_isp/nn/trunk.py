"""The layers that the demosaicer and the merger share: a small residual U-Net at half resolution.

After each of its blocks it proposes an image and is shown how that image disagrees with the
samples, like a step of gradient descent on the mosaic loss.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbw_isp.native.packing import FEATURES, check_sizes
from rgbw_isp.ops.conv import conv3x3, to_first, to_last
from rgbw_isp.ops.library import has_plain_memory, is_exporting
from rgbw_isp.ops.pointwise import pointwise

# From a proposed image to the direction in which the samples pull it. Both are (3, 4, cells).
Descent = Callable[[Tensor], Tensor]


def _reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    # Only by way of one dimension can torch.export prove that this suits every image size.
    return (tensor.flatten() if is_exporting() else tensor).reshape(shape)


def fold(images: list[Tensor]) -> Tensor:
    """(N, C, H, W) images as one matrix: a row for each channel and place in a 2x2 cell."""
    batch, _, height, width = images[0].shape
    shapes = [(batch, image.shape[1], height // 2, 2, width // 2, 2) for image in images]
    cells = [
        _reshaped(*pair).permute(1, 3, 5, 0, 2, 4) for pair in zip(images, shapes, strict=True)
    ]
    return torch.cat(cells).flatten(0, 2).flatten(1)


def _overwritten(state: Tensor) -> Tensor | None:
    """An `out` argument. Without gradients, updating in place spares a trip through memory."""
    return state if not torch.is_grad_enabled() and has_plain_memory(state) else None


def _linear(layer: nn.Linear, values: Tensor) -> Tensor:
    rows = pointwise(values.flatten(0, -2), layer.weight, layer.bias)
    return rows.view(*values.shape[:-1], layer.out_features)


class Block(nn.Module):
    """A residual block on (N, H, W, C). With gradients off, it overwrites its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3) for _ in range(2))
        self.second.weight.data *= 0.3
        for layer in (self.first, self.second):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, state: Tensor) -> Tensor:
        state = to_first(state)
        hidden = conv3x3(state, self.first.weight, self.first.bias)
        weight, bias = self.second.weight, self.second.bias
        return to_last(conv3x3(hidden, weight, bias, addend=state, slope=0.0, overwrite=True))


class _Feedback(nn.Module):
    """Adds the gradient of the mosaic loss at a proposed image to the state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.propose, self.absorb = nn.Linear(width, 12), nn.Linear(12, width, bias=False)

    def forward(self, state: Tensor, descent: Descent) -> Tensor:
        flat = state.flatten(0, 2)
        proposal = pointwise(flat, self.propose.weight, self.propose.bias, planar=True).T
        direction = descent(proposal.view(3, 4, -1)).flatten(0, 1).to(flat.dtype)
        return pointwise(direction.T, 2 * self.absorb.weight, flat).view_as(state)


def sizes_in(state: Mapping[str, Tensor], prefix: str) -> dict[str, int] | None:
    """The arguments of the `Trunk` that a state dict holds, or None if it holds none."""

    def count(level: str) -> int:
        return sum(
            name.startswith(f"{prefix}{level}.") and name.endswith(".first.weight")
            for name in state
        )

    head, down = (state.get(f"{prefix}{layer}.weight") for layer in ("head", "down"))
    if head is None or down is None or not count("blocks"):
        return None
    sizes = {"width": len(head), "blocks": count("blocks")}
    return sizes | {"coarse_width": len(down), "coarse_blocks": count("coarse")}


class Trunk(nn.Module):
    def __init__(
        self,
        width: int = 64,
        blocks: int = 6,
        coarse_width: int = 96,
        coarse_blocks: int = 2,
        feature_limit: float | None = None,
    ) -> None:
        super().__init__()
        check_sizes(width, blocks, coarse_width, coarse_blocks)
        self.config: dict[str, Any] = {
            "width": width,
            "blocks": blocks,
            "coarse_width": coarse_width,
            "coarse_blocks": coarse_blocks,
            "feature_limit": feature_limit and float(feature_limit),
        }
        self.head = nn.Linear(4 * FEATURES, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.feedback = nn.ModuleList(_Feedback(width) for _ in range(blocks - 1))
        self.down = nn.Linear(4 * width, coarse_width)
        self.coarse = nn.Sequential(*(Block(coarse_width) for _ in range(coarse_blocks)))
        self.up = nn.Linear(coarse_width, 4 * width)
        self.tail = nn.Linear(width, 4 * 6)
        self.tail.weight.data *= 0.1

    def _through_coarse_level(self, state: Tensor) -> Tensor:
        batch, height, width, channels = state.shape
        cells = state.reshape(batch, height // 2, 2, width // 2, 2 * channels)
        coarse = _linear(self.down, cells.transpose(2, 3).flatten(3))
        coarse = _linear(self.up, self.coarse(coarse))
        change = coarse.unflatten(3, (2, -1)).transpose(2, 3)
        return _reshaped(torch.add(cells, change, out=_overwritten(cells)), state.shape)

    def propose(self, inputs: list[Tensor], descent: Descent) -> tuple[Tensor, Tensor, Tensor]:
        """From (N, C, H, W) planes, FEATURES in all, to a detail image, a trust and the state.

        The first two are (N, 3, H, W), and the state is (N, H/2, W/2, width). The trust is the
        share of what is left of a pixel's own evidence that each colour should take.
        """
        batch, _, height, width = inputs[0].shape
        state = _linear(self.head, fold(inputs).T).view(batch, height // 2, width // 2, -1)
        state = self.blocks[0](state)
        for number, feedback in enumerate(self.feedback, 1):
            if number == len(self.blocks) // 2:
                state = self._through_coarse_level(state)
            state = self.blocks[number](feedback(state, descent))
        planes = pointwise(state.flatten(0, 2), self.tail.weight, self.tail.bias, planar=True).T
        planes = planes.unflatten(1, state.shape[:3]).transpose(0, 1)
        detail, trust = functional.pixel_shuffle(planes, 2).to(inputs[0].dtype).chunk(2, 1)
        return detail, trust + 0.5, state
