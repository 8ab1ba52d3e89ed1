"""The settings of `dip-paper`. The defaults are the paper's."""

import bisect
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.layouts import WHITE

# Equation 15: each phase's length, then the weights of R, G, B and W.
PAPER_SCHEDULE = (
    (500, 1.0, 0.0, 0.0, 1.0),
    (500, 0.0, 1.0, 0.0, 1.0),
    (500, 0.0, 0.0, 1.0, 1.0),
    (600, 0.5, 0.5, 0.5, 1.5),
)


@dataclass(frozen=True)
class PaperRecipe:
    """The phases keep their proportions whatever `steps` is.

    `callback(step, rgb)` gets each step's (H, W, 3) image of the tile being fitted.
    """

    steps: int = 2100
    width: int = 128
    schedule: tuple[tuple[float, ...], ...] = PAPER_SCHEDULE
    tile: int = 768  # a frame with a longer side is fitted in tiles, to bound the memory
    callback: Callable[[int, np.ndarray], None] | None = field(default=None, repr=False)
    jitter: float = 0.1  # equation 16: the scale of the input noise that is new at each step

    def __post_init__(self) -> None:
        if self.steps < 1 or not 1 <= self.width <= 1024 or self.tile < 128:
            raise InputError(
                "dip-paper needs 1 step or more, a width of 1 to 1024, and a tile of 128 or more"
            )
        if not 0 <= self.jitter <= 100:
            raise InputError("dip-paper needs a jitter of 0 to 100")
        if not self.schedule or any(
            len(row) != 5 or row[0] <= 0 or min(row) < 0 for row in self.schedule
        ):
            raise InputError(
                "each phase of a schedule is a positive length and four weights (R, G, B, W)"
            )

    def weights(self, step: int, filters: int) -> list[float]:
        """One for each filter. Any beyond the fourth mix colours as W does, and get its weight."""
        ends = list(itertools.accumulate(row[0] for row in self.schedule))
        _, *weights = self.schedule[bisect.bisect_right(ends, step * ends[-1] / self.steps)]
        return [weights[min(index, WHITE)] for index in range(filters)]
