"""Writing sensor RGB as a DNG that ordinary raw converters open: linear, or as a Bayer mosaic."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from rgbw_isp.base.atomic import atomic_write
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.color.camera import calibration_from_matrix, light_of
from rgbw_isp.io.exif import write_into
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import Tile
from rgbw_isp.native.develop import matrix_step

_BAYER = Tile("RG/GB")
_DENOMINATOR = 1_000_000


def _tag(name: str, kind: str, values: Any) -> tuple[int, str, int, Any, bool]:
    """A tifffile extra tag. Kinds "2I" and "2i" are unsigned and signed rationals."""
    code = tifffile.TIFF.TAGS[name]
    if kind == "s":
        return code, kind, 0, values, True
    numbers = np.ravel(values)
    if kind.startswith("2"):
        pairs = [part for value in numbers for part in (round(value * _DENOMINATOR), _DENOMINATOR)]
        return code, kind, len(numbers), pairs, True
    return code, kind, len(numbers), numbers.tolist(), True


def _color_tags(frame: Frame) -> list[tuple[Any, ...]]:
    # A fitted matrix may finish the white balance, so white is whatever comes out white.
    to_srgb = frame.matrix * frame.gains
    neutral = np.linalg.solve(to_srgb, np.ones(3))
    if neutral.min() <= 0:
        raise InputError("a DNG cannot hold this colour matrix: no sensor colour comes out white")
    tags = [
        _tag("AsShotNeutral", "2I", neutral / neutral.max()),
        _tag("BaselineExposure", "2i", frame.shot.baseline_exposure - np.log2(neutral.max())),
    ]
    calibrations = frame.sensor.calibrations or ()
    # Few readers know a third illuminant or a custom one, and an unknown one cannot be mixed.
    # Such files get this shot's own matrix.
    are_standard = all(c.white_xy is None and light_of(c) is not None for c in calibrations)
    if not (0 < len(calibrations) < 3 and are_standard):
        calibrations = (calibration_from_matrix(to_srgb * neutral, neutral),)
    for number, calibration in enumerate(calibrations, 1):
        tags.append(_tag(f"CalibrationIlluminant{number}", "H", calibration.illuminant))
        tags.append(_tag(f"ColorMatrix{number}", "2i", calibration.color_matrix))
        tags.append(_tag(f"CameraCalibration{number}", "2i", calibration.to_this_camera))
        if calibration.forward_matrix is not None:
            tags.append(_tag(f"ForwardMatrix{number}", "2i", calibration.forward_matrix))
    return tags


def _noise_tags(frame: Frame) -> list[tuple[Any, ...]]:
    """A calibrated sensor's shot factor and read variance, for R, G and B."""
    noise, source = frame.sensor.fact("noise")
    if noise is None or source != "profile" or frame.encoding != "linear":
        return []
    return [_tag("NoiseProfile", "d", noise.table(3, 1)[:, ::-1])]


def write_dng(path: Path, frame: Frame, settings: str, *, bayer: bool) -> None:
    """Undo the frame's white balance and colour matrix, and store them as tags instead."""
    pixels = frame.then(matrix_step(np.linalg.inv(frame.matrix * frame.gains))).array(np.uint16)
    if frame.shot.gain_table:
        note("the DNG holds plain sensor data, without the tone mapping of its source's gain table")
    planes = 1 if bayer else 3
    tags = [
        _tag("DNGVersion", "B", (1, 4, 0, 0)),
        _tag("DNGBackwardVersion", "B", (1, 2, 0, 0)),
        _tag("UniqueCameraModel", "s", "rgbw-isp"),
        _tag("Orientation", "H", frame.shot.orientation or 1),
        _tag("BlackLevel", "H", [0] * planes),
        _tag("WhiteLevel", "H", [65535] * planes),
        *_color_tags(frame),
        *_noise_tags(frame),
    ]
    if bayer:
        channels = _BAYER.indices(*pixels.shape[:2])
        pixels = np.take_along_axis(pixels, channels[..., None], 2)[..., 0]
        tags += [
            _tag("CFARepeatPatternDim", "H", _BAYER.block.shape),
            _tag("CFAPattern", "B", _BAYER.block),
            _tag("CFAPlaneColor", "B", (0, 1, 2)),
            _tag("CFALayout", "H", 1),
        ]
    unnamed = {"Make": "rgbw-isp", "Model": "Bayer" if bayer else "Linear"}
    exif = dataclasses.replace(frame.shot.exif, main={**unnamed, **frame.shot.exif.main})
    with atomic_write(path) as file, tifffile.TiffWriter(file) as tiff:
        tiff.write(
            pixels,
            photometric="cfa" if bayer else "linear_raw",
            planarconfig=None if bayer else "contig",
            extrasamples=False,
            description=settings,
            metadata=None,
            software="rgbw-isp",
            extratags=[*tags, *write_into(tiff, exif), _tag("NewSubfileType", "I", 0)],
        )
