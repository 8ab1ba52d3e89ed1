"""Automatic white balance, which is one for all the frames of a stack."""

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


def _stack_neutral(stack: Stack, frame: Frame) -> np.ndarray | None:
    """The median over lit frames all through the stack, each levelled as this one was."""
    sensor, colors = frame.sensor, []
    for samples in stack.samples(_MOST_FRAMES):
        raw = RawImage.under(sensor.layout, samples, sensor.white_response)
        with collecting([]):  # each frame's notes are told when it is processed
            stored = Frame(Kind.SAMPLES, raw, sensor, frame.shot, clips=frame.clips)
            levelled = with_white_response(apply_levels(linearize(stored)))
        colors.append(balance.mosaic_colors(levelled))
    if levelled.raw.colors_seen < 3:  # the picture's greys are made by the method
        return balance.estimate_neutral(balance.picture_colors(frame))
    light = np.array([found.mean() if len(found) else 0 for found in colors])
    lit = (found for found, own in zip(colors, light, strict=True) if own >= light.mean() / 4)
    neutrals = [n for n in map(balance.estimate_neutral, lit) if n is not None]
    return np.median(neutrals, 0) if neutrals else None


def estimate_gains(frame: Frame) -> np.ndarray | None:
    """For a frame in sensor RGB. None, with a note, if nothing in it could be grey."""
    linear, stack = linear_light(frame), frame.shot.stack
    if stack and frame.shot.frames > 1 and frame.sensor.layout and frame.encoding == "linear":
        neutral = stack.once("neutral", lambda: _stack_neutral(stack, linear))
        neutral = None if neutral is None else neutral * frame.gains
    else:
        neutral = balance.estimate_neutral(balance.picture_colors(linear))
    if neutral is None:
        note("nothing in the frame could be grey, so it is not balanced. Pass --white-balance")
    return None if neutral is None else 1 / neutral
