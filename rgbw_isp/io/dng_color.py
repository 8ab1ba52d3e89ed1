"""DNG's colour tags: the matrices for up to three illuminants, and the shot's white."""

import struct
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.camera import D65, light_of
from rgbw_isp.color.cie import D65_XY, xy_to_xyz
from rgbw_isp.io.tags import TagReader
from rgbw_isp.model.profile import Calibration

_OTHER_ILLUMINANT = 255


def _illuminant_white(data: bytes, byteorder: str) -> np.ndarray:
    """The chromaticity in an IlluminantData tag, which holds either that or a spectrum."""
    (is_spectrum,) = struct.unpack_from(f"{byteorder}H", data)
    count = struct.unpack_from(f"{byteorder}I", data, 2)[0] if is_spectrum else 0
    pairs = np.frombuffer(data, f"{byteorder}u4", 2 * (count + 2), 6 if is_spectrum else 2)
    xy = values = pairs[::2] / pairs[1::2].clip(min=1)
    if is_spectrum:
        from rgbw_isp.color.science import colour

        first, step, power = values[0], values[1], values[2:]
        observer = colour().MSDS_CMFS["CIE 1931 2 Degree Standard Observer"]
        power = np.interp(observer.wavelengths, first + step * np.arange(count), power)
        xyz = power @ observer.values
        xy = xyz[:2] / max(xyz.sum(), 1e-30)
    if is_spectrum > 1 or xy.min() <= 0 or xy.sum() >= 1:
        raise InputError("an IlluminantData tag holds no real white")
    return xy


def _stated_calibration(tags: TagReader, number: int, planes: int) -> Calibration:
    """With the file's own planes, which may be four."""
    (illuminant,) = tags.whole(f"CalibrationIlluminant{number}", [0])
    data = tags.bytes(f"IlluminantData{number}") if illuminant == _OTHER_ILLUMINANT else None
    correction = tags.numbers(f"CameraCalibration{number}", np.eye(planes)).reshape(planes, planes)
    # One camera's calibration holds only for the profile that it was measured against.
    camera, profile = (
        tags.bytes(f"{whose}CalibrationSignature").rstrip(b"\0") for whose in ("Camera", "Profile")
    )
    balance = np.diag(tags.numbers("AnalogBalance", [1] * planes)[:planes])
    forward = tags.numbers(f"ForwardMatrix{number}", [0])
    return Calibration(
        illuminant,
        tags.numbers(f"ColorMatrix{number}").reshape(planes, 3),
        balance @ correction if camera == profile else balance,
        forward.reshape(3, planes) if forward.any() else None,
        _illuminant_white(data, tags.byteorder) if data else None,
    )


def _for_three_planes(
    stated: Calibration, basis: np.ndarray, neutral: np.ndarray | None
) -> tuple[Calibration, np.ndarray]:
    """The calibration of the planes in `basis`, and each stated plane as a mix of those."""
    matrix, correction, forward = stated.color_matrix, stated.to_this_camera, stated.forward_matrix
    if len(matrix) == 3:
        mixes, correction = np.eye(3)[:, basis], correction[np.ix_(basis, basis)]
        forward = None if forward is None else forward[:, basis]
    else:
        matrix = correction @ matrix
        mixes = matrix @ np.linalg.inv(matrix[basis])
        if forward is not None:
            # It takes balanced planes, so the fourth one's share depends on the white.
            light = light_of(stated)
            white = matrix @ (xy_to_xyz(D65_XY) if light is None else light)
            white = (white if neutral is None else neutral)[basis]
            reference = np.linalg.solve(correction, mixes) * white
            forward = forward @ (reference / reference.sum(1, keepdims=True))
        correction = np.eye(3)
    return Calibration(
        stated.illuminant, matrix[basis], correction, forward, stated.white_xy
    ), mixes


def color_tags(tags: TagReader, order: np.ndarray) -> dict[str, Any]:
    """Matrices for the first three planes in `order`; a fourth plane becomes a mix of those."""
    if tags.numbers("ColorMatrix1", []).size == 9 and len(order) == 4:
        order = np.argsort(np.argsort(order[:3]))  # some writers describe only R, G and B
    planes, basis = len(order), order[:3]
    neutral = tags.numbers("AsShotNeutral")
    if neutral is not None and (len(neutral) < planes or neutral.min() <= 0):
        neutral = None
    calibrations, fourth = [], None
    for number in (1, 2, 3):
        matrix = tags.numbers(f"ColorMatrix{number}", [])
        if matrix.size != 3 * planes or np.linalg.matrix_rank(matrix.reshape(planes, 3)[basis]) < 3:
            continue
        stated = _stated_calibration(tags, number, planes)
        calibration, mixes = _for_three_planes(stated, basis, neutral)
        calibrations.append(calibration)
        if planes == 4 and (fourth is None or stated.illuminant == D65):
            fourth = mixes[order[3]].tolist()
    return {
        "calibrations": tuple(calibrations) or None,
        "white_response": tuple(fourth) if fourth and sum(fourth) > 0 else None,
        "neutral": None if neutral is None else neutral[basis],
    }
