"""`nn.Module` forms of the ops."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.native import mosaic as kernels
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.linear import check_arguments, mosaic, mosaic_adjoint
from rgbw_isp.ops.loss import Reduction, mosaic_loss
from rgbw_isp.ops.noise import with_noise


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
    """`mosaic` as a layer. With `learnable=True` the filter responses are a parameter.

    >>> Mosaic(CFA.named("kodak", 8, 8))(torch.rand(2, 3, 8, 8)).shape
    torch.Size([2, 1, 8, 8])
    """

    def forward(self, rgb: Tensor) -> Tensor:
        return mosaic(rgb, self.cfa)

    def adjoint(self, raw: Tensor) -> Tensor:
        return mosaic_adjoint(raw, self.cfa)


class MosaicLoss(_CfaModule):
    """`mosaic_loss` as a layer. `weights` is a plain attribute, so a schedule can set it.

    >>> loss = MosaicLoss(CFA.named("rggb", 2, 2), reduction="mean")
    >>> loss(torch.ones(1, 3, 2, 2), torch.zeros(1, 1, 2, 2))
    tensor(1.)
    """

    def __init__(
        self, cfa: CFA, weights: Sequence[float] | None = None, *, reduction: Reduction = "sum"
    ) -> None:
        super().__init__(cfa)
        self.weights, self.reduction = weights, reduction

    def forward(self, rgb: Tensor, raw: Tensor, site_weights: Tensor | None = None) -> Tensor:
        return mosaic_loss(
            rgb, raw, self.cfa, self.weights, site_weights=site_weights, reduction=self.reduction
        )


class SensorNoise(_CfaModule):
    """Adds Gaussian noise of variance `shot * signal + read**2` to a mosaic.

    The noise is part of the sensor, so `eval()` does not turn it off. Gradients flow through the
    signal's effect on the shot noise. The input and the result are (N, 1, H, W).

    >>> noise = SensorNoise(CFA.named("rggb", 256, 256), 0.1)
    >>> round(noise(torch.zeros(1, 1, 256, 256)).std().item(), 2)
    0.1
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
        table = self.noise_table.to(real) ** 2
        return with_noise(raw.to(real), self.indices, table, generator).to(raw.dtype)
