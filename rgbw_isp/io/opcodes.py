"""DNG opcode lists: big-endian records of an id, a version, flags, a length and parameters."""

import dataclasses
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.model.maps import (
    EVERYWHERE,
    GainMap,
    GainTable,
    LateStep,
    OffsetMap,
    Region,
    SampleMap,
    ValueMap,
    Warp,
    apply_maps,
)

_WARP, _VIGNETTE, _BAD_VALUE, _BAD_LIST = 1, 3, 4, 5
_MAP_TABLE, _MAP_POLYNOMIAL, _GAIN_MAP = 7, 8, 9
_DELTA_PER_ROW, _DELTA_PER_COLUMN, _SCALE_PER_ROW, _SCALE_PER_COLUMN = _PER_LINE = range(10, 14)
_NAMES = {1: "WarpRectilinear", 2: "WarpFisheye", 6: "TrimBounds", 14: "WarpRectilinear2"}
_REGION_BYTES = 32
_MOST_OPCODES = 256
_MOST_TABLE_ENTRIES, _TABLE_NODES = 4096, 65


@dataclass
class Corrections:
    """A file's opcodes, sorted by the stage that applies them. Together they keep their order."""

    stored: np.ndarray  # after list 1
    value_maps: list[SampleMap] = field(default_factory=list)
    gain_maps: list[GainMap] = field(default_factory=list)
    after_demosaic: list[LateStep] = field(default_factory=list)
    defects: np.ndarray | None = None
    ignored: list[str] = field(default_factory=list)


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    position, count = 4, int.from_bytes(data[:4])
    if count > _MOST_OPCODES:
        raise InputError(f"a list of {count} DNG opcodes is over the limit of {_MOST_OPCODES}")
    for _ in range(count):
        code, _, _, length = struct.unpack_from(">4I", data, position)
        position += 16 + length
        yield code, data[position - length : position]


def _region(parameters: bytes) -> Region:
    top, left, bottom, right, plane, planes, row_pitch, column_pitch = struct.unpack_from(
        ">8I", parameters
    )
    if bottom <= top or right <= left:  # an empty area means the whole image
        top, left, bottom, right = 0, 0, None, None
    if not row_pitch * column_pitch:
        raise ValueError("an opcode has a pitch of 0")
    return Region(
        slice(top, bottom, row_pitch),
        slice(left, right, column_pitch),
        slice(plane, plane + planes),
    )


def _value_map(code: int, parameters: bytes, scale: float) -> ValueMap:
    count, steps = int.from_bytes(parameters[32:36]), np.arange(65536)
    if code == _MAP_TABLE:
        curve = np.frombuffer(parameters, ">u2", count, 36).take(steps, mode="clip") / 65535
    else:
        terms = np.frombuffer(parameters, ">f8", min(count, 8) + 1, 36)
        curve = np.polynomial.polynomial.polyval(steps / 65535 * scale, terms) / scale
    return ValueMap(_region(parameters), np.nan_to_num(curve).clip(0, 1).astype(np.float32))


def _placed(region: Region, place: Sequence[float], gains: np.ndarray) -> GainMap:
    """`place` is the spacing and then the origin, each down and across."""
    down, across, top, left = place
    spacing = down if len(gains) > 1 else 1, across if gains.shape[1] > 1 else 1
    is_finite = np.isfinite([*spacing, top, left]).all() and abs(top) + abs(left) < 1e6
    if not (gains.size and is_finite and min(spacing) > 1e-9 and gains.min() > 0):
        raise ValueError("a gain map is not positive")
    return GainMap(region, (top, left), spacing, gains.astype(np.float32))


def _gain_map(parameters: bytes) -> GainMap:
    rows, columns, *place, planes = struct.unpack_from(">2I4dI", parameters, _REGION_BYTES)
    gains = np.frombuffer(parameters, ">f4", rows * columns * planes, 76)
    return _placed(_region(parameters), place, gains.reshape(rows, columns, planes))


def _line_map(code: int, parameters: bytes, shape: tuple[int, ...], scale: float) -> GainMap:
    """One offset or gain for each of the region's rows, or for each of its columns."""
    region, (height, width) = _region(parameters), shape[:2]
    values = np.frombuffer(parameters, ">f4", int.from_bytes(parameters[32:36]), 36).astype("f4")
    values = values.reshape((-1, 1, 1) if code in (_DELTA_PER_ROW, _SCALE_PER_ROW) else (1, -1, 1))
    origin = (region.rows.start + 0.5) / height, (region.columns.start + 0.5) / width
    spacing = region.rows.step / height, region.columns.step / width
    if code in (_SCALE_PER_ROW, _SCALE_PER_COLUMN) or not values.size:
        return _placed(region, (*spacing, *origin), values)
    return OffsetMap(region, origin, spacing, values / np.float32(scale))


def _warp(parameters: bytes) -> Warp:
    planes = int.from_bytes(parameters[:4])
    numbers = np.frombuffer(parameters, ">f8", 6 * planes + 2, 4).astype(float)
    if not planes or not (abs(numbers) < 1e3).all():
        raise ValueError("a warp has no planes, or terms that no lens has")
    terms = numbers[:-2].reshape(planes, 6).take(range(3), 0, mode="clip")
    return Warp(terms, (numbers[-1], numbers[-2]))


def _vignette(parameters: bytes, height: int, width: int) -> GainMap:
    """A polynomial in the squared distance from a centre, which is 1 at the farthest corner."""
    *terms, centre_x, centre_y = struct.unpack_from(">7d", parameters)
    axis = np.linspace(0, 1, 129)
    squared = np.add.outer(((axis - centre_y) * height) ** 2, ((axis - centre_x) * width) ** 2)
    gains = np.polynomial.polynomial.polyval(squared / squared.max(), [1, *terms]).astype(
        np.float32
    )
    return GainMap(EVERYWHERE, (0, 0), (axis[1], axis[1]), gains[..., None])


def _mark_defects(code: int, parameters: bytes, stored: np.ndarray, mask: np.ndarray) -> None:
    if code == _BAD_VALUE:
        mask |= stored == int.from_bytes(parameters[:4])
        return
    _, points, boxes = struct.unpack_from(">3I", parameters)
    numbers = np.frombuffer(parameters, ">u4", 2 * points + 4 * boxes, 12)
    mask[tuple(numbers[: 2 * points].reshape(-1, 2).T)] = True
    for top, left, bottom, right in numbers[2 * points :].reshape(-1, 4):
        mask[top:bottom, left:right] = True


def _sample_map(
    code: int, parameters: bytes, shape: tuple[int, ...], scale: float = 1
) -> SampleMap | None:
    """For samples from 0 to 1, of an opcode that is written for samples from 0 to `scale`."""
    if code in (_MAP_TABLE, _MAP_POLYNOMIAL):
        return _value_map(code, parameters, scale)
    if code == _VIGNETTE:
        found = _vignette(parameters, *shape[:2])
    elif code == _GAIN_MAP:
        found = _gain_map(parameters)
    elif code in _PER_LINE:
        found = _line_map(code, parameters, shape, scale)
    else:
        return None
    check_magnitude("its shading gains", found.gains)
    return found


def _run_on_stored(found: Corrections, code: int, parameters: bytes) -> bool:
    """List 1 works on the stored numbers: 0 to 65535 for integers, and 0 to 1 for floats."""
    dtype = found.stored.dtype
    scale = 1 if dtype.kind == "f" else 65535
    fits = dtype.kind == "f" or dtype.itemsize <= 2
    step = _sample_map(code, parameters, found.stored.shape, scale) if fits else None
    if step:
        values = np.divide(found.stored, scale, dtype=np.float32)
        apply_maps(np.atleast_3d(values), [step])
        values = values.clip(0, 1)
        found.stored = values if scale == 1 else np.rint(values * scale).astype(np.uint16)
    return step is not None


def _suits_a_mosaic(step: SampleMap | Warp) -> bool:
    """Whether it is one smooth gain for all colours, which is the same before demosaicing."""
    if type(step) is not GainMap:
        return False
    region = step.region
    is_dense = {region.rows.step, region.columns.step} <= {None, 1}
    return is_dense and range(3)[region.planes] == range(3) and step.gains.shape[2] == 1


def _late_step(
    code: int, parameters: bytes, shape: tuple[int, ...], colors: list[int]
) -> SampleMap | Warp | None:
    """An opcode of list 3, for R, G and B. None if the file's planes are in another order."""
    step = _warp(parameters) if code == _WARP else _sample_map(code, parameters, shape)
    if len(colors) == 1 and isinstance(step, SampleMap):
        step = dataclasses.replace(step, region=dataclasses.replace(step.region, planes=slice(3)))
    is_alike = step and (
        _suits_a_mosaic(step) or (isinstance(step, Warp) and not np.ptp(step.terms, 0).any())
    )
    return step if is_alike or colors == sorted(colors) else None


@np.errstate(all="ignore")  # an overflow is refused, in words
def parse_opcodes(
    lists: list[bytes], stored: np.ndarray, active: tuple[slice, slice], colors: list[int]
) -> Corrections:
    """List 1 addresses the stored image, list 2 its levelled active area, and list 3 that in RGB.

    `colors` are the codes of the file's planes.
    """
    found, shape = Corrections(stored), stored[active].shape
    mask = np.zeros(stored.shape[:2], bool)
    early: list[SampleMap] = []
    for number, data in enumerate(lists, 1):
        for code, parameters in _records(data):
            if stored.ndim == 2 and (code, number) in (
                (_BAD_VALUE, 1),
                (_BAD_LIST, 1),
                (_BAD_LIST, 2),
            ):
                _mark_defects(code, parameters, found.stored, mask if number == 1 else mask[active])
                found.defects = mask[active]
            elif number == 1 and _run_on_stored(found, code, parameters):
                continue
            elif number == 2 and (step := _sample_map(code, parameters, shape)):
                early.append(step)
            elif number == 3 and (late := _late_step(code, parameters, shape, colors)):
                # Gains that can come earlier do, since the noise model then knows of them.
                can_be_early = not found.after_demosaic and (
                    stored.ndim == 3 or _suits_a_mosaic(late)
                )
                if can_be_early and not isinstance(late, Warp):
                    early.append(late)
                elif not isinstance(late, Warp) or (late.terms != [1, 0, 0, 0, 0, 0]).any():
                    found.after_demosaic.append(late)
            else:
                found.ignored.append(f"{_NAMES.get(code, f'opcode {code}')} in list {number}")
    # The gains at the end are lens shading, which comes after defects are repaired.
    while early and type(early[-1]) is GainMap:
        found.gain_maps.insert(0, early.pop())  # type: ignore[arg-type]
    found.value_maps = early
    return found


@np.errstate(all="ignore")
def parse_gain_table(data: bytes, byteorder: str, is_version_2: bool) -> GainTable:
    """A ProfileGainTableMap tag, which unlike an opcode is in the file's byte order."""
    rows, columns, *place, entries = struct.unpack_from(f"{byteorder}2I4dI", data)
    weights = struct.unpack_from(f"{byteorder}5f", data, 44)
    kind, gamma, least, most = (
        struct.unpack_from(f"{byteorder}I3f", data, 64) if is_version_2 else (3, 1, 1, 1)
    )
    if entries > _MOST_TABLE_ENTRIES:
        raise InputError(
            f"a gain table of {entries} entries is over the limit of {_MOST_TABLE_ENTRIES}"
        )
    if not 0.25 <= gamma <= 4:
        raise ValueError("a gain table's gamma is out of range")
    dtype = np.dtype(byteorder + ("u1", "u2", "f2", "f4")[kind])
    values = np.frombuffer(data, dtype, rows * columns * entries, 80 if is_version_2 else 64)
    gains = values.astype(np.float32)
    if dtype.kind == "u":
        gains = least + gains / np.iinfo(dtype).max * (most - least)
    check_magnitude("its gain table", [*weights, gains.max(initial=0)])
    stated = _placed(EVERYWHERE, place, gains.reshape(rows, columns, entries))
    down, across = (np.linspace(0, 1, max(nodes, _TABLE_NODES)) for nodes in (rows, columns))
    return GainTable(stated.at(down, across), weights, gamma)
