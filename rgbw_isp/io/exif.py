"""Carrying a shot's EXIF from a raw to its pictures, through Pillow's TIFF directories."""

import contextlib
import io
import numbers
import struct
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import tifffile

from rgbw_isp.base.notes import note
from rgbw_isp.model.profile import Exif

_TEXT, _SHORT, _RATIONAL, _SIGNED_RATIONAL = 2, 3, 5, 10
# The tags that are kept, with their numbers and types. None describes the raw's own pixels.
_MAIN = {
    "Make": (271, _TEXT),
    "Model": (272, _TEXT),
    "Artist": (315, _TEXT),
    "Copyright": (33432, _TEXT),
}
_PHOTO = {
    "ExposureTime": (33434, _RATIONAL), "FNumber": (33437, _RATIONAL),
    "ExposureProgram": (34850, _SHORT), "ISOSpeedRatings": (34855, _SHORT),
    "DateTimeOriginal": (36867, _TEXT), "DateTimeDigitized": (36868, _TEXT),
    "OffsetTimeOriginal": (36881, _TEXT), "ExposureBiasValue": (37380, _SIGNED_RATIONAL),
    "MeteringMode": (37383, _SHORT), "Flash": (37385, _SHORT), "FocalLength": (37386, _RATIONAL),
    "SubsecTimeOriginal": (37521, _TEXT), "FocalLengthIn35mmFilm": (41989, _SHORT),
    "LensMake": (42035, _TEXT), "LensModel": (42036, _TEXT),
}  # fmt: skip
_PHOTO_POINTER, _LOCATION_POINTER, _VERSION, _ORIENTATION, _DATE = 34665, 34853, 36864, 274, 306
_LONGEST_TEXT, _SEARCHED_BYTES = 1000, 2**18
# In a raw that is no TIFF, these stand before a TIFF header: a JPEG's, Minolta's and Canon CR3's.
_MARKS = {b"Exif\0\0": 6, b"\0TTW": 8, b"CMT1": 4}


def _usable(value: Any, kind: int) -> Any:
    """The value in a form that its type can hold, or None."""
    if kind == _TEXT:
        text = value.split("\0")[0].strip() if isinstance(value, str) else ""
        return text[:_LONGEST_TEXT] or None
    value = value[0] if isinstance(value, tuple) and value else value
    lowest = -(2**16) if kind == _SIGNED_RATIONAL else 0
    if not isinstance(value, numbers.Real) or not lowest <= float(value) < 2**31:
        return None
    return min(round(float(value)), 65535) if kind == _SHORT else value


def _chosen(values: Mapping[int, Any], wanted: Mapping[str, tuple[int, int]]) -> dict[str, Any]:
    found = {name: _usable(values.get(code), kind) for name, (code, kind) in wanted.items()}
    return {name: value for name, value in found.items() if value is not None}


def exif_of(**values: Any) -> Exif:
    """From values by their EXIF names. Zero or empty means that one is not known."""
    by_code = {(_MAIN | _PHOTO)[name][0]: value for name, value in values.items() if value}
    return Exif(_chosen(by_code, _MAIN), _chosen(by_code, _PHOTO))


def _directory(file: BinaryIO, offset: Any = None, group: int | None = None) -> Mapping[int, Any]:
    """The first directory of a TIFF, or the one at `offset`. Makers change the header's number."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    file.seek(0)
    header = file.read(16)
    is_big = header[:4] == b"II+\0"
    usual = (b"II*\0" if header[:2] == b"II" else b"MM\0*") + header[4:8]
    directory = ImageFileDirectory_v2(header if is_big else usual, group=group)
    file.seek(directory.next if offset is None else offset)
    directory.load(file)
    return directory


def _embedded(head: bytes, mark: bytes, skip: int) -> io.BytesIO | None:
    place = head.find(mark)
    rest = head[place + skip :]
    return io.BytesIO(rest) if place >= 0 and rest.startswith((b"II*\0", b"MM\0*")) else None


def _read(file: BinaryIO) -> Exif:
    head = file.read(_SEARCHED_BYTES)
    is_tiff = head[:2] in (b"II", b"MM") and head[2:4] not in (b"II", b"MM", b"\x1a\0")
    inside = (_embedded(head, *mark) for mark in _MARKS.items())
    tiff = file if is_tiff else next(filter(None, inside), None)
    if tiff is None:
        return Exif()
    main = _directory(tiff)

    def under(pointer: int, box: bytes) -> Mapping[int, Any]:
        if pointer in main:
            return _directory(tiff, main[pointer], pointer)
        own_tiff = None if is_tiff else _embedded(head, box, 4)
        return {} if own_tiff is None else _directory(own_tiff, group=pointer)

    # TIFF/EP and many DNGs keep the photograph's tags in the main directory.
    photo = _chosen(main, {"DateTimeOriginal": (_DATE, _TEXT)}) | _chosen(main, _PHOTO)
    photo |= _chosen(under(_PHOTO_POINTER, b"CMT2"), _PHOTO)
    location = under(_LOCATION_POINTER, b"CMT4")
    exif = Exif(
        _chosen(main, _MAIN), photo, {code: location[code] for code in location if code < 32}
    )
    encode(exif)  # what cannot be written must fail now, and not once the picture is made
    return exif


def read_exif(path: Path) -> Exif:
    """Damaged EXIF does not harm the samples, so it is only noted."""
    with (
        path.open("rb") as file,
        warnings.catch_warnings(action="ignore", category=UserWarning),
        contextlib.suppress(Exception),  # decoders raise every type there is
    ):
        return _read(file)
    note("its EXIF is damaged, so the picture has none")
    return Exif()


def _filled(header: bytes, values: Mapping[Any, Any], group: int | None = None) -> Any:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    directory = ImageFileDirectory_v2(header, group=group)
    for name, value in values.items():
        code, kind = (_MAIN | _PHOTO).get(name, (name, None))
        if kind:
            directory.tagtype[code] = kind
        # Pillow reads text as Latin-1, so this gives the file's own bytes back.
        directory[code] = value.encode("latin-1", "replace") if kind == _TEXT else value
    return directory


def _subdirectories(exif: Exif) -> dict[int, Mapping[Any, Any]]:
    photo: dict[Any, Any] = dict(exif.photo)
    photo |= {_VERSION: b"0232"} if photo else {}
    return {
        pointer: tags
        for pointer, tags in ((_PHOTO_POINTER, photo), (_LOCATION_POINTER, exif.location))
        if tags
    }


def encode(exif: Exif) -> bytes:
    """As a TIFF without an image, which is how JPEG and PNG hold it. The picture is upright."""
    header, body = b"II*\0" + bytes(4), b""
    main: dict[Any, Any] = dict(exif.main)
    main[_ORIENTATION] = 1
    for pointer, tags in _subdirectories(exif).items():
        main[pointer] = len(header) + len(body)
        body += _filled(header, tags, pointer).tobytes(main[pointer])
    start = len(header) + len(body)
    return header[:4] + struct.pack("<I", start) + body + _filled(header, main).tobytes(start)


def write_into(tiff: tifffile.TiffWriter, exif: Exif) -> list[tuple[Any, ...]]:
    """Append the EXIF's own directories to a TIFF, and give the extra tags of its next page."""
    tags: list[tuple[Any, ...]] = [
        (_MAIN[name][0], "s", 0, text.encode("latin-1", "replace"), True)
        for name, text in exif.main.items()
    ]
    handle, is_big = tiff.filehandle, tiff.tiff.is_bigtiff
    header = (b"II+\0\x08\0\0\0" if is_big else b"II*\0") + bytes(8 if is_big else 4)
    for pointer, values in _subdirectories(exif).items():
        handle.seek(0, io.SEEK_END)
        handle.write(bytes(handle.tell() % 2))
        # By name, since tifffile drops these pointers by number, as it writes no such directories.
        tags.append((tifffile.TIFF.TAGS[pointer], "Q" if is_big else "I", 1, handle.tell(), True))
        handle.write(_filled(header, values, pointer).tobytes(handle.tell()))
    return tags
