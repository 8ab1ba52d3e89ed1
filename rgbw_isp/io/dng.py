"""DNG and TIFF/EP tags. LibRaw is not used: it silently misreads tiles larger than Bayer's."""

import dataclasses
from typing import Any

import numpy as np
import tifffile

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.camera import D65
from rgbw_isp.io.opcodes import parse_opcodes
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import FILTER_LETTERS, Tile
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import BlackLevel, Calibration

_LETTER_OF_COLOR_CODE = "RGBCMYW"


class _TagReader:
    """Looks in the raw image's directory, then in the file's first."""

    def __init__(self, page: tifffile.TiffPage) -> None:
        self._file, self._directories = page.parent, (page.tags, page.parent.pages.first.tags)

    def _find(self, name: str) -> Any:
        return next((tags[name] for tags in self._directories if name in tags), None)

    def text(self, name: str) -> str | None:
        tag = self._find(name)
        return None if tag is None else str(tag.value)

    def bytes(self, name: str) -> bytes:
        tag = self._find(name)
        if tag is None:
            return b""
        self._file.filehandle.seek(tag.valueoffset)
        return self._file.filehandle.read(tag.valuebytecount)

    def numbers(self, name: str, default: Any = None) -> Any:
        """From the tag's bytes, since tifffile reads only half of a long array of rationals."""
        tag = self._find(name)
        if tag is None or not tag.count:
            return default if default is None else np.array(default, float)
        per_value, code = tag.dataformat
        values = np.frombuffer(self.bytes(name), self._file.byteorder + code).astype(float)
        if per_value == "2":
            values = np.divide(
                values[::2], values[1::2], np.zeros(tag.count), where=values[1::2] != 0
            )
        if not np.isfinite(values).all():
            raise InputError(f"the {name} tag is not a number")
        return values

    def whole(self, name: str, default: Any = None) -> Any:
        values = self.numbers(name, default)
        return None if values is None else values.round().astype(int).tolist()


def _color_tags(tags: _TagReader, order: np.ndarray) -> dict[str, Any]:
    """Matrices for the first three planes in `order`; a fourth plane becomes a mix of those."""
    if tags.numbers("ColorMatrix1", []).size == 9 and len(order) == 4:
        order = np.argsort(np.argsort(order[:3]))  # some writers describe only R, G and B
    planes, basis = len(order), order[:3]
    balance = tags.numbers("AnalogBalance", [1] * planes)[:planes]
    neutral = tags.numbers("AsShotNeutral")
    if neutral is not None and (len(neutral) < planes or neutral.min() <= 0):
        neutral = None
    calibrations, fourth = [], None
    for number in (1, 2):
        matrix = tags.numbers(f"ColorMatrix{number}", [])
        if matrix.size != 3 * planes or np.linalg.matrix_rank(matrix.reshape(planes, 3)[basis]) < 3:
            continue
        (illuminant,) = tags.whole(f"CalibrationIlluminant{number}", [0])
        correction = tags.numbers(f"CameraCalibration{number}", np.eye(planes))
        correction = balance[:, None] * correction.reshape(planes, planes)
        matrix, forward = matrix.reshape(planes, 3), tags.numbers(f"ForwardMatrix{number}", [0])
        if planes == 3:
            forward = forward.reshape(3, 3)[:, basis] if forward.any() else None
            to_this_camera = correction[np.ix_(basis, basis)]
            calibrations.append(Calibration(illuminant, matrix[basis], to_this_camera, forward))
            continue
        matrix = correction @ matrix
        calibrations.append(Calibration(illuminant, matrix[basis]))
        if fourth is None or illuminant == D65:
            fourth = (matrix[order[3]] @ np.linalg.inv(matrix[basis])).tolist()
    return {
        "calibrations": tuple(calibrations) or None,
        "white_response": tuple(fourth) if fourth and sum(fourth) > 0 else None,
        "neutral": None if neutral is None else neutral[basis],
    }


def _sensor_tags(tags: _TagReader, is_mosaic: bool) -> dict[str, Any]:
    codes = tags.whole("CFAPlaneColor", [0, 1, 2]) if is_mosaic else [0, 1, 2]
    if len(codes) not in (3, 4):
        raise InputError(f"a DNG with {len(codes)} colour planes is not supported")
    order = np.argsort(codes, kind="stable")
    found = _color_tags(tags, order)
    # With a colour matrix, any three planes can stand in for R, G and B.
    own = [FILTER_LETTERS.index(_LETTER_OF_COLOR_CODE[code]) for code in codes]
    filter_of_plane = np.argsort(order) if found["calibrations"] else np.array(own)
    if not found["calibrations"] and sorted(codes)[:3] != [0, 1, 2]:
        found["neutral"] = None

    tile = tags.whole("CFAPattern")
    if is_mosaic and tile:
        if tags.whole("CFALayout", [1]) != [1]:
            raise InputError("a DNG with staggered rows or columns is not supported")
        # The tile holds colour codes, though some writers put plane numbers there.
        planes = [codes.index(code) for code in tile] if set(tile) <= set(codes) else tile
        found["layout"] = Tile.from_indices(
            filter_of_plane[planes].reshape(tags.whole("CFARepeatPatternDim", [2, 2]))
        )

    profile = tags.numbers("NoiseProfile")
    if profile is not None and profile.size in (2, 2 * len(codes)) and profile.any():
        pairs = profile.reshape(-1, 2).clip(min=0)
        by_filter = np.tile(pairs.mean(0), (max(filter_of_plane.max() + 1, 4), 1))
        by_filter[filter_of_plane] = pairs
        found["noise"] = Noise(np.sqrt(by_filter[:, 1]).tolist(), by_filter[:, 0].tolist())
    return found


def _level_tags(
    tags: _TagReader, page: tifffile.TiffPage, shape: tuple[int, ...]
) -> dict[str, Any]:
    black, planes = tags.numbers("BlackLevel", [0]), page.samplesperpixel
    repeat = tags.whole("BlackLevelRepeatDim", [1, 1]) if black.size > planes else [1, 1]
    by_row, by_column = tags.numbers("BlackLevelDeltaV"), tags.numbers("BlackLevelDeltaH")
    if any(
        deltas is not None and len(deltas) != size
        for deltas, size in zip((by_row, by_column), shape, strict=False)
    ):
        raise InputError("the black level deltas do not match the active area")
    # Cameras write packed 10-bit and 12-bit data, but tools put it in 16 bits and omit the tag.
    table, white = tags.numbers("LinearizationTable"), tags.numbers("WhiteLevel")
    if white is None and table is not None:
        white = table.max(keepdims=True)
    black = black.reshape(*repeat, -1)
    if any(levels is not None and 1 < levels.shape[-1] < planes for levels in (black, white)):
        raise InputError("the black or white level is given for only some of the planes")
    return {
        "linearization": table,
        "black": BlackLevel(black[..., :planes], by_row, by_column),
        "white": None if white is None else white[:planes],
    }


def _default_crop(tags: _TagReader, height: int, width: int) -> Box | None:
    left, top = tags.whole("DefaultCropOrigin", [0, 0])
    columns, rows = tags.whole("DefaultCropSize", [width, height])
    box = Box(top, left, min(rows, height - top), min(columns, width - left))
    return None if box == (0, 0, height, width) or min(box) < 0 or not all(box[2:]) else box


def describe_dng(page: tifffile.TiffPage, plain: RawFile) -> RawFile:
    """The page's active area, with the DNG tags laid over what it says as a `plain` TIFF."""
    tags, stored = _TagReader(page), plain.samples(0)
    if stored.ndim == 3 and stored.shape[2] != 3:
        raise InputError(f"a linear DNG with {stored.shape[2]} planes is not supported")
    if (
        tags.whole("RowInterleaveFactor", [1]) != [1]
        or tags.whole("SubTileBlockSize", [1, 1]) != [1, 1]
        or 52547 in page.tags
    ):
        raise InputError("a DNG with interleaved rows or columns is not supported")
    top, left, bottom, right = tags.whole("ActiveArea", [0, 0, *stored.shape[:2]])
    active = slice(top, bottom), slice(left, right)
    samples = stored[active]
    if not samples.size:
        raise InputError("the active area is empty")

    corrections = parse_opcodes([tags.bytes(f"OpcodeList{n}") for n in (1, 2, 3)], stored, active)
    if len(set(tags.numbers("DefaultScale", [1]))) > 1:
        corrections.ignored.append("DefaultScale")
    stated = _level_tags(tags, page, samples.shape) | _sensor_tags(tags, stored.ndim == 2)
    shot = dataclasses.replace(
        plain.shot,
        crop=_default_crop(tags, *samples.shape[:2]),
        neutral=stated.pop("neutral"),
        white_xy=tags.numbers("AsShotWhiteXY"),
        baseline_exposure=float(np.clip(tags.numbers("BaselineExposure", [0])[0], -16, 16)),
    )
    sensor = dataclasses.replace(
        plain.sensor,
        encoding="linear",
        value_maps=tuple(corrections.value_maps) or None,
        gain_maps=tuple(corrections.gain_maps) or None,
        defects=corrections.defects,
        **{name: value for name, value in stated.items() if value is not None},
    )
    name = "DNG" if stored.ndim == 2 else "DNG (LinearRaw)"
    camera = tags.text("UniqueCameraModel") or tags.text("Model")
    return RawFile(name, lambda _: samples, sensor, shot, camera, tuple(corrections.ignored))
