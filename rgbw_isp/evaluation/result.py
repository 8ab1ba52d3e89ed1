"""One method's result on one photograph, and the means over many."""

import collections
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Result:
    image: str
    cfa: str
    noise: str
    method: str
    scores: dict[str, float]
    seconds: float
    pictures: dict[str, dict[str, str]] = field(repr=False)  # of the truth and of the result

    def row(self) -> dict[str, Any]:
        labels = {"image": self.image, "cfa": self.cfa, "noise": self.noise, "method": self.method}
        return {**labels, **self.scores, "seconds": self.seconds}


def summarise(results: Iterable[Result]) -> list[dict[str, Any]]:
    """One row of means for each CFA, noise and method."""
    groups = collections.defaultdict(list)
    for result in results:
        groups[result.cfa, result.noise, result.method].append(result.row())
    return [
        {
            key: statistics.fmean(row[key] for row in rows) if isinstance(value, float) else value
            for key, value in rows[0].items()
            if key != "image"
        }
        for rows in groups.values()
    ]
