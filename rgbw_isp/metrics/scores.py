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
    """Every measure of two (H, W, 3) sRGB images, by name. Floats are clipped to 0..1.

    >>> list(compare(np.zeros((16, 16, 3)), np.ones((16, 16, 3))))
    ['cpsnr', 'ssim', 'fsimc', 'delta_e', 'scielab']
    """
    return {name: measure(reference, image) for name, measure in MEASURES.items()}


def format_score(name: str, value: Any) -> str:
    digits = 4 if name in ("ssim", "fsimc", "mse", "mse_noisy") else 2
    return f"{value:.{digits}f}" if isinstance(value, float) else str(value)


def json_safe(row: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so the CPSNR of identical images is null."""
    return {key: None if value == math.inf else value for key, value in row.items()}
