"""The demosaicing methods by name. Each turns a `Capture` into (3, H, W) float32 colours."""

import functools
from collections.abc import Callable

import numpy as np

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.calibration.blocks import filter_means, sample_blocks
from rgbw_isp.native import mosaic_image
from rgbw_isp.reconstruct.settings import Capture, Settings


def _learned(method: str, capture: Capture, settings: Settings) -> np.ndarray:
    from rgbw_isp.reconstruct.learned.run import demosaic_with_network

    return demosaic_with_network(method, capture, settings)


def _dip_paper(capture: Capture, settings: Settings) -> np.ndarray:
    from rgbw_isp.reconstruct.paper.run import demosaic_as_in_paper

    return demosaic_as_in_paper(capture, settings)


def _color_cast(capture: Capture) -> np.ndarray:
    """The frame's mean colour, with green at 1, kept within what a white balance could be."""
    side = min(12, *capture.raw.shape)
    samples, filters = (
        sample_blocks(plane, side, 512).ravel() for plane in (capture.raw, capture.indices)
    )
    means, counts = filter_means(samples, filters, len(capture.responses))
    color, _, rank, _ = np.linalg.lstsq(capture.responses[counts > 0], means[counts > 0])
    return (
        np.clip(color / color[1], 0.4, 1.2).astype(np.float32)
        if rank == 3 and color[1] > 0
        else np.ones(3, np.float32)
    )


def _classic(capture: Capture, settings: Settings) -> np.ndarray:
    raw, indices, responses = capture.raw, capture.indices, capture.responses
    if (responses.sum(1) <= 0).any():
        raise InputError("the classic method needs filter responses whose sums are positive")
    if capture.missing is not None:
        raw = mosaic_image.fill_sites(raw, indices, responses, capture.missing)
    # It takes detail to be grey, which it is only after white balance.
    cast = _color_cast(capture)
    return mosaic_image.classic(raw, indices, responses * cast, capture.noise, cast)


METHODS: dict[str, Callable[[Capture, Settings], np.ndarray]] = {
    "dip": functools.partial(_learned, "dip"),
    "fast": functools.partial(_learned, "fast"),
    "classic": _classic,
    "dip-paper": _dip_paper,
}


check_method = functools.partial(check_choice, "method", METHODS)


def reconstruct(method: str, capture: Capture, settings: Settings) -> np.ndarray:
    """Run a method, then put back `settings.grain` of what it removed, as colourless grain."""
    rgb = METHODS[method](capture, settings)
    if settings.grain:
        responses, indices = capture.responses, capture.indices
        removed = capture.raw - sum(responses[:, c][indices] * rgb[c] for c in range(3))
        if capture.missing is not None:
            removed[capture.missing] = 0
        rgb += _color_cast(capture)[:, None, None] * (
            settings.grain * removed / np.abs(responses).sum(1)[indices].clip(min=1e-6)
        )
    return rgb
