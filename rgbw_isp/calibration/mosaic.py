"""Filling in what no source has stated about a mosaic's sensor."""

from rgbw_isp.base.notes import note
from rgbw_isp.calibration.noise import estimate_noise
from rgbw_isp.calibration.resolver import resolve
from rgbw_isp.calibration.white_response import estimate_white_response
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import PAPER_WHITE_RESPONSE, WHITE, response_table


def with_white_response(frame: Frame) -> Frame:
    """Settle the response of the W filter, if the frame has W sites."""
    if not frame.has_layout or WHITE not in frame.raw.layout.used:
        return frame
    white = resolve(
        frame.sensor.fact("white_response"),
        estimate=lambda: estimate_white_response(frame.raw, frame.clips),
        assumed=PAPER_WHITE_RESPONSE,
    )
    if white.source == "assumed" and frame.raw.colors_seen > 1:
        note(
            "the frame does not show the W filter's response, so it is taken as "
            f"{','.join(map(str, white.value))}. Pass --white-response if that is wrong"
        )
    responses = response_table(len(frame.raw.responses), white.value)
    return frame.with_raw(responses=responses).noting(white_response=white)


def with_noise(frame: Frame) -> Frame:
    """Estimate the noise if it is not known."""
    if not frame.is_mosaic or frame.raw.noise is not None:
        return frame
    noise = estimate_noise(frame.raw.without_vignetting_gain())
    return frame.with_raw(noise=noise).noting(noise=Fact(noise, "estimate"))
