"""A scene as a hand-held camera sees it, frame after frame."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import Layout, parse_layout
from rgbw_isp.simulation.ideal import check_scene, simulate

USUAL_SHAKE = 8.0
_DEGREES_PER_PIXEL = 0.5 / USUAL_SHAKE


def shaken(rgb: np.ndarray, frames: int, shake: float, seed: int) -> Iterator[np.ndarray]:
    """The scene itself, and then copies that are shifted by up to `shake` pixels and turned.

    They are resampled with a Lanczos filter, which is not how `merge` moves a picture.
    """
    check_scene(rgb)
    if frames < 1 or not 0 <= shake <= 1000:
        raise InputError("a burst has at least one frame, and a shake of 0 to 1000 pixels")
    yield rgb
    rng, (height, width) = np.random.default_rng((seed % 2**64, 5)), rgb.shape[:2]
    for _ in range(frames - 1):
        across, down, turn = rng.uniform(-shake, shake, 3)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn * _DEGREES_PER_PIXEL, 1)
        matrix[:, 2] = matrix[:, 2] + np.array([across, down])
        yield cv2.warpAffine(
            rgb.astype(np.float32),
            matrix,
            (width, height),
            None,
            cv2.INTER_LANCZOS4,
            cv2.BORDER_REFLECT,
        )


def frame_seed(seed: int, number: int) -> int:
    """The first frame has the burst's own seed, and no frame has that of a burst near it."""
    return (seed + number * 0x9E3779B97F4A7C15) % 2**64


def simulate_burst(
    rgb: np.ndarray,
    frames: int,
    cfa: str | Layout = "random",
    *,
    shake: float = USUAL_SHAKE,
    seed: int = 0,
    **options: Any,
) -> list[Frame]:
    """Frames of one sensor, the first of which is what `simulate` gives for these arguments.

    The others are shifted by up to `shake` pixels, and turned by up to half a degree for each 8.

    >>> simulate_burst(np.zeros((4, 6, 3)), 2, "rggb", noise=0.01)
    [<Frame: a raw mosaic, 6x4>, <Frame: a raw mosaic, 6x4>]
    """
    layout = parse_layout(cfa, seed) if isinstance(cfa, str) else cfa
    scenes = enumerate(shaken(rgb, frames, shake, seed))
    return [simulate(scene, layout, seed=frame_seed(seed, n), **options) for n, scene in scenes]
