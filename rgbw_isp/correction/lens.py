"""What a file asks for once it is demosaiced: warps, gains and curves, and square pixels."""

import numpy as np

from rgbw_isp.base.limits import check_magnitude, check_size
from rgbw_isp.correction.shading import apply_gains
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.geometry import Box, resize
from rgbw_isp.model.maps import GainMap, LateCrop, LateStep, Warp, apply_maps, gains_from_maps
from rgbw_isp.native.develop import warp


def _apply(frame: Frame, step: LateStep) -> Frame:
    if isinstance(step, int):
        return frame.turned(step)
    if isinstance(step, LateCrop):
        return frame.cropped(step.within(frame.pixels.shape))
    if isinstance(step, Warp):
        height, width = frame.pixels.shape[:2]
        offsets = step.offsets(height, width, frame.shot.pixel_aspect)
        warped = frame.with_pixels(warp(frame.pixels, offsets))
        return warped.noting(distortion=Fact("warp", "file"))
    if type(step) is GainMap:
        return apply_gains(frame, gains_from_maps([step], frame.pixels.shape))
    pixels = frame.array()
    apply_maps(pixels, [step])
    check_magnitude("the corrected samples", pixels)
    return frame.with_pixels(pixels)


def _with_square_pixels(frame: Frame) -> Frame:
    """One side grows, so that no detail is lost."""
    aspect, crop = frame.shot.pixel_aspect, frame.shot.crop
    if aspect == 1:
        return frame
    scales = np.array([max(1 / aspect, 1), max(aspect, 1)])
    height, width = np.rint(scales * frame.pixels.shape[:2]).astype(int).tolist()
    check_size(width, height)
    crop = crop and Box(*(np.tile(scales, 2) * crop).astype(int).tolist())
    square = frame.with_pixels(resize(frame.array(), width, height))
    return square.with_shot(pixel_aspect=1.0, crop=crop).noting(pixel_aspect=Fact(aspect, "file"))


def after_demosaic(frame: Frame) -> Frame:
    """Make the corrections that wait for a frame in sensor RGB, in the file's order."""
    for step in frame.shot.after_demosaic:
        frame = _apply(frame, step)
    return _with_square_pixels(frame.with_shot(after_demosaic=()))


def now_or_later(frame: Frame, step: LateCrop | int) -> Frame:
    """Crop or turn a frame. A raw waits if corrections are to come that address its whole area."""
    waiting = frame.shot.after_demosaic
    if frame.kind != Kind.RAW or not waiting:
        return _apply(frame, step)
    frame = frame.with_shot(after_demosaic=(*waiting, step))
    return (
        frame.with_shot(orientation=None) if isinstance(step, int) else frame.with_shot(crop=None)
    )


def without_late_gains(frame: Frame) -> Frame:
    """For when a flat frame takes the place of the file's gain maps."""
    steps = (step for step in frame.shot.after_demosaic if type(step) is not GainMap)
    return frame.with_shot(after_demosaic=tuple(steps))
