"""Headerless dumps, their rows in an array, and the MIPI challenge's .bin."""

import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_frames, check_size
from rgbw_isp.io import packing
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.profile import HeaderlessFormat, SensorProfile, Shot


def _described(
    name: str, read: Callable[[int], np.ndarray], form: HeaderlessFormat, frames: int
) -> RawFile:
    check_frames(frames)
    bits = packing.sample_bits(form.packing)
    # 16 bits are only a container.
    sensor = SensorProfile(headerless=form, white=None if bits == 16 else 2**bits - 1)
    return RawFile(f"{name} ({form.packing})", read, sensor, Shot(frames=frames))


def open_packed_rows(stack: np.ndarray, form: HeaderlessFormat) -> RawFile:
    """A (frames, H, bytes) array of a dump's rows, with any padding, as picamera2 gives them."""
    _, height, stride = stack.shape
    row_bytes = packing.row_bytes(form.packing, form.width)
    if height != form.height or stride < row_bytes:
        raise InputError(
            f"{form.width}x{form.height} as {form.packing} takes {form.height} rows of {row_bytes} "
            f"bytes, but the array has {height} of {stride}: check --size and --packing"
        )
    if form.offset or form.stride not in (None, stride):
        raise InputError("an array has no header and knows its stride: drop --offset and --stride")

    def read(frame: int) -> np.ndarray:
        rows = np.array(stack[frame, :, :row_bytes], order="C")
        return packing.unpack(rows, form.packing)[:, : form.width]

    return _described("NumPy array", read, form, len(stack))


def _open_stream(path: Path, form: HeaderlessFormat) -> RawFile | None:
    """None unless the file is whole frames whose rows follow each other inside a group."""
    count = form.width * form.height
    frame_bytes = -(-count * packing.sample_bits(form.packing) // 8)
    frames, rest = divmod(path.stat().st_size - form.offset, frame_bytes)

    def read(frame: int) -> np.ndarray:
        stored = np.fromfile(path, np.uint8, frame_bytes, offset=form.offset + frame * frame_bytes)
        row = np.resize(stored, (1, packing.row_bytes(form.packing, count)))
        return packing.unpack(row, form.packing)[0, :count].reshape(form.height, form.width)

    return None if rest or frames < 1 else _described("dump", read, form, frames)


def open_headerless(path: Path, form: HeaderlessFormat) -> RawFile:
    """A file of several whole frames is a stack."""
    check_size(form.width, form.height)
    row_bytes = packing.row_bytes(form.packing, form.width)
    ends_inside_a_group = 8 * row_bytes > form.width * packing.sample_bits(form.packing)
    may_run_on = ends_inside_a_group and packing.is_one_stream(form.packing) and not form.stride
    if may_run_on and (stream := _open_stream(path, form)):
        return stream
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

    def read(frame: int) -> np.ndarray:
        stored = np.fromfile(path, np.uint8, frame_bytes, offset=form.offset + frame * frame_bytes)
        rows = np.lib.stride_tricks.sliding_window_view(stored, row_bytes)[::stride]
        return packing.unpack(rows, form.packing)[:, : form.width]

    return _described("dump", read, form, frames)


def open_mipi_bin(path: Path, header: bytes) -> RawFile | None:
    """None unless the first two words are a width and a height that match the file's length."""
    width, height = struct.unpack_from("<2H", header.ljust(4))
    if not width * height or path.stat().st_size != 4 + 2 * width * height:
        return None
    body = open_headerless(path, HeaderlessFormat(width, height, offset=4))
    return RawFile("MIPI .bin", body.samples, SensorProfile(black=64, white=1023))
