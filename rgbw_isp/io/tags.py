"""The values of a TIFF's tags, as numbers, text or bytes."""

import struct
from typing import Any

import numpy as np
import tifffile

from rgbw_isp.base.errors import InputError

BROKEN = "the file is truncated or damaged (a TIFF directory cannot be read)"
# tifffile has no name for it.
_CODES = {"IlluminantData3": 52535}


def unreadable_tags(page: tifffile.TiffPage) -> set[int]:
    """The codes of tags of an unknown type, which readers must skip. Other damage is refused.

    tifffile only logs a tag that it cannot read, and going on would lose levels or frames.
    """
    form, handle = page.parent.tiff, page.parent.filehandle
    handle.seek(page.offset)
    (count,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    if count == len(page.tags):
        return set()
    layout = f"{form.byteorder}2H{form.tagsize - 4}x"
    entries = struct.iter_unpack(layout, handle.read(count * form.tagsize))
    unknown = [code for code, kind in entries if kind not in tifffile.TIFF.DATA_FORMATS]
    if count - len(unknown) != len(page.tags):
        raise InputError(BROKEN)
    return set(unknown)


class TagReader:
    """Looks in the raw image's directory, then in the file's first."""

    def __init__(self, page: tifffile.TiffPage) -> None:
        self._file, pages = page.parent, (page, page.parent.pages.first)
        self._directories = [(each.tags, unreadable_tags(each)) for each in pages]
        self.byteorder = self._file.byteorder

    def _find(self, name: str) -> Any:
        code = _CODES.get(name) or tifffile.TIFF.TAGS[name]
        for tags, unreadable in self._directories:
            if code in unreadable:
                raise InputError(f"the {name} tag is of an unknown type")
            if code in tags:
                return tags[code]
        return None

    def text(self, name: str) -> str | None:
        """Text only describes, so a tag that cannot be read counts as absent."""
        return next((str(tags[name].value) for tags, _ in self._directories if name in tags), None)

    def bytes(self, name: str) -> bytes:
        tag = self._find(name)
        if tag is None:
            return b""
        self._file.filehandle.seek(tag.valueoffset)
        return self._file.filehandle.read(tag.valuebytecount)

    def numbers(self, name: str, default: Any = None) -> Any:
        """From the tag's bytes, since tifffile reads only half of a long array of rationals."""
        tag = self._find(name)
        if tag is None or not tag.count:
            return default if default is None else np.array(default, float)
        per_value, code = tag.dataformat
        values = np.frombuffer(self.bytes(name), self._file.byteorder + code).astype(float)
        if per_value == "2":
            values = np.divide(
                values[::2], values[1::2], np.zeros(tag.count), where=values[1::2] != 0
            )
        if not np.isfinite(values).all():
            raise InputError(f"the {name} tag is not a number")
        return values

    def whole(self, name: str, default: Any = None) -> Any:
        values = self.numbers(name, default)
        return None if values is None else values.round().astype(int).tolist()
