"""What a demosaicing method is given."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.reconstruct.paper.recipe import PaperRecipe


@dataclass(frozen=True, eq=False)
class Capture:
    raw: np.ndarray  # (H, W) float32; 0 is black and 1 is white
    indices: np.ndarray  # (H, W) uint8
    responses: np.ndarray  # (K, 3)
    noise: np.ndarray  # (K, 2), from Noise.table
    missing: np.ndarray | None = None  # (H, W) bool: sites to ignore

    def crop(self, box: tuple[slice, slice]) -> "Capture":
        missing = None if self.missing is None else self.missing[box]
        return Capture(self.raw[box], self.indices[box], self.responses, self.noise, missing)


@dataclass(frozen=True, kw_only=True)
class Settings:
    effort: float = 1.0
    grain: float = 0.0
    seed: int = 0
    device: str = "auto"
    weights: Path | None = None
    save_fit: Path | None = None
    paper: PaperRecipe = field(default_factory=PaperRecipe)
    progress: Progress = field(default=silent)
