"""Headerless dumps, and the MIPI challenge's .bin."""

import struct
from pathlib import Path

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_frames, check_size
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.profile import HeaderlessFormat, SensorProfile, Shot

# For each packing: the samples in a group, the group's bytes, and the white level that it implies.
_PACKINGS = {
    "8": (1, 1, 255),
    "16le": (1, 2, None),
    "16be": (1, 2, None),
    "raw10": (4, 5, 1023),
    "raw12": (2, 3, 4095),
}


def _unpack(rows: np.ndarray, packing: str) -> np.ndarray:
    if packing == "8":
        return rows
    if packing.startswith("16"):
        return np.ascontiguousarray(rows).view("<u2" if packing == "16le" else ">u2")
    # CSI-2: each sample's top 8 bits, then a byte of low bits with the first sample's lowest.
    samples, size, _ = _PACKINGS[packing]
    groups, spare = rows.reshape(len(rows), -1, size), 8 // samples
    low = groups[..., -1:] >> np.arange(0, 8, spare, dtype=np.uint8) & (2**spare - 1)
    return (groups[..., :-1].astype(np.uint16) << spare | low).reshape(len(rows), -1)


def open_headerless(path: Path, form: HeaderlessFormat) -> RawFile:
    """A file of several whole frames is a stack."""
    check_size(form.width, form.height)
    samples, size, white = _PACKINGS[form.packing]
    row_bytes = -(-form.width // samples) * size
    stride, available = form.stride or row_bytes, path.stat().st_size - form.offset
    if stride < row_bytes:
        raise InputError(f"the stride is {stride}, but a row takes {row_bytes} bytes")
    frame_bytes = stride * form.height
    # The very last row may lack its padding.
    frames, rest = divmod(available + stride - row_bytes, frame_bytes)
    if frames < 1 or rest not in (0, stride - row_bytes):
        padded = available > frame_bytes and available % form.height == 0
        raise InputError(
            f"{form.width}x{form.height} as {form.packing} takes {frame_bytes} bytes, "
            f"but the file has {available}: check --size, --packing, --offset and --stride"
            + (f" (a stride of {available // form.height} would fit)" if padded else "")
        )

    check_frames(frames)

    def read(frame: int) -> np.ndarray:
        stored = np.fromfile(path, np.uint8, frame_bytes, offset=form.offset + frame * frame_bytes)
        rows = np.lib.stride_tricks.sliding_window_view(stored, row_bytes)[::stride]
        return _unpack(rows, form.packing)[:, : form.width]

    sensor = SensorProfile(headerless=form, white=white)
    return RawFile(f"dump ({form.packing})", read, sensor, Shot(frames=frames))


def open_mipi_bin(path: Path, header: bytes) -> RawFile | None:
    """None unless the first two words are a width and a height that match the file's length."""
    width, height = struct.unpack_from("<2H", header.ljust(4))
    if not width * height or path.stat().st_size != 4 + 2 * width * height:
        return None
    body = open_headerless(path, HeaderlessFormat(width, height, offset=4))
    return RawFile("MIPI .bin", body.samples, SensorProfile(black=64, white=1023))
