"""A mosaic as planes that describe each site in full, so that they crop and flip together."""

from typing import NamedTuple

import torch
from torch import Tensor

from rgbw_isp.ops.cfa import CFA


class Sites(NamedTuple):
    """(N, C, H, W) planes, scaled so that each response sums to 1. A missing site is all zero."""

    raw: Tensor
    response: Tensor
    read_variance: Tensor
    shot: Tensor

    @classmethod
    def describe(
        cls, raw: Tensor, cfa: CFA, noise: Tensor, missing: Tensor | None = None
    ) -> "Sites":
        """From (N, 1, H, W) `raw`, a `Noise.table`, and a mask of sites to ignore."""
        gain = cfa.responses.abs().sum(1, keepdim=True)
        scale = torch.where(gain > 0, 1 / gain, 0)
        table = torch.cat(
            [scale, cfa.responses * scale, noise[:, :1] * scale**2, noise[:, 1:] * scale], 1
        )
        indices = cfa.indices.int().expand(len(raw), -1, -1)
        planes = (
            table.T.contiguous()
            .index_select(1, indices.flatten())
            .view(6, *indices.shape)
            .transpose(0, 1)
        )
        planes[:, :1] *= raw
        if missing is not None:
            planes.masked_fill_(missing, 0)
        return cls(*planes.split([1, 3, 1, 1], 1))

    @classmethod
    def join(cls, parts: list["Sites"]) -> "Sites":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def variance(self, signal: Tensor) -> Tensor:
        return self.read_variance + self.shot * signal.clamp(min=0)

    def sense(self, rgb: Tensor) -> Tensor:
        return (self.response * rgb).sum(1, keepdim=True)


def turn(image: Tensor, symmetry: int) -> Tensor:
    """Apply one of the eight symmetries of a square."""
    image = image.flip([axis for bit, axis in ((1, -1), (2, -2)) if symmetry & bit])
    return image.mT if symmetry & 4 else image


def unturn(image: Tensor, symmetry: int) -> Tensor:
    return turn(turn(image, symmetry & 4), symmetry & 3)
