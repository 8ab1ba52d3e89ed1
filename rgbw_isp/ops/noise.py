"""Noise levels as tensors, and drawing sensor noise."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.linear import spread
from rgbw_isp.ops.patterns import filters_of

Generator = torch.Generator | np.random.Generator | None
type LevelsLike = NoiseLike | Tensor | tuple[Tensor | float, Tensor | float]

# Keeps a root's derivative finite where there is no noise.
_LEAST_VARIANCE = 1e-30


class Levels(NamedTuple):
    """A site's variance is `shot * signal + read**2`.

    Each tensor is one number, (K,) for each filter, (N, 1, 1, 1) for each sample, or (N, 1, H, W)
    for each site.
    """

    read: Tensor
    shot: Tensor

    @classmethod
    def parse(cls, noise: LevelsLike, cfa: CFA) -> "Levels":
        """From a tensor of read sigmas, a (read, shot) pair with a tensor, or a `Noise`'s forms."""
        if isinstance(noise, Tensor | float) or (isinstance(noise, np.ndarray) and noise.ndim > 1):
            parts: tuple = noise, 0.0
        elif isinstance(noise, tuple) and [isinstance(part, Tensor) for part in noise] in _PAIRS:
            parts = noise
        else:
            table = Noise.parse(noise).table(len(cfa.responses), _filters_in_use(cfa))  # type: ignore[arg-type]
            parts = np.sqrt(table[:, 0]), table[:, 1].copy()
        return cls(*(_as_level(part, cfa) for part in parts))

    def checked(self) -> "Levels":
        """The same levels, once their values have been read and found usable."""
        for name, level in zip(self._fields, self, strict=True):
            if not (level.isfinite() & (level >= 0)).all():
                raise InputError(f"{name} noise must be finite and not negative")
        return self

    def at_sites(self, raw: Tensor, indices: Tensor) -> "Levels":
        """Levels that broadcast to (N, 1, H, W) `raw`, in its dtype."""
        return Levels(*(at_sites(level.to(raw), raw, indices) for level in self))


_PAIRS = [[True, True], [True, False], [False, True]]


def _filters_in_use(cfa: CFA) -> int:
    if cfa.pattern is not None:
        return filters_of(cfa.pattern)
    if torch.compiler.is_compiling():
        return len(cfa.responses)
    return int(cfa.indices.max()) + 1 if cfa.indices.numel() else 1


def _as_level(given: Tensor | np.ndarray | float, cfa: CFA) -> Tensor:
    if isinstance(given, float) and not 0 <= given < float("inf"):
        raise InputError(f"noise must be finite and not negative, not {given}")
    if isinstance(given, float):  # filled on the device, so that a CUDA graph can capture it
        given = torch.full((), given, device=cfa.device)
    level, filters = torch.as_tensor(given, device=cfa.device), cfa.responses.shape[0]
    level = level if level.is_floating_point() else level.float()
    by_filter = level.ndim == 1 and level.shape[0] in (1, filters)
    if not (level.ndim == 0 or by_filter or (level.ndim in (3, 4) and level.shape[-3] == 1)):
        raise InputError(
            f"a noise level is one number, ({filters},) for each filter, (N, 1, 1, 1) for each "
            f"sample or (N, 1, H, W) for each site, not {tuple(level.shape)}"
        )
    return level


def at_sites(level: Tensor, raw: Tensor, indices: Tensor) -> Tensor:
    """One of the forms that `Levels` holds, as a tensor that broadcasts to `raw`."""
    if level.ndim == 1 and level.shape[0] > 1:
        ones = raw.new_ones((indices.shape[0] if indices.ndim == 3 else 1, *raw.shape[1:]))
        return spread(ones, indices, level[:, None], False)
    sides = zip(level.shape[::-1], raw.shape[::-1], strict=False)
    if not all(side == 1 or side == full for side, full in sides):
        raise ValueError(f"the noise is {tuple(level.shape)}, but raw is {tuple(raw.shape)}")
    return level


def draw_noise(signal: Tensor, read_variance: Tensor, shot: Tensor, generator: Generator) -> Tensor:
    """Gaussian noise of variance `read_variance + shot * signal`, in the shape of `signal`."""
    if isinstance(generator, np.random.Generator):
        draws = torch.from_numpy(generator.standard_normal(signal.shape, np.float32)).to(signal)
    elif generator is None:  # the one form that exports for any size
        draws = torch.randn_like(signal.contiguous())
    else:
        draws = torch.randn(
            signal.shape, generator=generator, dtype=signal.dtype, device=signal.device
        )
    return (read_variance + shot * signal.clamp(min=0)).clamp(min=_LEAST_VARIANCE).sqrt() * draws


def draw_shot_noise(signal: Tensor, shot: Tensor, generator: torch.Generator | None) -> Tensor:
    """`shot * Poisson(signal / shot) - signal`: the signal counts photons, each worth `shot`.

    A count has no derivative. The result takes that of Gaussian noise of the same size.
    """
    light = signal.clamp(min=0)
    with torch.no_grad():
        photons = light / shot
        # More photons would overflow the count, and their noise is lost in rounding anyway.
        counted = photons < 1e18
        counts = torch.poisson(torch.where(counted, photons, 0), generator)
        deviation = torch.where(counted, counts * shot - light, 0)
    sigma = (shot * light).clamp(min=_LEAST_VARIANCE).sqrt()
    return deviation * (sigma / sigma.detach())


def with_noise(raw: Tensor, indices: Tensor, table: Tensor, generator: Generator) -> Tensor:
    """(N, 1, H, W) `raw` plus the noise that a `Noise.table` gives for each site's filter."""
    read_variance, shot = table[indices.int()].unsqueeze(-4).unbind(-1)
    return raw + draw_noise(raw, read_variance, shot, generator)


def with_levels(
    raw: Tensor,
    indices: Tensor,
    levels: Levels,
    generator: torch.Generator | None,
    poisson: bool = False,
) -> Tensor:
    """(N, 1, H, W) `raw` plus noise, drawn in float32 or better."""
    signal = raw.to(torch.promote_types(raw.dtype, torch.float32))
    read, shot = levels.at_sites(signal, indices)
    if poisson:
        signal, shot = signal + draw_shot_noise(signal, shot, generator), shot.new_zeros(())
    return (signal + draw_noise(signal, read**2, shot, generator)).to(raw.dtype)
