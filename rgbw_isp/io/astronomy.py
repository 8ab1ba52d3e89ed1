"""FITS and SER, the still and video formats of astronomy cameras."""

import contextlib
import math
import struct
import warnings
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_frames, check_size
from rgbw_isp.io.exif import exif_of
from rgbw_isp.io.source import NOT_A_MOSAIC, RawFile
from rgbw_isp.model.layouts import Tile, parse_layout
from rgbw_isp.model.profile import SensorProfile, Shot

FITS_SUFFIXES = frozenset({".fits", ".fit", ".fts", ".fz"})
_MOST_FITS_UNITS = 256
_UNSIGNED_ZERO = 32768
# A signature, a camera id, ColorID, a byte order, width, height, bits and frames; then observer,
# instrument, telescope and two times.
_SER_HEADER = struct.Struct("<14x4x6I40x40s40s16x")
_SER_TILES = {
    0: "mono", 8: "rggb", 9: "grbg", 10: "gbrg", 11: "bggr",
    16: "CY/YM", 17: "YC/MY", 18: "YM/CY", 19: "MY/YC",
}  # fmt: skip
_SER_COLOR_IDS = (100, 101)


@contextlib.contextmanager
def _fits_image(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The first unit that holds an image, and its keys over those of the file's first unit."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    # Cameras write cards that break the standard, and a short file fails when it is read.
    with (
        warnings.catch_warnings(action="ignore", category=AstropyWarning),
        path.open("rb") as file,
        fits.open(file, memmap=False) as units,
    ):
        for _, unit in zip(range(_MOST_FITS_UNITS), units, strict=False):
            if unit.is_image and unit.shape:
                unit.verify("silentfix+ignore")
                yield unit, {**units[0].header, **unit.header}
                return
    raise InputError(f"there is no image in its first {_MOST_FITS_UNITS} FITS units")


def _start_of_unsigned_words(unit: Any) -> int | None:
    """Where the samples lie, if they are in cameras' usual form, which needs only one pass."""
    from astropy.io import fits

    form = [unit.header.get(key, 1) for key in ("BITPIX", "BSCALE", "BZERO")]
    is_usual = form == [16, 1, _UNSIGNED_ZERO] and not isinstance(unit, fits.CompImageHDU)
    return unit.fileinfo()["datLoc"] if is_usual else None


def _fits_tile(keys: dict[str, Any]) -> Tile | None:
    """BAYERPAT starts at the top left of the upright picture, less the offsets."""
    letters = str(keys.get("BAYERPAT", "")).strip().upper()
    side = math.isqrt(len(letters))
    if side < 2 or side**2 != len(letters) or not set(letters) <= set("RGBWCMY"):
        return None  # such as NONE or VALID, which leave the pattern to --cfa
    tile = Tile("/".join(letters[row * side :][:side] for row in range(side)))
    offsets = [int(keys.get(f"{axis}BAYROFF", keys.get(f"BAYOFF{axis}", 0))) for axis in "YX"]
    return Tile.from_indices(np.roll(tile.block, [-offset for offset in offsets], (0, 1)))


def _exif_date(text: Any) -> str | None:
    with contextlib.suppress(ValueError):
        return f"{datetime.fromisoformat(str(text)):%Y:%m:%d %H:%M:%S}"
    return None


def open_fits(path: Path) -> RawFile:
    """An image, or a cube of frames. Without ROWORDER the rows run down, as cameras send them."""
    with _fits_image(path) as (unit, keys):
        shape, start = tuple(unit.shape), _start_of_unsigned_words(unit)
    if len(shape) < 2:
        raise InputError("its FITS data has only one axis")
    *stack, height, width = shape
    frames, tile = math.prod(stack), _fits_tile(keys)
    check_size(width, height)
    check_frames(frames)
    if frames == 3 and tile is None:
        raise InputError(NOT_A_MOSAIC)
    is_bottom_up = str(keys.get("ROWORDER", "")).strip().upper() == "BOTTOM-UP"

    def read(frame: int) -> np.ndarray:
        if start is not None:
            words = np.memmap(path, ">u2", "r", start + 2 * frame * height * width, (height, width))
            samples = np.asarray(words) ^ np.uint16(_UNSIGNED_ZERO)
        else:
            with _fits_image(path) as (unit, _):
                place = map(int, np.unravel_index(frame, stack)) if stack else ()
                samples = unit.section[(*place, slice(None), slice(None))]
        return samples[::-1] if is_bottom_up else samples

    sensor = SensorProfile(layout=tile, encoding="linear")
    exif = exif_of(
        Model=keys.get("INSTRUME"),
        LensModel=keys.get("TELESCOP"),
        FocalLength=keys.get("FOCALLEN"),
        ExposureTime=keys.get("EXPTIME", keys.get("EXPOSURE")),
        ISOSpeedRatings=keys.get("ISOSPEED"),
        DateTimeOriginal=_exif_date(keys.get("DATE-OBS")),
    )
    return RawFile("FITS", read, sensor, Shot(frames=frames, exif=exif), exif.camera)


def _ser_byte_order(first: np.ndarray, flag: int) -> str:
    """Programs disagree on the flag's meaning, so the order that gives a smoother picture wins.

    Most write 0 for little-endian, against the specification, and that decides a tie.
    """

    def roughness(order: str) -> float:
        values: np.ndarray = first[:: len(first) // 16 + 1].view(f"{order}u2").astype(float)
        left, right = values[:, :-2], values[:, 2:]
        steps: np.ndarray = right - left
        return float(abs(steps).sum())

    return min("><" if flag else "<>", key=roughness)


def open_ser(path: Path) -> RawFile:
    with path.open("rb") as file:
        color, flag, width, height, bits, frames, camera, telescope = _SER_HEADER.unpack(
            file.read(_SER_HEADER.size)
        )
    if color in _SER_COLOR_IDS:
        raise InputError(NOT_A_MOSAIC)
    if color not in _SER_TILES or not 1 <= bits <= 16:
        raise InputError(f"a SER file with ColorID {color} and {bits} bits is not supported")
    check_size(width, height)
    check_frames(frames)
    dtype = np.dtype("u1" if bits <= 8 else "u2")
    frame_bytes = width * height * dtype.itemsize
    whole = (path.stat().st_size - _SER_HEADER.size) // frame_bytes
    if whole < frames or not frames:
        raise InputError(f"the file is truncated (it promises {frames} frames, and holds {whole})")

    def read(frame: int) -> np.ndarray:
        offset = _SER_HEADER.size + frame * frame_bytes
        return np.fromfile(path, dtype, width * height, offset=offset).reshape(height, width)

    if bits > 8:
        first = np.memmap(path, dtype, "r", _SER_HEADER.size, (height, width))
        dtype = np.dtype(f"{_ser_byte_order(first, flag)}u2")
    # Fewer than 8 bits stand at the top of their byte, and more at the bottom of their word.
    white = 2**bits - 1 if bits > 8 else 256 - 2 ** (8 - bits)
    sensor = SensorProfile(layout=parse_layout(_SER_TILES[color]), white=white, encoding="linear")
    exif = exif_of(Model=camera.decode("latin-1"), LensModel=telescope.decode("latin-1"))
    return RawFile("SER", read, sensor, Shot(frames=frames, exif=exif), exif.camera)
