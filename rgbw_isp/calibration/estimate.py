"""What an estimator gives. One that cannot tell gives None instead."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Estimate[Value]:
    """A measured value, and the standard error of its size."""

    value: Value
    error: float
