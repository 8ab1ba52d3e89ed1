"""Headerless dumps, and the MIPI challenge's .bin."""

import struct
from pathlib import Path

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.io.source import RawFile, check_frames, check_size
from rgbw_isp.model.profile import DumpLayout, Tags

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


def open_dump(path: Path, layout: DumpLayout) -> RawFile:
    """A file of several whole frames is a stack."""
    check_size(layout.width, layout.height)
    samples, size, white = _PACKINGS[layout.packing]
    row_bytes = -(-layout.width // samples) * size
    stride, available = layout.stride or row_bytes, path.stat().st_size - layout.offset
    if stride < row_bytes:
        raise InputError(f"the stride is {stride}, but a row takes {row_bytes} bytes")
    frame_bytes = stride * layout.height
    # The very last row may lack its padding.
    frames, rest = divmod(available + stride - row_bytes, frame_bytes)
    if frames < 1 or rest not in (0, stride - row_bytes):
        padded = available > frame_bytes and available % layout.height == 0
        raise InputError(
            f"{layout.width}x{layout.height} as {layout.packing} takes {frame_bytes} bytes, "
            f"but the file has {available}: check --size, --packing, --offset and --stride"
            + (f" (a stride of {available // layout.height} would fit)" if padded else "")
        )

    check_frames(frames)

    def read(frame: int) -> np.ndarray:
        stored = np.fromfile(
            path, np.uint8, frame_bytes, offset=layout.offset + frame * frame_bytes
        )
        rows = np.lib.stride_tricks.sliding_window_view(stored, row_bytes)[::stride]
        return _unpack(rows, layout.packing)[:, : layout.width]

    level = None if white is None else np.array([white])
    return RawFile(Tags(f"dump ({layout.packing})", frames=frames, dump=layout, white=level), read)


def open_mipi_bin(path: Path, header: bytes) -> RawFile | None:
    """None unless the first two words are a width and a height that match the file's length."""
    width, height = struct.unpack_from("<2H", header.ljust(4))
    if not width * height or path.stat().st_size != 4 + 2 * width * height:
        return None
    dump = open_dump(path, DumpLayout(width, height, offset=4))
    tags = Tags("MIPI .bin", black=np.full((1, 1, 1), 64), white=np.array([1023]))
    return RawFile(tags, dump.samples)
