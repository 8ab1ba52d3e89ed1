"""The networks that predict a sensor of half the pixel pitch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.filters import enlarge
from rgbw_isp.nn.trunk import Block
from rgbw_isp.nn.weight_files import STUDY_MARKS
from rgbw_isp.ops.sites import Sites


class StudyNetwork(nn.Sequential):
    """The 15,297-parameter network of the upsampling study: a GRBG mosaic in, and one out.

    Its first layer treats every site alike, so as published it can tell red sites from blue only
    by their values. `marked` adds a fixed offset for each place in the tile, which tells it.
    """

    def __init__(self, marked: bool = True) -> None:
        super().__init__(
            nn.ConvTranspose2d(1, 32, 8, stride=2, padding=3),
            nn.ReLU(),
            nn.Conv2d(32, 16, 5, padding=2),
            nn.ReLU(),
            nn.Conv2d(16, 1, 5, padding=2),
        )
        self.config = {"marked": marked}
        self.to(memory_format=torch.channels_last)

    def forward(self, raw: Tensor) -> Tensor:
        """H and W are even."""
        if self.config["marked"]:
            raw = raw + raw.new_tensor(STUDY_MARKS).repeat(raw.shape[2] // 2, raw.shape[3] // 2)
        return super().forward(raw)


class Upsampler(nn.Module):
    """The demosaicer with one more block, which adds the detail of a grid twice as fine.

    It gives all three colours at every fine site, so any CFA can then sample them.
    """

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.demosaicer = Network(**config)
        self.config = self.demosaicer.config
        self.block = Block(self.config["width"])
        self.tail = nn.Linear(self.config["width"], 3 * 16)
        self.sharpen = nn.Conv2d(3, 3 * 4, 3, padding=1, padding_mode="replicate")
        for parameter in (*self.tail.parameters(), *self.sharpen.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, sites: Sites) -> Tensor:
        """(N, 3, 2H, 2W) colours."""
        base, contrast, detail, state = self.demosaicer.analyse(sites)
        fine = functional.pixel_shuffle(
            self.tail(self.block(state)).permute(0, 3, 1, 2).contiguous(), 4
        )
        fine = fine + functional.pixel_shuffle(self.sharpen(detail), 2)
        return enlarge(base + contrast * detail) + enlarge(contrast) * fine
