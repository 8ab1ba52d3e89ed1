"""Whether a camera merged several exposures into a raw, in which case it balanced them too.

LibRaw knows, but rawpy shows it only by a rendering, which takes a quarter as long as decoding.
"""

import struct

_EXIF, _MAKER_NOTE = 34665, 37500
# In each of these tags, the second 32-bit number is 0 for a single exposure.
_NIKON_MODE, _CANON_MODE = 0xB0, 0x4021
# These stand before a maker's note that is a TIFF of its own, by so many bytes.
_OWN_TIFF = ((b"Nikon\0\2", 10, _NIKON_MODE), (b"CMT3", 4, _CANON_MODE))


def _place_of(tiff: bytes, *path: int) -> int | None:
    """Where a tag's value is, after the tags that lead to its directory. None if it is absent."""
    order = {b"II": "<", b"MM": ">"}[tiff[:2]]
    (place,) = struct.unpack_from(f"{order}I", tiff, 4)
    for code in path:
        (count,) = struct.unpack_from(f"{order}H", tiff, place)
        (entries,) = struct.unpack_from(f"{12 * count}s", tiff, place + 2)
        places = dict(struct.iter_unpack(f"{order}H6xI", entries))
        if code == path[-1] and code not in places:
            return None
        place = places[code]
    return place


def is_single_exposure(head: bytes, maker: str) -> bool:
    """True only if Nikon's or Canon's note, in these first bytes of a raw, shows that it is one."""
    found = [
        (head[head.index(mark) + skip :], (code,)) for mark, skip, code in _OWN_TIFF if mark in head
    ]
    if not found and maker != "canon":
        return False
    tiff, path = found[0] if found else (head, (_EXIF, _MAKER_NOTE, _CANON_MODE))
    try:
        place = _place_of(tiff, *path)
    except (KeyError, struct.error):
        return False
    return place is None or tiff[place + 4 : place + 8] == bytes(4)
