"""Sensor noise: variance = shot * signal + read**2, for each filter, on the 0..1 scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude

PAPER_SIGMAS = (0.0463, 0.0294, 0.0322, 0.0157)

type NoiseLike = Noise | str | float | Sequence[float]


@dataclass(frozen=True, init=False)
class Noise:
    """`read` and `shot` each hold one value for all filters, or one for each (R, G, B, W, ...).

    A site's variance is `shot * signal + read**2`, on the scale where black is 0 and white is 1.

    >>> Noise.parse("0.002/0.0005") == Noise(read=0.002, shot=0.0005)
    True
    """

    read: tuple[float, ...]
    shot: tuple[float, ...]

    def __init__(
        self, read: float | Sequence[float] = 0.0, shot: float | Sequence[float] = 0.0
    ) -> None:
        for name, given in (("read", read), ("shot", shot)):
            if np.ndim(given) > 1:
                raise InputError(
                    f"{name} noise is one number, or one for each filter, not an array of shape "
                    f"{np.shape(given)}"
                )
            values = tuple(np.ravel(np.asarray(given, float)).tolist())
            if not values or not all(math.isfinite(value) and value >= 0 for value in values):
                raise InputError(f"{name} noise must be finite and not negative, not {given}")
            check_magnitude(f"{name} noise", values)
            object.__setattr__(self, name, values)

    @classmethod
    def paper(cls, scale: float = 1.0) -> "Noise":
        """The paper's noise. C, M and Y, which it does not have, get G's."""
        return cls([scale * sigma for sigma in PAPER_SIGMAS + PAPER_SIGMAS[1:2] * 3])

    @classmethod
    def parse(cls, value: NoiseLike) -> "Noise":
        """`none`, `paper`, read sigmas (`0.02` or `0.04,0.03,0.03,0.02`), or `READ/SHOT`."""
        if not isinstance(value, str):
            return value if isinstance(value, Noise) else cls(value)
        text = value.strip().lower()
        if text in ("none", "paper"):
            return cls.paper() if text == "paper" else cls()
        try:
            parts = [[float(number) for number in part.split(",")] for part in text.split("/", 1)]
        except ValueError:
            raise InputError(
                f"cannot read the noise {value!r}: give none, paper, a sigma such as 0.02, "
                "one for each filter (0.04,0.03,0.03,0.02), or READ/SHOT"
            ) from None
        return cls(*parts)

    def table(self, filters: int, used: int | None = None) -> np.ndarray:
        """(filters, 2) float32 rows of read variance and shot factor.

        Values must be given for the first `used` filters (all, by default).
        """
        columns = []
        for values in (self.read, self.shot):
            if 1 < len(values) < (used or filters):
                raise InputError(
                    f"the noise has {len(values)} values, but the CFA has {used or filters} filters"
                )
            columns.append(np.resize(values, filters))
        return np.stack([columns[0] ** 2, columns[1]], 1).astype(np.float32)

    def __str__(self) -> str:
        read, shot = (",".join(f"{v:.3g}" for v in values) for values in (self.read, self.shot))
        return f"{read}/{shot}" if any(self.shot) else read
