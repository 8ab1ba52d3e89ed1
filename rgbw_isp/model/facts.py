"""Values with the source that each came from, for reports."""

from typing import Any, Literal, NamedTuple

import numpy as np

# From the source that counts most to the one that counts least.
Source = Literal["option", "config", "profile", "file", "estimate", "assumed"]


class Fact(NamedTuple):
    value: Any
    source: Source

    def plain(self) -> "Fact":
        """The same fact in numbers, lists and text, as JSON can hold it."""
        return Fact(_plain(self.value), self.source)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, np.ndarray | np.generic | tuple | list):
        values = np.squeeze(np.asarray(value, float))
        return [_plain(part) for part in values] if values.ndim else _plain(values.item())
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    return value if value is None or isinstance(value, int | str) else str(value)
