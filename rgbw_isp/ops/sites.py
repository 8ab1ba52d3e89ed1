"""A raw image as tensors: planes that describe each site, so they crop and flip together."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.model.windows import mirrored_part
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.linear import spread
from rgbw_isp.ops.noise import Generator, at_sites, draw_noise


def window(plane: np.ndarray, box: Box, device: torch.device) -> Tensor:
    """A copy of `mirrored_part` on the device."""
    return torch.from_numpy(mirrored_part(plane, box).copy()).to(device)


def _total_magnitude(responses: Tensor) -> Tensor:
    """(K, 1) sums of magnitudes, with the corner at zero rounded off on its negative side.

    Most filters have a zero, where the gradient must be that of letting some light through.
    """
    negative = (-responses).clamp(min=0)
    return (responses + 2 * negative * (1e3 * negative).clamp(max=1) ** 2).sum(1, keepdim=True)


class Sites(NamedTuple):
    """(N, C, H, W) planes, scaled so that each response sums to 1. A missing site is all zero.

    Each site says `response · rgb = raw`, with the variance `read_variance + shot * signal`.
    `bound` is 1 where the sensor saturated, so that the light was at least `raw`, and -1 where it
    cut a sample off at black. `doubt` is the relative error of a site's response, which
    neighbouring sites share: a real W filter is not quite a mix of R, G and B.
    """

    raw: Tensor
    response: Tensor
    read_variance: Tensor
    shot: Tensor
    bound: Tensor
    doubt: Tensor

    @classmethod
    def describe(
        cls, raw: Tensor, cfa: CFA, noise: Tensor, missing: Tensor | None = None
    ) -> "Sites":
        """From (N, 1, H, W) `raw`, a `Noise.table`, and a mask of sites to ignore."""
        read_variance, shot = (at_sites(column, raw, cfa.indices) for column in noise.unbind(1))
        return cls.from_planes(raw, cfa, read_variance, shot, missing)

    @classmethod
    def from_planes(
        cls, raw: Tensor, cfa: CFA, read_variance: Tensor, shot: Tensor, missing: Tensor | None
    ) -> "Sites":
        """As `describe`, with a noise that broadcasts to `raw`."""
        responses = cfa.responses.to(raw.dtype)
        gain = _total_magnitude(responses)
        table = (gain > 0) / torch.where(gain > 0, gain, 1)
        present = torch.ones_like(raw)
        if missing is not None:
            raw, present = raw.masked_fill(missing, 0), present.masked_fill(missing, 0)
        scale, response = (
            spread(present, cfa.indices, t, False) for t in (table, responses * table)
        )
        flawless = raw.new_zeros(()).expand(raw.shape)
        return cls(
            raw * scale, response, read_variance * scale**2, shot * scale, flawless, flawless
        )

    @classmethod
    def of(cls, raw: RawImage, box: Box, device: torch.device) -> "Sites":
        """A `window` of a raw image, as a batch of one."""
        responses, noise = (
            torch.tensor(a, device=device) for a in (raw.responses, raw.noise_table)
        )
        cfa = CFA.unchecked(window(raw.indices, box, device), responses)
        missing = None if raw.missing is None else window(raw.missing, box, device)
        sites = cls.describe(window(raw.samples, box, device)[None, None], cfa, noise, missing)
        present = sites.response.any(1, keepdim=True)
        if raw.bounds is not None:
            sites = sites._replace(bound=(window(raw.bounds, box, device) * present).float())
        if raw.white_doubt:
            sites = sites._replace(doubt=raw.white_doubt * ((cfa.indices == WHITE) & present))
        return sites

    @classmethod
    def join(cls, parts: list["Sites"]) -> "Sites":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def unsaturated(self) -> "Sites":
        """The same sites, with the saturated ones missing."""
        kept = self.bound <= 0
        return Sites(*(plane * kept for plane in self))

    def variance(self, signal: Tensor) -> Tensor:
        return self.read_variance + self.shot * signal.clamp(min=0)

    def noise(self, signal: Tensor, generator: Generator) -> Tensor:
        return draw_noise(signal, self.read_variance, self.shot, generator)

    def sense(self, rgb: Tensor) -> Tensor:
        return (self.response * rgb).sum(1, keepdim=True)


def _mirrored_axes(orientation: int) -> list[int]:
    return [[], [-1], [-2, -1], [-2]][(orientation - 1) % 4]


def turn(image: Tensor, orientation: int) -> Tensor:
    """One of the eight symmetries of a square, numbered from 1 as TIFF orientations are."""
    return (image.mT if orientation > 4 else image).flip(_mirrored_axes(orientation))


def unturn(image: Tensor, orientation: int) -> Tensor:
    image = image.flip(_mirrored_axes(orientation))
    return image.mT if orientation > 4 else image
