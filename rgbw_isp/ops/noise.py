"""Drawing sensor noise."""

import numpy as np
import torch
from torch import Tensor

Generator = torch.Generator | np.random.Generator | None


def draw_noise(signal: Tensor, read_variance: Tensor, shot: Tensor, generator: Generator) -> Tensor:
    """Gaussian noise of variance `read_variance + shot * signal`, in the shape of `signal`."""
    if isinstance(generator, np.random.Generator):
        draws = torch.from_numpy(generator.standard_normal(signal.shape, np.float32)).to(signal)
    else:
        draws = torch.randn(
            signal.shape, generator=generator, dtype=signal.dtype, device=signal.device
        )
    # The floor keeps the root's derivative finite where there is no noise.
    return (read_variance + shot * signal.clamp(min=0)).clamp(min=1e-30).sqrt() * draws


def with_noise(raw: Tensor, indices: Tensor, table: Tensor, generator: Generator) -> Tensor:
    """(N, 1, H, W) `raw` plus the noise that a `Noise.table` gives for each site's filter."""
    read_variance, shot = table[indices.int()].unsqueeze(-4).unbind(-1)
    return raw + draw_noise(raw, read_variance, shot, generator)
