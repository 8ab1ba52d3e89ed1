"""Automatic white balance and exposure, each of which is one for all the frames of a stack."""

from collections.abc import Iterator

import numpy as np

from rgbw_isp.base.notes import collecting, note
from rgbw_isp.calibration import balance
from rgbw_isp.calibration.mosaic import with_white_response
from rgbw_isp.color.spaces import linear_light
from rgbw_isp.correction.levels import apply_levels, linearize
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.model.stack import Stack

_MOST_FRAMES = 16


def _stack_of(frame: Frame) -> Stack | None:
    is_raw = frame.sensor.layout is not None and frame.sensor.encoding != "srgb"
    return frame.shot.stack if is_raw and frame.shot.frames > 1 else None


def _mosaics(stack: Stack, frame: Frame) -> Iterator[Frame]:
    """Frames from all through the stack, each levelled as this one was."""
    sensor = frame.sensor
    for samples in stack.samples(_MOST_FRAMES):
        raw = RawImage.under(sensor.layout, samples, sensor.white_response)
        with collecting([]):  # each frame's notes are told when it is processed
            stored = Frame(Kind.SAMPLES, raw, sensor, frame.shot, clips=frame.clips)
            levelled = with_white_response(apply_levels(linearize(stored)))
        yield levelled


def _lit(colors: list[np.ndarray]) -> list[np.ndarray]:
    """The colours of those frames that are not far darker than the rest."""
    light = np.array([max(found.mean(), 0) if len(found) else 0 for found in colors])
    return [found for found, own in zip(colors, light, strict=True) if own >= light.mean() / 4]


def _stack_neutral(stack: Stack, frame: Frame) -> np.ndarray | None:
    colors = []
    for mosaic in _mosaics(stack, frame):
        if mosaic.raw.colors_seen == 1:
            return np.ones(3)
        if mosaic.raw.colors_seen == 2:  # the picture's greys are made by the method
            return balance.estimate_neutral(balance.picture_colors(frame))
        colors.append(balance.mosaic_colors(mosaic))
    neutrals = [n for n in map(balance.estimate_neutral, _lit(colors)) if n is not None]
    return np.median(neutrals, 0) if neutrals else None


def estimate_gains(frame: Frame) -> np.ndarray | None:
    """For a frame in sensor RGB. None, with a note, if nothing in it could be grey."""
    linear = linear_light(frame)
    if stack := _stack_of(frame):
        neutral = stack.once("neutral", lambda: _stack_neutral(stack, linear))
        neutral = None if neutral is None else neutral * frame.gains
    else:
        neutral = balance.estimate_neutral(balance.picture_colors(linear))
    if neutral is None:
        note("nothing in the frame could be grey, so it is not balanced. Pass --white-balance")
    return None if neutral is None else 1 / neutral


def estimate_stops(frame: Frame) -> float:
    """The automatic exposure of a linear picture. In a stack it is the lit frames' median."""
    stack = _stack_of(frame)
    if stack is None:
        return balance.estimate_exposure(balance.thumbnail(frame))
    colors = stack.once(
        "colors",
        lambda: _lit([balance.mosaic_colors(m, highlights=True) for m in _mosaics(stack, frame)]),
    )
    to_picture = (frame.matrix * frame.gains).T
    samples = [found @ to_picture for found in colors if len(found)] or [balance.thumbnail(frame)]
    return float(np.median(list(map(balance.estimate_exposure, samples))))
