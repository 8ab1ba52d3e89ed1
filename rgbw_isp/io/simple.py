"""Formats that hold samples and little else: PNG, PGM and .npy."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_frames, check_size
from rgbw_isp.io.headerless import open_packed_rows
from rgbw_isp.io.source import RawFile, single_channel
from rgbw_isp.model.profile import HeaderlessFormat, SensorProfile, Shot

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_PGM_HEADER = re.compile(rb"P([25])" + (_GAP + rb"(\d+)") * 3 + rb"\s")


def _head(path: Path) -> bytes:
    """Enough for a header, so that a file over the limit is refused before it is read."""
    with path.open("rb") as file:
        return file.read(2**20)


def open_with_pillow(path: Path) -> Any:
    """`Image.open` with our limit on size. Pillow's own can be changed only for every caller."""
    from PIL import Image

    signature = _head(path)[:16]
    for register_formats in (Image.preinit, Image.init):
        register_formats()
        formats: Any = Image.OPEN.values()
        for reader, accepts in formats:
            if accepts and accepts(signature) is True:
                with reader(path) as image:
                    check_size(*image.size)
                    image.verify()  # decoding alone skips a PNG's checksums
                return reader(path)
    raise InputError("not an image in a known format")


def decode_png(path: Path) -> np.ndarray:
    import imagecodecs

    check_size(*struct.unpack_from(">2I", _head(path), 16))
    return imagecodecs.png_decode(path.read_bytes())


def open_png(path: Path) -> RawFile:
    samples = single_channel(decode_png(path))
    return RawFile("PNG", lambda _: samples)


def open_pgm(path: Path) -> RawFile:
    """Not through Pillow, which rescales the samples and so loses the file's own units."""
    header = _PGM_HEADER.match(_head(path))
    if not header:
        raise InputError("the PGM header is damaged")
    variant, width, height, highest = map(int, header.groups())
    check_size(width, height)
    body = path.read_bytes()[header.end() :]
    if variant == 2:
        samples = np.array(body.split(), np.uint16)
    else:
        samples = np.frombuffer(body, ">u2" if highest > 255 else "u1", width * height)
        if len(body) >= 2 * samples.nbytes + header.end():
            raise InputError("the PGM holds several images: save them one to a file")
    # Writers put 65535 there whatever the sensor's depth.
    sensor = SensorProfile(white=None if highest == 65535 else highest)
    return RawFile("PGM", lambda _: samples.reshape(height, width), sensor)


def open_npy(path: Path, form: HeaderlessFormat | None = None) -> RawFile:
    return open_array(np.load(path, mmap_mode="r", allow_pickle=False), form)


def open_array(array: np.ndarray, form: HeaderlessFormat | None = None) -> RawFile:
    """(H, W), or (frames, H, W), with any further axes of length 1. Bytes may be a dump's rows.

    With a `form` that gives its size, it may also be one frame's flat buffer.
    """
    if form and array.ndim == 1 and array.size % form.height == 0:
        array = array.reshape(form.height, -1)
        array = array if array.itemsize == 1 else array[:, : form.width]
    shape = array.shape
    array = array.squeeze() if array.squeeze().ndim >= 2 else array
    if array.ndim == 3 and array.shape[2] in (3, 4):
        check_size(array.shape[1], array.shape[0])
        array = single_channel(array)
    if array.ndim not in (2, 3):
        raise InputError(f"a raw array is (H, W) or (frames, H, W), not {shape}")
    check_size(array.shape[-1], array.shape[-2])
    stack = array[None] if array.ndim == 2 else array
    check_frames(len(stack))
    is_unpacked = form and form.packing == "16le" and stack.shape[1:] == (form.height, form.width)
    if form and stack.dtype == np.uint8 and not is_unpacked:
        return open_packed_rows(stack, form)
    return RawFile("NumPy array", lambda n: np.array(stack[n]), shot=Shot(frames=len(stack)))
