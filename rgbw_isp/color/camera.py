"""From a camera's RGB to sRGB, by the colour model of the DNG specification (chapter 6)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.cie import D65_XY, adaptation, temperature, xy_to_xyz
from rgbw_isp.color.spaces import to_xyz
from rgbw_isp.model.profile import Calibration

D65 = 21
_A, _F2, _D55 = (0.4476, 0.4074), (0.3721, 0.3753), (0.3324, 0.3474)
_D75 = 0.2990, 0.3149
# The chromaticities of the EXIF light sources.
_WHITES = {
    1: _D55, 2: _F2, 3: _A, 4: _D55, 9: _D55, 10: D65_XY, 11: _D75, 12: (0.3131, 0.3373),
    13: (0.3459, 0.3588), 14: _F2, 15: (0.4091, 0.3943), 16: (0.4402, 0.4033), 17: _A,
    18: (0.3484, 0.3516), 19: (0.3101, 0.3162), 20: _D55, 21: D65_XY, 22: _D75,
    23: (0.3457, 0.3585), 24: (0.4234, 0.3990),
}  # fmt: skip


def light_of(calibration: Calibration) -> np.ndarray | None:
    """The XYZ of its illuminant, if that is known."""
    xy = calibration.white_xy
    xy = _WHITES.get(calibration.illuminant) if xy is None else xy  # type: ignore[assignment]
    return None if xy is None else xy_to_xyz(xy)


def _shares(lights: list[np.ndarray], white: np.ndarray) -> np.ndarray:
    """Two illuminants mix linearly in reciprocal temperature, and three by their nearness."""
    if len(lights) == 2:
        at, first, second = (1 / np.clip(temperature(xyz), 1000, 25000) for xyz in (white, *lights))
        share = np.clip((at - first) / (second - first), 0, 1) if first != second else 0
        return np.array([1 - share, share])
    # In CIE 1960 uv, where a step in tint counts like one in temperature.
    at, *others = (xyz[:2] * (4, 6) / (xyz @ (1, 15, 3)) for xyz in (white, *lights))
    nearness = 1 / (((np.array(others) - at) ** 2).sum(1) + 1e-12)
    return nearness / nearness.sum()


def _calibration_for(calibrations: Sequence[Calibration], white: np.ndarray) -> Calibration:
    known = [(c, light) for c in calibrations if (light := light_of(c)) is not None]
    if len(known) < 2:
        return calibrations[0]
    shares = _shares([light for _, light in known], white)

    def mix(name: str) -> Any:
        matrices = [getattr(calibration, name) for calibration, _ in known]
        return None if any(m is None for m in matrices) else np.tensordot(shares, matrices, 1)

    return Calibration(0, mix("color_matrix"), mix("to_this_camera"), mix("forward_matrix"))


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
