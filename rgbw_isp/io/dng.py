"""DNG and TIFF/EP tags. LibRaw is not used: it silently misreads tiles larger than Bayer's."""

import dataclasses
from typing import Any

import numpy as np
import tifffile

from rgbw_isp.base.errors import InputError
from rgbw_isp.io.dng_color import color_tags
from rgbw_isp.io.opcodes import parse_gain_table, parse_opcodes
from rgbw_isp.io.source import RawFile
from rgbw_isp.io.tags import TagReader
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import FILTER_LETTERS, Tile, parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import BlackLevel

_LETTER_OF_COLOR_CODE = "RGBCMYW"
_WHITE_CODE = _LETTER_OF_COLOR_CODE.index("W")
_NEWEST_VERSION = [1, 7, 1, 0]
_MOST_PIXEL_ASPECT = 16


def _plane_codes(tags: TagReader, page: tifffile.TiffPage) -> list[int]:
    """The colour of each plane of a file that has one sample at each site."""
    if page.photometric == tifffile.PHOTOMETRIC.LINEAR_RAW:
        return [_WHITE_CODE]
    # TIFF/EP has no CFAPlaneColor.
    in_tile = set(tags.whole("CFAPattern", []))
    codes = tags.whole("CFAPlaneColor", [0, 1, 2] if in_tile <= {0, 1, 2} else sorted(in_tile))
    if not 1 <= len(codes) <= 4:
        raise InputError(f"a DNG with {len(codes)} colour planes is not supported")
    return codes


def _sensor_tags(tags: TagReader, codes: list[int], is_mosaic: bool) -> dict[str, Any]:
    order = np.argsort(codes, kind="stable")
    found: dict[str, Any] = color_tags(tags, order) if len(codes) > 2 else {"calibrations": None}
    # With a colour matrix, any three planes can stand in for R, G and B.
    own = [FILTER_LETTERS.index(_LETTER_OF_COLOR_CODE[code]) for code in codes]
    filter_of_plane = np.argsort(order) if found["calibrations"] else np.array(own)
    if not found["calibrations"] and sorted(codes)[:3] != [0, 1, 2]:
        found["neutral"] = None

    tile = tags.whole("CFAPattern")
    if len(codes) == 1:
        found |= {"layout": parse_layout("mono"), "neutral": np.ones(3)}
    elif is_mosaic and tile:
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
        by_filter = np.tile(pairs.mean(0), (max(int(filter_of_plane.max()) + 1, 4), 1))
        by_filter[filter_of_plane] = pairs
        found["noise"] = Noise(np.sqrt(by_filter[:, 1]).tolist(), by_filter[:, 0].tolist())
    return found


def _level_tags(tags: TagReader, page: tifffile.TiffPage, shape: tuple[int, ...]) -> dict[str, Any]:
    black, planes = tags.numbers("BlackLevel", [0]), page.samplesperpixel
    repeat = tags.whole("BlackLevelRepeatDim", [1, 1]) if black.size > planes else [1, 1]
    by_row, by_column = tags.numbers("BlackLevelDeltaV"), tags.numbers("BlackLevelDeltaH")
    if any(
        deltas is not None and len(deltas) != size
        for deltas, size in zip((by_row, by_column), shape, strict=False)
    ):
        raise InputError("the black level deltas do not match the active area")
    table, white = tags.numbers("LinearizationTable"), tags.numbers("WhiteLevel")
    sources = {}
    if white is None and page.parent.is_dng:
        highest = (
            1 if page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP else 2**page.bitspersample - 1
        )
        white, sources = np.array([highest]), {"white": "assumed"}
    if table is not None and (white is None or (sources and table.max() > white[0])):
        white, sources = table.max(keepdims=True), {}
    black = black.reshape(*repeat, -1)
    if any(levels is not None and 1 < levels.shape[-1] < planes for levels in (black, white)):
        raise InputError("the black or white level is given for only some of the planes")
    return {
        "sources": sources,
        "linearization": table,
        "black": BlackLevel(black[..., :planes], by_row, by_column),
        "white": None if white is None else white[:planes],
    }


def _default_crop(tags: TagReader, height: int, width: int) -> Box | None:
    left, top = tags.whole("DefaultCropOrigin", [0, 0])
    columns, rows = tags.whole("DefaultCropSize", [width, height])
    box = Box(top, left, min(rows, height - top), min(columns, width - left))
    if min(box) < 0 or not all(box[2:]):
        box = Box(0, 0, height, width)
    # The user's crop is in fractions of the default one.
    edges = tags.numbers("DefaultUserCrop", [0, 0, 1, 1]).clip(0, 1) * np.tile(box[2:], 2)
    top, left, bottom, right = edges.round().astype(int).tolist()
    if bottom > top and right > left:
        box = Box(box.top + top, box.left + left, bottom - top, right - left)
    return None if box == (0, 0, height, width) else box


def _pixel_aspect(tags: TagReader) -> float:
    across, down = np.resize(tags.numbers("DefaultScale", [1]), 2)
    if min(across, down) <= 0:
        return 1.0
    if max(across, down) > _MOST_PIXEL_ASPECT * min(across, down):
        raise InputError(
            f"its pixels' sides differ by more than the limit of {_MOST_PIXEL_ASPECT} times"
        )
    return float(across / down)


def _check_readable(tags: TagReader) -> None:
    needed = tags.whole("DNGBackwardVersion") or [*tags.whole("DNGVersion", [1, 0])[:2], 0, 0]
    if needed > _NEWEST_VERSION:
        raise InputError(
            f"it needs a reader of DNG {'.'.join(map(str, needed))}, but this one knows "
            f"{'.'.join(map(str, _NEWEST_VERSION))}"
        )
    if tags.whole("SubTileBlockSize", [1, 1]) != [1, 1]:
        raise InputError("a DNG with sub-tile blocks is not supported")


def _in_sensor_order(stored: np.ndarray, tags: TagReader) -> np.ndarray:
    """With an interleave factor of n, lines 0, n, 2n, ... come first, and then 1, n + 1, ..."""
    for axis, name in enumerate(("RowInterleaveFactor", "ColumnInterleaveFactor")):
        (factor,) = tags.whole(name, [1])
        if factor > 1:
            line_at = np.argsort(np.arange(stored.shape[axis]) % factor, kind="stable")
            stored = stored.take(np.argsort(line_at), axis)
    return stored


def describe_dng(page: tifffile.TiffPage, plain: RawFile) -> RawFile:
    """The page's active area, with the DNG tags laid over what it says as a `plain` TIFF."""
    tags = TagReader(page)
    _check_readable(tags)
    stored = _in_sensor_order(plain.samples(0), tags)
    if stored.ndim == 3 and stored.shape[2] != 3:
        raise InputError(f"a linear DNG with {stored.shape[2]} planes is not supported")
    top, left, bottom, right = tags.whole("ActiveArea", [0, 0, *stored.shape[:2]])
    active = slice(top, bottom), slice(left, right)
    if not stored[active].size:
        raise InputError("the active area is empty")

    codes = [0, 1, 2] if stored.ndim == 3 else _plane_codes(tags, page)
    lists = [tags.bytes(f"OpcodeList{number}") for number in (1, 2, 3)]
    corrections = parse_opcodes(lists, stored, active, codes)
    samples = corrections.stored[active]
    stated = _level_tags(tags, page, samples.shape) | _sensor_tags(tags, codes, stored.ndim == 2)
    newer_table = tags.bytes("ProfileGainTableMap2")
    table = newer_table or tags.bytes("ProfileGainTableMap")
    shot = dataclasses.replace(
        plain.shot,
        crop=_default_crop(tags, *samples.shape[:2]),
        neutral=stated.pop("neutral", None),
        white_xy=tags.numbers("AsShotWhiteXY"),
        baseline_exposure=float(np.clip(tags.numbers("BaselineExposure", [0])[0], -16, 16)),
        pixel_aspect=_pixel_aspect(tags),
        after_demosaic=tuple(corrections.after_demosaic),
        gain_table=parse_gain_table(table, tags.byteorder, bool(newer_table)) if table else None,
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
