"""A fixed pattern over a sensor's sites."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_SITES_A_STRIP = 2**17


def strips(shape: tuple[int, ...]) -> Iterator[slice]:
    """Bands of rows that fit in the cache, where a chain of NumPy steps runs twice as fast."""
    rows = max(_SITES_A_STRIP // shape[1], 1)
    return (slice(top, min(top + rows, shape[0])) for top in range(0, shape[0], rows))


def repeated_rows(block: np.ndarray, width: int) -> np.ndarray:
    """Each of a block's rows, repeated to this width."""
    return np.tile(block, (1, -(-width // block.shape[1])))[:, :width]


class FixedPattern(NamedTuple):
    """The sum of a block that repeats from the top left, and of values for rows, columns and sites.

    A part that is None is zero.
    """

    block: np.ndarray | None = None
    rows: np.ndarray | None = None  # (H,)
    columns: np.ndarray | None = None  # (W,)
    sites: np.ndarray | None = None  # (H, W)

    def or_none(self) -> "FixedPattern | None":
        return None if all(part is None for part in self) else self

    def over(self, rows: slice, width: int) -> np.ndarray:
        """Its float32 values on these rows, whose start and stop must be given."""
        block = np.zeros((1, 1)) if self.block is None else self.block
        lines = repeated_rows(block.astype(np.float32), width)
        if self.columns is not None:
            lines = lines + self.columns.astype(np.float32)
        values = lines[np.arange(rows.start, rows.stop, rows.step) % len(lines)]
        if self.rows is not None:
            values += self.rows[rows, None]
        if self.sites is not None:
            values += self.sites[rows]
        return values

    def scaled(self, factor: float) -> "FixedPattern":
        if factor == 1:
            return self
        parts = (None if part is None else part * np.float32(factor) for part in self)
        return FixedPattern(*parts)
