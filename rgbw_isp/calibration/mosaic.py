"""Filling in what no source has stated about a mosaic's sensor."""

from rgbw_isp.base.notes import note
from rgbw_isp.calibration.noise import UNMEASURED_NOISE, measure_noise
from rgbw_isp.calibration.white_response import (
    estimate_white_response,
    guess_clear_response,
    guess_white_response,
)
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import PAPER_WHITE_RESPONSE, WHITE, response_table
from rgbw_isp.model.noise import Noise


def _white_response(frame: Frame) -> dict[str, Fact]:
    raw, stated = frame.raw, frame.sensor.fact("white_response")
    if stated.value is not None:
        return {"white_response": stated}
    if raw.colors_seen == 1:
        # It only sets the scale of a grey picture.
        return {"white_response": Fact(PAPER_WHITE_RESPONSE, "assumed")}
    if found := estimate_white_response(raw, frame.clips):
        error = Fact(float(f"{found.error:.2g}"), "estimate")
        return {"white_response": Fact(found.value, "estimate"), "white_response_error": error}
    response = guess_white_response(raw) if raw.can_spare_white else guess_clear_response(raw)
    note(
        "the frame does not show the W filter's response, so it is taken as "
        f"{','.join(f'{share:.4g}' for share in response)}. Pass --white-response if that is wrong"
    )
    return {"white_response": Fact(response, "assumed")}


def with_white_response(frame: Frame) -> Frame:
    """Settle the response of the W filter, if the frame has W sites."""
    if not frame.has_layout or WHITE not in frame.raw.layout.used:
        return frame
    facts = _white_response(frame)
    responses = response_table(len(frame.raw.responses), facts["white_response"].value)
    return frame.with_raw(responses=responses).noting(**facts)


def with_noise(frame: Frame) -> Frame:
    """Estimate the noise if it is not known."""
    if not frame.is_mosaic or frame.raw.noise is not None:
        return frame
    found = measure_noise(frame.raw.without_vignetting_gain())
    if found is None:
        note(UNMEASURED_NOISE)
        return frame.with_raw(noise=Noise()).noting(noise=Fact(Noise(), "assumed"))
    error = Fact(float(f"{found.error:.2g}"), "estimate")
    return frame.with_raw(noise=found.value).noting(
        noise=Fact(found.value, "estimate"), noise_error=error
    )
