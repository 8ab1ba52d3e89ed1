"""What the layers share: a CFA that follows the module and fits each image."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rgbw_isp.ops import patterns
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.linear import check_arguments

# The size of the indices that a layer keeps when it is given only a CFA's name.
_NOMINAL_SIDE = 12


def as_cfa(cfa: CFA | str) -> CFA:
    cfa = CFA.named(cfa, _NOMINAL_SIDE, _NOMINAL_SIDE) if isinstance(cfa, str) else cfa
    check_arguments(cfa)
    return cfa


def on_batch(function: Callable[[Tensor], Tensor], image: Tensor) -> Tensor:
    """Call a function of (N, C, H, W) images on such a batch, or on one (C, H, W) image."""
    if not isinstance(image, Tensor):
        raise TypeError(f"the image must be a tensor, not {type(image).__name__}")
    if image.ndim not in (3, 4):
        raise ValueError(f"the image must be (N, C, H, W) or (C, H, W), not {tuple(image.shape)}")
    return function(image[None])[0] if image.ndim == 3 else function(image)


class CfaModule(nn.Module):
    """Keeps a copy of a CFA as buffers, so it follows `.to()`, `state_dict` and pickling."""

    indices: Tensor
    responses: Tensor
    tile: Tensor | None

    def __init__(self, cfa: CFA | str, learnable: bool = False) -> None:
        super().__init__()
        cfa = as_cfa(cfa)
        self.register_buffer("indices", cfa.indices.clone())
        responses = cfa.responses.detach().clone()
        self.responses = nn.Parameter(responses) if learnable else nn.Buffer(responses)
        self._follow(cfa.pattern)

    def _follow(self, pattern: str | None) -> None:
        self.pattern = pattern
        self._latest: Tensor | None = None
        tile = patterns.tile_of(pattern, self.indices.device)
        self.register_buffer("tile", tile, persistent=False)

    @property
    def cfa(self) -> CFA:
        """The CFA at the size that the layer was given."""
        return CFA.unchecked(self.indices, self.responses, self.pattern)

    def cfa_for(self, image: Tensor) -> CFA:
        """The CFA at the size of a (..., H, W) image. An explicit index map keeps its own size."""
        return CFA.unchecked(self._indices_at(*image.shape[-2:]), self.responses, self.pattern)

    def _indices_at(self, height: int, width: int) -> Tensor:
        compiling = torch.compiler.is_compiling()
        # Comparing the sizes would tie a graph to one of the two answers.
        if self.tile is not None and compiling:
            return patterns.repeat_tile(self.tile, height, width)
        if self.pattern is None or self.indices.shape == (height, width):
            return self.indices
        # A CUDA graph would go on reading kept indices after they had been replaced.
        if compiling or not self.indices.is_cpu:
            return self._draw(self.pattern, height, width)
        indices = self._latest
        if indices is None or indices.shape != (height, width):
            with torch.inference_mode(False):  # so that a later backward pass can use them
                self._latest = indices = self._draw(self.pattern, height, width)
        return indices

    def _draw(self, pattern: str, height: int, width: int) -> Tensor:
        if self.tile is not None:
            return patterns.repeat_tile(self.tile, height, width)
        return patterns.seeded_indices(self.indices, pattern, height, width)

    def get_extra_state(self) -> Tensor:
        # Bytes in a tensor, since formats such as safetensors hold nothing else.
        return torch.tensor(list((self.pattern or "").encode()), dtype=torch.uint8, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self._follow(bytes(state.tolist()).decode() or None)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        indices, key = state.get(f"{prefix}indices"), f"{prefix}_extra_state"
        if key not in state:
            # 0.2.0 saved no pattern. The layer's own still holds if it gives the saved indices.
            state[key] = self.get_extra_state()
            if indices is not None and not self._gives(indices):
                state[key] = state[key][:0]
        # Where a pattern rules, the size of the kept indices is of no account.
        if indices is not None and self.pattern and indices.shape != self.indices.shape:
            self.indices = torch.empty_like(indices, device=self.indices.device)
        super()._load_from_state_dict(state, prefix, *rest)

    def _gives(self, indices: Tensor) -> bool:
        if self.pattern is None or indices.ndim != 2:
            return False
        return self._draw(self.pattern, *indices.shape).cpu().equal(indices.cpu())

    def extra_repr(self) -> str:
        return f"shape={tuple(self.indices.shape)}, filters={len(self.responses)}"
