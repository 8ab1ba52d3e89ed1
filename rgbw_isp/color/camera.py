"""From a camera's RGB to sRGB, by the colour model of the DNG specification (chapter 6)."""

from collections.abc import Sequence

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.cie import adaptation, temperature, xy_to_xyz
from rgbw_isp.color.spaces import to_xyz
from rgbw_isp.model.profile import Calibration

D65 = 21
# Colour temperatures of the EXIF light sources.
_KELVIN = {
    1: 5500, 2: 4150, 3: 2850, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150,
    15: 3525, 16: 2925, 17: 2850, 18: 5500, 19: 6500, 20: 5500, 21: 6500, 22: 7500, 23: 5000,
    24: 3200,
}  # fmt: skip


def _calibration_for(calibrations: Sequence[Calibration], white: np.ndarray) -> Calibration:
    """Interpolate between two illuminants, linearly in reciprocal temperature."""
    known = {1 / _KELVIN[c.illuminant]: c for c in calibrations if c.illuminant in _KELVIN}
    if len(known) < 2:
        return calibrations[0]
    kelvin = np.clip(temperature(white), 1000, 25000)
    ends = min(known), max(known)
    share, (cool, warm) = np.interp(1 / kelvin, ends, (0, 1)), (known[end] for end in ends)

    def mix(name: str) -> np.ndarray:
        return (1 - share) * getattr(cool, name) + share * getattr(warm, name)

    forward = (
        None
        if cool.forward_matrix is None or warm.forward_matrix is None
        else mix("forward_matrix")
    )
    return Calibration(0, mix("color_matrix"), mix("to_this_camera"), forward)


def neutral_for(calibrations: Sequence[Calibration], white_xy: np.ndarray) -> np.ndarray:
    """The camera's response to a white of the given chromaticity."""
    white = xy_to_xyz(white_xy)
    calibration = _calibration_for(calibrations, white)
    return calibration.to_this_camera @ calibration.color_matrix @ white


def balanced_to_srgb(calibrations: Sequence[Calibration], neutral: np.ndarray) -> np.ndarray:
    """The matrix from camera RGB divided by `neutral` to linear sRGB. It keeps white white."""
    white = srgb_white = to_xyz().sum(1)
    for _ in range(10):
        calibration = _calibration_for(calibrations, white)
        camera_to_xyz = np.linalg.inv(calibration.to_this_camera @ calibration.color_matrix)
        white = camera_to_xyz @ neutral
    if calibration.forward_matrix is not None:
        to_reference = np.linalg.inv(calibration.to_this_camera)
        camera_to_xyz = calibration.forward_matrix / (to_reference @ neutral) @ to_reference
        white = camera_to_xyz @ neutral
    if not (white > 0).all():
        raise InputError("with the file's colour matrix, this white balance is no real colour")
    return np.linalg.solve(to_xyz(), adaptation(white, srgb_white) @ camera_to_xyz) * neutral


def calibration_from_matrix(to_srgb: np.ndarray, neutral: np.ndarray) -> Calibration:
    """The calibration for which `balanced_to_srgb` gives this matrix."""
    return Calibration(D65, np.linalg.inv(to_xyz() @ to_srgb / neutral))
