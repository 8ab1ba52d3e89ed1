"""DNG opcode lists: big-endian records of an id, a version, flags, a length and parameters."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.model.maps import EVERYWHERE, GainMap, Region, ValueMap

_VIGNETTE, _BAD_VALUE, _BAD_LIST, _MAP_TABLE, _MAP_POLYNOMIAL, _GAIN_MAP = 3, 4, 5, 7, 8, 9
_NAMES = {
    1: "WarpRectilinear", 2: "WarpFisheye", 6: "TrimBounds", 10: "DeltaPerRow",
    11: "DeltaPerColumn", 12: "ScalePerRow", 13: "ScalePerColumn", 14: "WarpRectilinear2",
}  # fmt: skip
_REGION_BYTES = 32
_MOST_OPCODES = 256


@dataclass
class Corrections:
    value_maps: list[ValueMap] = field(default_factory=list)
    gain_maps: list[GainMap] = field(default_factory=list)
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


def _value_map(code: int, parameters: bytes) -> ValueMap:
    count, steps = int.from_bytes(parameters[32:36]), np.arange(65536)
    if code == _MAP_TABLE:
        curve = np.frombuffer(parameters, ">u2", count, 36).take(steps, mode="clip") / 65535
    else:
        curve = np.polynomial.polynomial.polyval(
            steps / 65535, np.frombuffer(parameters, ">f8", min(count, 8) + 1, 36)
        )
    return ValueMap(_region(parameters), np.nan_to_num(curve).clip(0, 1))


def _gain_map(parameters: bytes) -> GainMap:
    rows, columns, down, across, top, left, planes = struct.unpack_from(
        ">2I4dI", parameters, _REGION_BYTES
    )
    gains = np.frombuffer(parameters, ">f4", rows * columns * planes, 76).astype(np.float32)
    spacing = down if rows > 1 else 1, across if columns > 1 else 1
    if not (
        gains.size
        and np.isfinite([*spacing, top, left, gains.sum()]).all()
        and min(*spacing, gains.min()) > 0
    ):
        raise ValueError("a gain map is not positive")
    return GainMap(_region(parameters), (top, left), spacing, gains.reshape(rows, columns, planes))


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


@np.errstate(all="ignore")  # an overflow is refused below, in words
def parse_opcodes(
    lists: list[bytes], stored: np.ndarray, active: tuple[slice, slice]
) -> Corrections:
    """List 1 addresses the stored image; lists 2 and 3 address its active area."""
    found, mask = Corrections(), np.zeros(stored.shape, bool)
    for number, data in enumerate(lists, 1):
        for code, parameters in _records(data):
            # After demosaicing there are three planes, which a mosaic does not have yet.
            fits_planes = number == 2 or (number == 3 and stored.ndim == 3)
            if code in (_BAD_VALUE, _BAD_LIST) and number == 1 and stored.ndim == 2:
                _mark_defects(code, parameters, stored, mask)
                found.defects = mask[active]
            elif code in (_MAP_TABLE, _MAP_POLYNOMIAL) and fits_planes:
                found.value_maps.append(_value_map(code, parameters))
            elif code == _GAIN_MAP and fits_planes:
                found.gain_maps.append(_gain_map(parameters))
            elif code == _VIGNETTE and number > 1:
                found.gain_maps.append(_vignette(parameters, *stored[active].shape[:2]))
            else:
                found.ignored.append(_NAMES.get(code, f"opcode {code} in list {number}"))
    for gain_map in found.gain_maps:
        check_magnitude("its shading gains", gain_map.gains)
    return found
