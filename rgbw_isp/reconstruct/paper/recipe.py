"""The settings of `dip-paper`. The defaults are the paper's."""

import bisect
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rgbw_isp.base.errors import InputError
from rgbw_isp.reconstruct.settings import About, Settings, setting

# Equation 15: each phase's length, then the weights of R, G, B and W.
PAPER_SCHEDULE = (
    (500, 1.0, 0.0, 0.0, 1.0),
    (500, 0.0, 1.0, 0.0, 1.0),
    (500, 0.0, 0.0, 1.0, 1.0),
    (600, 0.5, 0.5, 0.5, 1.5),
)


@dataclass(frozen=True)
class PaperRecipe(Settings):
    """The settings of `dip-paper`. The phases keep their proportions whatever `steps` is.

    `callback(step, rgb)` gets each step's (H, W, 3) image of the tile being fitted.

    >>> PaperRecipe(steps=21).weights(step=5, filters=4)
    [0.0, 1.0, 0.0, 1.0]
    """

    steps: int = setting(2100, About("Of dip-paper. Default: 2100.", "N", least=1))
    width: int = setting(128, About("The network's channels.", least=1, most=1024))
    schedule: tuple[tuple[float, ...], ...] = setting(
        PAPER_SCHEDULE, About("Equation 15's phases.")
    )
    tile: int = setting(768, About("A frame with a longer side is fitted in tiles.", least=128))
    callback: Callable[[int, Any], None] | None = field(default=None, repr=False)
    jitter: float = setting(0.1, About("The scale of equation 16's new noise.", least=0, most=100))

    def __post_init__(self) -> None:
        super().__post_init__()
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
        return [weights[min(index, len(weights) - 1)] for index in range(filters)]
