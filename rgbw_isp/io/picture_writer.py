"""Writing finished pictures: TIFF, PNG and JPEG, each with its ICC profile, EXIF and settings."""

import contextlib
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile

from rgbw_isp.base.atomic import atomic_write
from rgbw_isp.base.errors import InputError, reading
from rgbw_isp.color.spaces import icc_profile
from rgbw_isp.io.exif import encode, write_into
from rgbw_isp.io.tiff import whole_pages
from rgbw_isp.model.frame import DEPTH_TYPES, Depth, Frame

TIFF_SUFFIXES = (".tif", ".tiff")
# The depths that each format can hold, its default first.
DEPTHS: dict[str, tuple[Depth, ...]] = {
    ".tif": ("16", "8", "float"), ".tiff": ("16", "8", "float"), ".png": ("16", "8"),
    ".jpg": ("8",), ".jpeg": ("8",), ".dng": ("16",),
}  # fmt: skip
OUTPUT_SUFFIXES = tuple(DEPTHS)
_JPEG_LONGEST_SIDE, _JPEG_LONGEST_COMMENT = 65500, 65000
_ENDINGS = {".png": b"IEND\xaeB`\x82", ".jpg": b"\xff\xd9", ".jpeg": b"\xff\xd9"}


def depth_for(path: Path, depth: Depth | None) -> Depth:
    """The depth to write at; refuses a name or a depth that cannot be written."""
    depths = DEPTHS.get(path.suffix.lower())
    if depths is None:
        raise InputError(f"cannot tell the format of {path}: end the name in {', '.join(DEPTHS)}")
    if depth and depth not in depths:
        raise InputError(
            f"{path.suffix} cannot hold depth {depth}: use --depth {depths[0]}, or a .tif"
        )
    return depth or depths[0]


def is_whole(path: Path, pages: int) -> bool:
    """Whether a picture that was written with this many pages has not been cut short since."""
    ending = _ENDINGS.get(path.suffix.lower())
    try:
        with reading(path), path.open("rb") as file:
            if ending is None:
                return whole_pages(path) == pages
            file.seek(-len(ending), os.SEEK_END)
            return file.read() == ending
    except InputError:
        return False


def _profile(frame: Frame) -> bytes | None:
    # Left as they are, the values of a mosaic simulated from a photograph are still sRGB.
    return icc_profile(
        "srgb" if frame.space == "none" and frame.encoding == "srgb" else frame.space
    )


def _png_chunk(name: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + name + content + zlib.crc32(name + content).to_bytes(4)


def _write_png(
    file: BinaryIO, pixels: np.ndarray, profile: bytes | None, settings: str, exif: bytes
) -> None:
    """Pillow cannot write 16-bit colour, and imagecodecs cannot add chunks."""
    import imagecodecs

    encoded, header_end = imagecodecs.png_encode(pixels, level=1), 33
    file.write(encoded[:header_end])
    if profile:
        file.write(_png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)))
    file.write(_png_chunk(b"iTXt", b"Description\0\0\0\0\0" + settings.encode()))
    if exif:
        file.write(_png_chunk(b"eXIf", exif))
    file.write(memoryview(encoded)[header_end:])


def _write_jpeg(
    file: BinaryIO, pixels: np.ndarray, profile: bytes | None, settings: str, exif: bytes
) -> None:
    from PIL import Image

    if max(pixels.shape) > _JPEG_LONGEST_SIDE:
        raise InputError(f"JPEG cannot hold a side of over {_JPEG_LONGEST_SIDE} pixels: use a .tif")
    comment = settings[:_JPEG_LONGEST_COMMENT]
    Image.fromarray(pixels).save(
        file,
        "JPEG",
        quality=95,
        subsampling=0,
        icc_profile=profile,
        comment=comment,
        exif=exif and b"Exif\0\0" + exif,
    )


@contextlib.contextmanager
def picture_writer(path: Path) -> Iterator[Callable[[Frame, str], None]]:
    """Gives `write(frame, settings)`, where the settings are ASCII text to keep in the file.

    Only a TIFF takes more than one frame, as pages. The file appears when the block ends.
    """
    suffix, tiff = path.suffix.lower(), None

    def write(frame: Frame, settings: str) -> None:
        nonlocal tiff
        pixels = frame.array(DEPTH_TYPES[depth_for(path, frame.depth)])
        profile = None if frame.is_mosaic else _profile(frame)
        exif = frame.shot.exif
        if suffix not in TIFF_SUFFIXES:
            write_one = _write_png if suffix == ".png" else _write_jpeg
            write_one(file, pixels, profile, settings, encode(exif) if exif else b"")
            return
        is_big = pixels.nbytes * frame.shot.frames > 2**32 - 2**25
        tags = []
        if tiff is None:
            tiff = stack.enter_context(tifffile.TiffWriter(file, bigtiff=is_big))
            tags = [*write_into(tiff, exif), ("Orientation", "H", 1, 1, True)] if exif else []
        tiff.write(
            pixels,
            photometric="minisblack" if frame.is_mosaic else "rgb",
            iccprofile=profile,
            description=settings or None,
            metadata=None,
            software="rgbw-isp",
            rowsperstrip=64,
            extratags=tags,
        )

    with atomic_write(path) as file, contextlib.ExitStack() as stack:
        yield write
