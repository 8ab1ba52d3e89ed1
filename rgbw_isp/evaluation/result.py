"""One method's result on one photograph, and the means over many."""

import base64
import collections
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import imagecodecs
import numpy as np

THUMBNAIL_SIDE = 96
ERROR_GAIN = 8


@dataclass(frozen=True)
class Result:
    image: str
    cfa: str
    noise: str
    method: str
    scores: dict[str, float]
    seconds: float
    pictures: dict[str, str] = field(repr=False)  # PNG in base64: truth, result, error

    def row(self) -> dict[str, Any]:
        labels = {"image": self.image, "cfa": self.cfa, "noise": self.noise, "method": self.method}
        return {**labels, **self.scores, "seconds": self.seconds}


def thumbnails(truth: np.ndarray, rgb: np.ndarray) -> dict[str, str]:
    """The truth's busiest square, the same for every method, unscaled."""
    side = min(THUMBNAIL_SIDE, *truth.shape[:2])
    detail = np.abs(np.diff(truth, axis=1, append=truth[:, -1:])).sum(2)
    step = max(side // 2, 1)
    totals = np.lib.stride_tricks.sliding_window_view(detail, (side, side))[::step, ::step].sum(
        (2, 3)
    )
    top, left = step * np.array(np.unravel_index(totals.argmax(), totals.shape))
    wanted, got = (image[top : top + side, left : left + side].clip(0, 1) for image in (truth, rgb))
    squares = {
        "truth": wanted,
        "result": got,
        "error": (ERROR_GAIN * np.abs(got - wanted)).clip(max=1),
    }
    return {
        name: base64.b64encode(
            imagecodecs.png_encode(np.ascontiguousarray(np.rint(square * 255), np.uint8))
        ).decode()
        for name, square in squares.items()
    }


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
