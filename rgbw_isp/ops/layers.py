"""`nn.Module` forms of the ops."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.native import mosaic as kernels
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.linear import check_arguments, mosaic, mosaic_adjoint
from rgbw_isp.ops.loss import Reduction, mosaic_loss


class _CfaModule(nn.Module):
    """Keeps a copy of a CFA as buffers, so it follows `.to()`, `state_dict` and pickling."""

    indices: Tensor
    responses: Tensor

    def __init__(self, cfa: CFA, learnable: bool = False) -> None:
        super().__init__()
        check_arguments(cfa)
        self.register_buffer("indices", cfa.indices.clone())
        responses = cfa.responses.detach().clone()
        self.responses = nn.Parameter(responses) if learnable else nn.Buffer(responses)

    @property
    def cfa(self) -> CFA:
        return CFA.unchecked(self.indices, self.responses)

    def extra_repr(self) -> str:
        return f"shape={tuple(self.indices.shape)}, filters={len(self.responses)}"


class Mosaic(_CfaModule):
    """`mosaic` as a layer. With `learnable=True` the filter responses are a parameter."""

    def forward(self, rgb: Tensor) -> Tensor:
        return mosaic(rgb, self.cfa)

    def adjoint(self, raw: Tensor) -> Tensor:
        return mosaic_adjoint(raw, self.cfa)


class MosaicLoss(_CfaModule):
    """`mosaic_loss` as a layer. `weights` is a plain attribute, so a schedule can set it."""

    def __init__(
        self, cfa: CFA, weights: Sequence[float] | None = None, *, reduction: Reduction = "sum"
    ) -> None:
        super().__init__(cfa)
        self.weights, self.reduction = weights, reduction

    def forward(self, rgb: Tensor, raw: Tensor, site_weights: Tensor | None = None) -> Tensor:
        return mosaic_loss(
            rgb, raw, self.cfa, self.weights, site_weights=site_weights, reduction=self.reduction
        )


def noise_sigma(signal: Tensor, indices: Tensor, table: Tensor) -> Tensor:
    """Each site's standard deviation, for (N, 1, H, W) `signal` and a `Noise.table`."""
    read_variance, shot = table[indices.int()].unsqueeze(-4).unbind(-1)
    # The floor keeps the root's derivative finite where there is no noise.
    return (read_variance + shot * signal.clamp(min=0)).clamp(min=1e-30).sqrt()


class SensorNoise(_CfaModule):
    """Adds Gaussian noise of variance `shot * signal + read**2` to a mosaic.

    The noise is part of the sensor, so `eval()` does not turn it off. Gradients flow through the
    signal's effect on the shot noise.
    """

    noise_table: Tensor

    def __init__(self, cfa: CFA, noise: NoiseLike = "paper") -> None:
        super().__init__(cfa)
        used = int(cfa.indices.max()) + 1 if cfa.indices.numel() else 1
        table = torch.from_numpy(Noise.parse(noise).table(len(cfa.responses), used))
        # Roots, because small variances would vanish in a model cast to float16.
        self.register_buffer("noise_table", table.sqrt().to(cfa.device))

    def forward(self, raw: Tensor, generator: torch.Generator | None = None) -> Tensor:
        kernels.check(None, raw, self.indices, self.responses)
        real = kernels.real_dtype(raw)
        sigma = noise_sigma(raw.to(real), self.indices, self.noise_table.to(real) ** 2)
        draws = torch.randn(raw.shape, generator=generator, dtype=real, device=raw.device)
        return (raw + sigma * draws).to(raw.dtype)
