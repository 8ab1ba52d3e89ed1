"""The way from one frame of a file to the others, for estimates that must hold for them all."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


class Stack:
    def __init__(self, read: Callable[[int], np.ndarray], count: int) -> None:
        self._read, self._count = read, count
        self._found: dict[str, Any] = {}

    def __getitem__(self, number: int) -> np.ndarray:
        return self._read(number)

    def samples(self, most: int | None = None) -> Iterator[np.ndarray]:
        """Every frame as it is stored, or at `most` that many, spread evenly."""
        return map(self._read, spread(self._count, most or self._count))

    def once[T](self, name: str, estimate: Callable[[], T]) -> T:
        """The result of `estimate`, which is called only for the first frame that asks."""
        if name not in self._found:
            self._found[name] = estimate()
        return self._found[name]

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        # A frame that is sent to another process goes without its file.
        return type(None), ()


def spread(count: int, most: int) -> list[int]:
    """At `most` that many numbers from 0 to count - 1, evenly apart.

    >>> spread(10, 4)
    [0, 3, 6, 9]
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
