"""From a frame with companions to the colours of them all."""

import dataclasses
import math

import cv2
import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Companion, Frame, Kind
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.reconstruct.burst.run import Demosaic, Member, Merged, Other, merge_frames
from rgbw_isp.reconstruct.learned.inputs import with_cast
from rgbw_isp.reconstruct.learned.settings import DipSettings
from rgbw_isp.reconstruct.run import evened, finished, reconstruct
from rgbw_isp.reconstruct.settings import Settings

# The others are for those who value time.
_METHODS_WITH_SECOND_PASS = "dip", "dip-paper"
_BAYER_PHASES = "rggb", "grbg", "gbrg", "bggr"


def as_mosaic(frame: Frame, number: int = 0) -> Frame:
    """A raw with three planes came from a mosaic, so a Bayer tile of it holds what was measured."""
    if frame.is_mosaic:
        return frame
    raw = RawImage.under(parse_layout(_BAYER_PHASES[number % 4]), frame.pixels[..., 0])
    samples = np.take_along_axis(frame.pixels, raw.indices[..., None], 2)[..., 0]
    return frame.replace(image=raw.replace(samples=samples, noise=frame.noise))


def _member(mosaic: Frame) -> Member:
    ceiling = mosaic.ceiling
    if mosaic.shading is not None:
        # `evened` undoes the gain that all filters share, and each colour's own part stays.
        ceiling *= float((mosaic.shading.min(-1) / mosaic.shading.mean(-1)).min())
    return Member(evened(mosaic.raw), ceiling)


def _other(companion: Companion, reference: Frame, usual_noise: Noise | None) -> Other:
    def load() -> Member:
        with collecting([]):  # the reference has told the same notes
            frame = companion.load(reference)
            if frame.pixels.shape != reference.pixels.shape:
                raise InputError("a stage between merge and demosaic has changed the frame's size")
            mosaic = with_noise(as_mosaic(frame, companion.number))
            # A bright frame may show no noise, and would then outweigh all the others.
            if not mosaic.raw.noise_table.any():
                mosaic = mosaic.with_raw(noise=usual_noise)
            return _member(with_cast(mosaic))

    return Other(load, companion.exposure)


def _with_whole_range(frame: Frame, headroom: float) -> Frame:
    """White becomes where the darkest frame clipped, and the baseline exposure makes up for it."""
    if headroom == 1:
        return frame
    pixels = frame.pixels / np.float32(headroom)
    baseline = frame.shot.baseline_exposure + math.log2(headroom)
    peak = min(float(np.quantile(pixels[::4, ::4].max(-1), 0.9999)), 1)
    frame = frame.with_pixels(pixels, peak=peak).with_shot(baseline_exposure=baseline)
    return frame.noting(extra_stops=Fact(round(math.log2(headroom), 2), "estimate"))


def _over_own_planes(frame: Frame, merged: Merged) -> np.ndarray:
    """Where nothing is merged, a raw's own three planes are better than any demosaicing."""
    share = cv2.resize(merged.others.clip(max=1), frame.pixels.shape[1::-1])
    own = np.moveaxis(frame.pixels, -1, 0)
    share[own.max(0) >= frame.ceiling] = 1
    return own + share * (merged.rgb - own)


def _demosaicer(method: str, settings: Settings, progress: Progress) -> Demosaic:
    settings = dataclasses.replace(settings, grain=0)

    def demosaic(raw: RawImage) -> np.ndarray:
        nonlocal settings
        rgb = reconstruct(method, raw, settings, progress)
        if isinstance(settings, DipSettings):  # the fit to save is the first, the reference's
            settings = dataclasses.replace(settings, save_fit=None)
        return rgb

    return demosaic


def merged_colors(frame: Frame, method: str, settings: Settings, progress: Progress) -> Frame:
    """The frame as sensor RGB. `method` makes the first estimate, from this frame alone."""
    mosaic = with_cast(with_noise(as_mosaic(frame)))
    reference = _member(mosaic)
    others = [_other(each, frame, mosaic.noise) for each in frame.companions]
    passes = 2 if method in _METHODS_WITH_SECOND_PASS else 1
    merged = merge_frames(
        reference, others, _demosaicer(method, settings, progress), passes, progress
    )
    if frame.is_mosaic:
        frame, rgb = mosaic, finished(mosaic.raw, reference.raw, merged.rgb, settings.grain)
    else:
        rgb = _over_own_planes(frame, merged)
    shares = dict(zip((each.number for each in frame.companions), merged.used, strict=True))
    used = [round(shares.get(n, 1), 3) for n in sorted([*shares, frame.shot.number])]
    frame = frame.with_pixels(np.moveaxis(rgb, 0, -1), kind=Kind.SENSOR_RGB, companions=())
    return _with_whole_range(frame, merged.headroom).noting(frames_used=Fact(used, "estimate"))
