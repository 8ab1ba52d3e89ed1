"""The ways in which sensors pack samples into bytes."""

from typing import NamedTuple

import numpy as np


class _Field(NamedTuple):
    """Some bits of a sample: their place in the group's little-endian bits, and their number."""

    start: int
    bits: int


def _csi2(samples: int, low_bits: int) -> list[list[_Field]]:
    """MIPI CSI-2: each sample's top byte, and then all their low bits."""
    return [
        [_Field(8 * n, 8), _Field(8 * samples + low_bits * n, low_bits)] for n in range(samples)
    ]


def _bit_stream(samples: int, bits: int) -> list[list[_Field]]:
    return [[_Field(bits * n, bits)] for n in range(samples)]


# Each packing is the samples of one group of bytes. A sample is its fields, highest first.
_GROUPS = {
    "8": _bit_stream(1, 8),
    "16le": _bit_stream(1, 16),
    "16be": [[_Field(0, 8), _Field(8, 8)]],
    "raw10": _csi2(4, 2),
    "raw12": _csi2(2, 4),
    "raw14": _csi2(4, 6),
    "12packed": [[_Field(0, 8), _Field(8, 4)], [_Field(12, 12)]],
    "10p": _bit_stream(4, 10),
    "12p": _bit_stream(2, 12),
}
_PLAIN_TYPES = {"8": "u1", "16le": "<u2", "16be": ">u2"}
_SAMPLES_IN_CACHE = 2**17


def sample_bits(packing: str) -> int:
    return sum(field.bits for field in _GROUPS[packing][0])


def row_bytes(packing: str, width: int) -> int:
    """A row ends with a whole group."""
    samples = len(_GROUPS[packing])
    return -(-width // samples) * samples * sample_bits(packing) // 8


def is_one_stream(packing: str) -> bool:
    """Whether rows without padding may begin inside a group, as in GigE Vision and GenICam."""
    return packing in ("12packed", "10p", "12p")


def _read_field(groups: np.ndarray, field: _Field) -> np.ndarray:
    first, shift = divmod(field.start, 8)
    size = 1 if shift + field.bits <= 8 else 2
    values = groups[..., first : first + size].view(f"<u{size}")[..., 0].astype(np.uint16)
    if shift:
        values >>= shift
    if shift + field.bits < 8 * size:
        values &= 2**field.bits - 1
    return values


def unpack(rows: np.ndarray, packing: str) -> np.ndarray:
    """The (H, W) samples in (H, bytes) rows of whole groups.

    >>> unpack(np.array([[0xAB, 0x12, 0x3C]], np.uint8), "raw12").tolist() == [[0xABC, 0x123]]
    True
    """
    if packing in _PLAIN_TYPES:
        return np.ascontiguousarray(rows).view(_PLAIN_TYPES[packing])
    groups = rows.reshape(len(rows), -1, row_bytes(packing, 1))
    samples = np.empty((*groups.shape[:2], len(_GROUPS[packing])), np.uint16)
    band = _SAMPLES_IN_CACHE // samples[0].size + 1
    for top in range(0, len(rows), band):
        for place, (highest, *lower) in enumerate(_GROUPS[packing]):
            values = _read_field(groups[top : top + band], highest)
            for field in lower:
                values <<= field.bits
                values |= _read_field(groups[top : top + band], field)
            samples[top : top + band, :, place] = values
    return samples.reshape(len(rows), -1)
