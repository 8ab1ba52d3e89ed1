"""Filling in what neither the file nor the user said about a mosaic's sensor."""

from rgbw_isp.calibration.noise import estimate_noise
from rgbw_isp.calibration.white_response import estimate_white_response
from rgbw_isp.model.frame import Fact, Frame
from rgbw_isp.model.layouts import WHITE


def with_white_response(frame: Frame) -> Frame:
    """Estimate the W response if the frame has W sites and it is only assumed."""
    if frame.facts.get("white_response", Fact(None, "file")).source != "assumed":
        return frame
    indices, responses = frame.layout
    response = estimate_white_response(frame.pixels, indices, frame.missing, frame.tags.clips)
    if response is None:
        return frame
    responses = responses.copy()
    responses[WHITE] = response
    return frame.replace(responses=responses).noting(white_response=Fact(response, "estimate"))


def without_vignetting_gain(frame: Frame) -> Frame:
    """The mosaic as the lens darkened it, where its noise is the same all over."""
    if frame.vignetting is None:
        return frame
    return frame.with_pixels(frame.pixels / frame.vignetting, vignetting=None)


def with_noise(frame: Frame) -> Frame:
    """Estimate the noise if it is not known."""
    if frame.noise is not None or not frame.is_mosaic:
        return frame
    noise = estimate_noise(without_vignetting_gain(frame).pixels, *frame.layout, frame.missing)
    return frame.replace(noise=noise).noting(noise=Fact(noise, "estimate"))
