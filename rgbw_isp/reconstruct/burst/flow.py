"""The motion between two guides, to about a pixel.

The optical flow is OpenCV's, after Kroeger and others, "Fast Optical Flow using Dense Inverse
Search".
"""

from typing import NamedTuple

import cv2
import numpy as np

from rgbw_isp.native.evidence import BLOCK
from rgbw_isp.reconstruct.burst.camera_motion import fit_camera_motion, some_bands
from rgbw_isp.reconstruct.burst.grids import block_places
from rgbw_isp.reconstruct.burst.guide import GUIDE_CELL

_SMALLEST_SIDE = 32  # that the flow works on; smaller guides are padded
_LARGE_GUIDE = 200_000  # pixels, from which the flow is found at half the guide's resolution
_SHIFT_SIDE = 256
_MOST_POINTS = 1000


class Flow(NamedTuple):
    """Where each block of a frame lies in the reference, less its own place."""

    local: np.ndarray
    camera: np.ndarray


def _as_bytes(guide: np.ndarray, top: float) -> np.ndarray:
    """With a square root, which evens out shot noise and lets the shadows count."""
    lightness = cv2.convertScaleAbs(cv2.sqrt(guide.clip(0, top)), alpha=255 / top**0.5)
    below, right = (max(_SMALLEST_SIDE - side, 0) for side in guide.shape)
    return cv2.copyMakeBorder(lightness, 0, below, 0, right, cv2.BORDER_REPLICATE)


def _overall_shift(frame: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Across and down, in the guide's pixels. It may be beyond the reach of the flow."""
    step = -(-max(frame.shape) // _SHIFT_SIDE)
    size = [max(side // step, 2) for side in frame.shape[::-1]]
    small = [
        cv2.resize(g, size, interpolation=cv2.INTER_AREA).astype(np.float32)
        for g in (frame, reference)
    ]
    window = cv2.createHanningWindow(size, cv2.CV_32F)
    shift, _ = cv2.phaseCorrelate(small[0] - small[0].mean(), small[1] - small[1].mean(), window)
    return step * np.nan_to_num(np.array(shift, np.float32))


def _dense_flow(frame: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(h, w, 2): across and down, in the guide's pixels."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(int(frame.size > _LARGE_GUIDE))
    hint = np.tile(_overall_shift(frame, reference), (*frame.shape, 1))
    return search.calc(frame, reference, hint)


def _camera_motion(local: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """The motion that most textured blocks agree on."""
    bands = some_bands(texture.shape)
    flow, places = local[:, bands], BLOCK * block_places(texture.shape)
    textured = texture[bands] >= np.median(texture[bands])
    step = -(-np.count_nonzero(textured) // _MOST_POINTS)
    starts, moves = (planes[:, textured].T[::step].copy() for planes in (places[:, bands], flow))
    camera = np.zeros_like(local)
    if len(starts) > 1:
        turn, _ = cv2.estimateAffinePartial2D(starts, starts + moves, ransacReprojThreshold=2)
        if turn is not None:
            camera += np.tensordot(turn[:, :2] - np.eye(2), places, 1) + turn[:, 2, None, None]
    for reach in (4, 2, 1):
        apart = flow - camera[:, bands]
        weight = textured / (1 + (apart**2).sum(0) / reach**2) ** 2
        slopes = np.stack([weight, 0 * weight, weight])
        camera += fit_camera_motion(slopes, weight * apart, texture.shape)
    return camera


def find_flow(guide: np.ndarray, reference: np.ndarray, ceiling: float) -> Flow:
    """From guides at one exposure. Both are cut at `ceiling`, so that they clip alike."""
    (height, width), top = guide.shape, min(np.quantile(reference[::4, ::4], 0.999), ceiling)
    frame, target = (_as_bytes(each, max(float(top), 1e-6)) for each in (guide, reference))

    def for_blocks(image: np.ndarray) -> np.ndarray:
        size = width // 2, height // 2
        return cv2.resize(image[:height, :width], size, interpolation=cv2.INTER_AREA)

    across, down = cv2.split(for_blocks(_dense_flow(frame, target)))
    local = GUIDE_CELL * np.stack([down, across])
    return Flow(local, _camera_motion(local, cv2.cornerMinEigenVal(for_blocks(frame), 3)))
