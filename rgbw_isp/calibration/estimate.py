"""What an estimator gives. One that cannot tell gives None instead."""

from dataclasses import dataclass
from typing import Generic, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Estimate(Generic[Value]):
    """A measured value, and the standard error of its size."""

    value: Value
    error: float
