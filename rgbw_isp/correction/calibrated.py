"""Applying what darks and flats have shown: fixed offsets, each site's gain, and the noise."""

import numpy as np

from rgbw_isp.calibration.levels import CLIP_LEVEL
from rgbw_isp.calibration.resolver import resolve, with_stated
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.pattern import strips


def without_fixed_patterns(frame: Frame, stored: np.ndarray, span: float) -> Frame:
    """Correct a frame that has just been levelled from `stored` counts, in place.

    Samples that were clipped stay as they are, so that they can still be told by their level.
    """
    offsets, response, values = frame.sensor.offsets, frame.sensor.response, frame.pixels
    if not (offsets or response) or not frame.is_mosaic:
        return frame
    ceiling = CLIP_LEVEL * frame.saturation if frame.clips else np.inf
    for strip in strips(values.shape):
        part = corrected = values[strip]
        if offsets:
            corrected = corrected - offsets.over(strip, values.shape[1]) * np.float32(1 / span)
        if response:
            corrected = corrected / (1 + response.over(strip, values.shape[1]))
        np.copyto(part, corrected, where=(part < ceiling) & (stored[strip] != 0))
    names = " and ".join(["offsets"] * bool(offsets) + ["gains"] * bool(response))
    corrected_frame = frame.with_sensor(offsets=None, response=None)
    return corrected_frame.noting(fixed_pattern=Fact(names, "profile"))


def with_calibrated_noise(frame: Frame, span: float) -> Frame:
    """The noise that was measured in counts, on the scale where `span` counts are 1."""
    read, shot = frame.sensor.read_noise, frame.sensor.counts_per_electron
    if read is None or shot is None or not frame.has_layout:
        return frame
    measured = Fact(Noise((read / span).tolist(), (shot / span).tolist()), "profile")
    chosen = resolve(frame.sensor.fact("noise"), measured)
    frame = frame.replace(sensor=with_stated(frame.sensor, noise=chosen))
    return frame.with_raw(noise=chosen.value).noting(noise=chosen)
