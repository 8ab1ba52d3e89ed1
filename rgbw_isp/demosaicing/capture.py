"""What a demosaicing method is given."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rgbw_isp.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Capture:
    raw: np.ndarray  # (H, W) float32; 0 is black and 1 is white
    indices: np.ndarray  # (H, W) uint8
    responses: np.ndarray  # (K, 3)
    noise: np.ndarray  # (K, 2), from Noise.table
    missing: np.ndarray | None = None  # (H, W) bool: sites to ignore


@dataclass(frozen=True)
class Settings:
    effort: float = 1.0
    seed: int = 0
    device: str = "auto"
    weights: Path | None = None
    progress: Progress = field(default=silent)
