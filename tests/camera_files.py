"""Camera makers' raws, written field by field."""

import struct

import numpy as np

_FORMATS = {1: "B", 3: "H", 4: "I", 5: "2I", 10: "2i"}


def directory(tags, start):
    """A TIFF directory for this offset. A tag is text, bytes, a directory, or (type, numbers)."""
    table, rest = struct.pack("<H", len(tags)), b""
    for code, value in sorted(tags.items()):
        place = start + 6 + 12 * len(tags) + len(rest)
        if isinstance(value, dict):
            table += struct.pack("<2H2I", code, 4, 1, place)
            rest += directory(value, place)
            continue
        if isinstance(value, str | bytes):
            kind, data = (2, value.encode() + b"\0") if isinstance(value, str) else (7, value)
            count = len(data)
        else:
            kind, *numbers = value
            count = len(numbers)
            if kind in (5, 10):
                numbers = [part for n in numbers for part in (round(n * 10000), 10000)]
            data = struct.pack("<" + _FORMATS[kind] * count, *numbers)
        inline = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack("<I", place)
        table += struct.pack("<2HI", code, kind, count) + inline
        rest += (data + bytes(len(data) % 2)) * (len(data) > 4)
    return table + bytes(4) + rest


def tiff(tags, data=b"", header=b"II*\0"):
    return header + struct.pack("<I", 8 + len(data)) + data + directory(tags, 8 + len(data))


def maker_tiff(data, shape, make, model, bits=16, more=None, tags_first=False):
    tags = {
        254: (4, 0), 256: (4, shape[1]), 257: (4, shape[0]), 258: (3, bits), 259: (3, 1),
        262: (3, 32803), 271: make, 272: model, 273: (4, 8), 277: (3, 1), 278: (4, shape[0]),
        279: (4, len(data)),
    }  # fmt: skip
    tags |= more or {}
    return tiff(tags | {273: (4, len(tiff(tags)))}) + data if tags_first else tiff(tags, data)


BAYER_TAGS = {33421: (3, 2, 2), 33422: (1, 0, 1, 1, 2)}


def nikon_notes(red, blue, more=()):
    return {34665: {37500: b"Nikon\0\2\x10\0\0" + tiff({12: (5, red, blue, 1, 1)} | dict(more))}}


def nef(samples, merged=False):
    more = BAYER_TAGS | nikon_notes(2, 1.5, {0xB0: struct.pack("<4s3I", b"0100", merged, 2, 0)})
    return maker_tiff(
        samples.tobytes(),
        samples.shape,
        "NIKON CORPORATION",
        "NIKON D810",
        14,
        more,
        tags_first=True,
    )


def canon(samples, merged=False):
    notes = {34665: {37500: {0x4021: (4, 16, merged, 0, 2)}}}
    more = BAYER_TAGS | notes | {50728: (5, 0.5, 1, 0.625)}
    return maker_tiff(samples.tobytes(), samples.shape, "Canon", "Canon EOS 6D", 16, more)


def small_nef(shape, luma, blue, red):
    """Pairs of pixels as four 12-bit numbers: two of luma, and their chroma round 2048."""
    pair = (luma | luma << 12 | blue << 24 | red << 36).to_bytes(6, "little")
    more = {259: (3, 34713)} | nikon_notes(2, 1.5)
    data = pair * (shape[0] * shape[1] // 2)
    return maker_tiff(data, shape, "NIKON CORPORATION", "NIKON D810", 12, more)


def phase_one(samples, black, gains):
    height, width = samples.shape
    data = samples.astype("<u2").tobytes()
    numbers = np.array([*np.eye(3).ravel(), *gains], "<f4").tobytes()
    after = 12 + len(data)
    fields = {
        0x106: after, 0x107: after + 36, 0x108: width, 0x109: height, 0x10C: width, 0x10D: height,
        0x10E: 0, 0x10F: 12, 0x21D: black,
    }  # fmt: skip
    table = b"".join(struct.pack("<4I", code, 4, 4, value) for code, value in fields.items())
    header = b"IIIICwaR" + struct.pack("<I", after + len(numbers))
    return header + data + numbers + struct.pack("<2I", len(fields), 0) + table + bytes(4096)
