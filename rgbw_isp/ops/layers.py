"""`nn.Module` forms of the ops.

Each takes a `CFA` or a name that `--cfa` takes, and images with or without the batch dimension.
With a tiled or seeded CFA, the images may have any size.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from rgbw_isp.base.errors import InputError
from rgbw_isp.native import mosaic as kernels
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.cfa_module import CfaModule, on_batch
from rgbw_isp.ops.linear import check_arguments, mosaic, mosaic_adjoint
from rgbw_isp.ops.loss import Reduction, mosaic_loss
from rgbw_isp.ops.noise import Levels, LevelsLike, with_levels


class Mosaic(CfaModule):
    """`mosaic` as a layer. With `learnable=True` the filter responses are a parameter.

    It maps (N, B, H, W) to (N, 1, H, W), or (B, H, W) to (1, H, W).

    >>> Mosaic(CFA.named("kodak", 8, 8))(torch.rand(2, 3, 8, 8)).shape
    torch.Size([2, 1, 8, 8])
    >>> Mosaic("kodak")(torch.rand(3, 5, 7)).shape
    torch.Size([1, 5, 7])
    """

    def forward(self, rgb: Tensor) -> Tensor:
        return on_batch(lambda batch: mosaic(batch, self.cfa_for(batch)), rgb)

    def adjoint(self, raw: Tensor) -> Tensor:
        return on_batch(lambda batch: mosaic_adjoint(batch, self.cfa_for(batch)), raw)


class MosaicLoss(CfaModule):
    """`mosaic_loss` as a layer. `weights` is a plain attribute, so a schedule can set it.

    >>> loss = MosaicLoss(CFA.named("rggb", 2, 2), reduction="mean")
    >>> loss(torch.ones(1, 3, 2, 2), torch.zeros(1, 1, 2, 2))
    tensor(1.)
    """

    def __init__(
        self,
        cfa: CFA | str,
        weights: Sequence[float] | None = None,
        *,
        reduction: Reduction = "sum",
    ) -> None:
        super().__init__(cfa)
        self.weights, self.reduction = weights, reduction

    def forward(self, rgb: Tensor, raw: Tensor, site_weights: Tensor | None = None) -> Tensor:
        check_arguments(self.cfa, rgb=rgb, raw=raw)
        if rgb.ndim == raw.ndim == 3:
            rgb, raw = rgb[None], raw[None]
        cfa = self.cfa_for(rgb) if rgb.ndim == 4 else self.cfa
        return mosaic_loss(
            rgb, raw, cfa, self.weights, site_weights=site_weights, reduction=self.reduction
        )


class SensorNoise(CfaModule):
    """Adds noise of variance `shot * signal + read**2` to an (N, 1, H, W) or (1, H, W) mosaic.

    `noise` is text, a `Noise`, a tensor of read sigmas, or a `(read, shot)` pair of tensors. A
    tensor is (K,) for each filter or (N, 1, 1, 1) for each sample. With `up_to`, each sample
    draws its own level, evenly in standard deviation between the two noises. The noise is
    Gaussian, unless `poisson` makes the shot noise a count of photons, each worth `shot`.

    The noise is part of the sensor, so `eval()` does not turn it off. Gradients flow through the
    signal's effect on the shot noise, and to a `noise` that is given in the call.

    >>> noise = SensorNoise(CFA.named("rggb", 256, 256), 0.1)
    >>> round(noise(torch.zeros(1, 1, 256, 256)).std().item(), 2)
    0.1
    >>> sigmas = torch.tensor([0.0, 0.2]).view(2, 1, 1, 1)
    >>> noise(torch.zeros(2, 1, 256, 256), noise=sigmas).std((1, 2, 3)).round(decimals=2)
    tensor([0.0000, 0.2000])
    """

    noise_table: Tensor
    upper_table: Tensor | None

    def __init__(
        self,
        cfa: CFA | str,
        noise: LevelsLike = "paper",
        *,
        up_to: LevelsLike | None = None,
        poisson: bool = False,
    ) -> None:
        super().__init__(cfa)
        self.poisson = poisson
        self.register_buffer("noise_table", self._table(noise))
        self.register_buffer("upper_table", None if up_to is None else self._table(up_to))
        if self.upper_table is not None and self.upper_table.ndim + self.noise_table.ndim > 4:
            raise InputError("a range of noise needs levels for the filters, not for each sample")
        if poisson and not any(table[..., 1].any() for table in self._tables()):
            raise InputError("Poisson noise needs a shot noise, such as noise='0.002/0.0005'")

    def _table(self, noise: LevelsLike) -> Tensor:
        """(K, 2), or (N, 1, H, W, 2), of the read sigma and the root of the shot noise.

        Roots, because small variances would vanish in a model cast to float16.
        """
        levels = Levels.parse(noise, self.cfa).checked()
        if any(level.requires_grad for level in levels):
            raise InputError("for a gradient by the noise, give it in the call: layer(raw, noise=)")
        if all(level.ndim < 2 for level in levels):
            levels = Levels(*(level.expand(len(self.responses)) for level in levels))
        elif any(level.ndim == 1 and len(level) > 1 for level in levels):
            raise InputError("to mix levels by filter with levels by sample, give them in the call")
        return torch.stack(torch.broadcast_tensors(levels.read, levels.shot.sqrt()), -1)

    def _tables(self) -> list[Tensor]:
        return [table for table in (self.noise_table, self.upper_table) if table is not None]

    def levels(
        self, raw: Tensor, generator: torch.Generator | None = None, *, cfa: CFA | None = None
    ) -> Levels:
        """The `(read, shot)` levels for a batch, drawn anew if there is a range.

        Give them as `noise` to this layer and to a `Demosaicer`, so that both use the same.
        """
        batch = (raw[None] if raw.ndim == 3 else raw).to(kernels.real_dtype(raw))
        cfa = self.cfa_for(batch) if cfa is None else cfa
        tables = (Levels(*table.to(batch.dtype).unbind(-1)) for table in self._tables())
        roots, *upper = (Levels.parse(table, cfa) for table in tables)
        if upper:
            like = batch.new_empty((batch.shape[0], 1, 1, 1))
            share = (
                torch.rand_like(like) if generator is None else like.uniform_(generator=generator)
            )
            low, high = (end.at_sites(batch, cfa.indices) for end in (roots, *upper))
            roots = Levels(low.read.lerp(high.read, share), low.shot.lerp(high.shot, share))
        return Levels(roots.read, roots.shot**2)

    def forward(
        self,
        raw: Tensor,
        generator: torch.Generator | None = None,
        *,
        noise: LevelsLike | None = None,
        cfa: CFA | None = None,
    ) -> Tensor:
        """`noise` and `cfa` take the place of the layer's own, for this call."""
        if isinstance(generator, Tensor | tuple):
            raise TypeError("give noise levels by name: layer(raw, noise=levels)")

        def add(batch: Tensor) -> Tensor:
            layout = self.cfa_for(batch) if cfa is None else cfa
            kernels.check(None, batch, layout.indices, layout.responses)
            given = self.levels(batch, generator, cfa=layout) if noise is None else noise
            levels = Levels.parse(given, layout)
            return with_levels(batch, layout.indices, levels, generator, self.poisson)

        return on_batch(add, raw)
