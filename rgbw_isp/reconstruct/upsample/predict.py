"""Predicting what another sensor would have recorded."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from rgbw_isp.base.atomic import PathLike
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_size
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.layouts import WHITE, IndexMap, Layout, Tile, parse_layout
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.reconstruct.learned.settings import FastSettings
from rgbw_isp.reconstruct.upsample.methods import LEARNED_METHODS, METHODS, check_method
from rgbw_isp.simulation import optics
from rgbw_isp.simulation.ideal import add_noise, clipped, made_frame, sense

_FILL_FACTOR = 0.75


def _at_ratio(doubled: np.ndarray, ratio: float, size: tuple[int, int]) -> np.ndarray:
    """From pixels of half the pitch to another pitch: one aperture is swapped for the other."""
    step = 2 / ratio

    def transfer(down: np.ndarray, across: np.ndarray, _: int) -> np.ndarray:
        new, old = (optics.aperture_mtf(down, across, pitch, _FILL_FACTOR) for pitch in (step, 1))
        return new / old

    return doubled if ratio == 2 else optics.filter_and_sample(doubled, transfer, step, size)


def upsample(
    frame: Frame,
    method: str = "best",
    *,
    ratio: float = 2,
    cfa: str | Layout | None = None,
    white_response: Sequence[float] | None = None,
    noise: NoiseLike = "none",
    seed: int = 0,
    device: str = "auto",
    weights: PathLike | None = None,
    progress: Progress = silent,
) -> Frame:
    """The mosaic of a sensor with pixels `ratio` times smaller, exposed to the same signal.

    `cfa` and `white_response` describe the new sensor; they default to this one's. The result is
    its noise-free response, plus `noise`: any noise, or "same" for the frame's own.

    >>> upsample(simulate(np.ones((16, 24, 3)), "rggb"), cfa="kodak")
    <Frame: a raw mosaic, 48x32>
    """
    check_method(method)
    if frame.kind != Kind.RAW or not frame.is_mosaic:
        raise InputError("upsampling needs a raw mosaic, and this frame has all three colours")
    if not 0.25 <= ratio <= 8:
        raise InputError(f"the ratio must lie between 0.25 and 8, not {ratio}")
    if weights and method not in LEARNED_METHODS:
        raise InputError(f"{method} has no weights")
    # A tile keeps the phase that a crop gave it. Any other layout is the sensor's, made anew.
    own = frame.raw.layout if isinstance(frame.raw.layout, Tile) else frame.sensor.layout
    layout = (parse_layout(cfa, seed) if isinstance(cfa, str) else cfa) or own
    if cfa is None and isinstance(layout, IndexMap):
        raise InputError("an index map fits one size only: give the new sensor's CFA with --to-cfa")
    if method != "best" and (ratio != 2 or layout != own or white_response is not None):
        raise InputError(f"{method} only doubles a mosaic; best takes another ratio or CFA")
    height, width = (max(round(side * ratio), 1) for side in frame.raw.shape)
    check_size(width, height)
    white = frame.raw.responses[WHITE].tolist() if white_response is None else white_response
    wants_same = isinstance(noise, str) and noise.strip().lower() == "same"
    frame = with_noise(frame) if method == "best" or wants_same else frame
    added = frame.noise or Noise() if wants_same else Noise.parse(noise)
    target = RawImage.under(layout, np.empty((height, width), np.float32), white, added)

    settings = FastSettings(device=device, weights=weights)
    image = METHODS[method](frame.raw, settings, progress)
    if len(image) == 3:
        rgb = _at_ratio(np.moveaxis(image, 0, -1), ratio, (height, width))
        raw = add_noise(sense(rgb, layout, white), added, seed)
    else:
        # Some of the input's noise is passed on, so the result's is left to be estimated.
        raw = add_noise(target.replace(samples=image[0]), added, seed).replace(noise=None)
    # Lens shading correction lifts clipped samples above white, and they must stay there.
    raw = clipped(raw) if frame.clips and frame.raw.vignetting is None else raw
    shot = dataclasses.replace(frame.shot, frames=1, stack=None, crop=None)
    finer = made_frame(raw, shot, frame.clips, frame.encoding)
    return finer.with_sensor(calibrations=frame.sensor.calibrations)
