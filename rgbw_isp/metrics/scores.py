"""All the measures at once, and how to print them."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from rgbw_isp.metrics.color_difference import delta_e, scielab
from rgbw_isp.metrics.fidelity import cpsnr, ssim
from rgbw_isp.metrics.fsim import fsimc

MEASURES: dict[str, Callable[[ArrayLike, ArrayLike], float]] = {
    "cpsnr": cpsnr,
    "ssim": ssim,
    "fsimc": fsimc,
    "delta_e": delta_e,
    "scielab": scielab,
}


def compare(reference: ArrayLike, image: ArrayLike) -> dict[str, float]:
    return {name: measure(reference, image) for name, measure in MEASURES.items()}


def format_score(name: str, value: Any) -> str:
    return (
        f"{value:.{4 if name in ('ssim', 'fsimc', 'mse', 'mse_noisy') else 2}f}"
        if isinstance(value, float)
        else str(value)
    )


def json_safe(row: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so the CPSNR of identical images is null."""
    return {key: None if value == math.inf else value for key, value in row.items()}
