"""Output colour spaces: the steps from linear sRGB into each, and its ICC profile."""

import functools
import struct
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.color.cie import D65_XY, adaptation, xy_to_xyz
from rgbw_isp.model.frame import Frame
from rgbw_isp.native.develop import PixelStep, curve_step, matrix_step

Space = Literal["srgb", "display-p3", "adobe-rgb", "linear", "xyz", "none"]


_ICC_WHITE = np.array([0.9642, 1.0, 0.8249])
# The chromaticities of red, green and blue. The white is D65.
_PRIMARIES = {
    "sRGB": ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)),
    "Display P3": ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),
    "Adobe RGB (1998)": ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)),
}
_PROPHOTO_PRIMARIES = (0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)
SRGB_KNEE = 0.0031308
ADOBE_GAMMA = 563 / 256


def encode_srgb(linear: ArrayLike) -> np.ndarray:
    light = np.asarray(linear, float)
    curved = 1.055 * light.clip(min=SRGB_KNEE) ** (1 / 2.4) - 0.055
    return np.where(light <= SRGB_KNEE, 12.92 * light, curved)


def decode_srgb(encoded: ArrayLike) -> np.ndarray:
    values = np.asarray(encoded, float)
    curved = ((values.clip(min=0) + 0.055) / 1.055) ** 2.4
    return np.where(values <= 12.92 * SRGB_KNEE, values / 12.92, curved)


class _Definition(NamedTuple):
    primaries: str | None  # None for XYZ itself
    curve: Callable[[np.ndarray], np.ndarray] | None = None


_DEFINITIONS = {
    "srgb": _Definition("sRGB", encode_srgb),
    "display-p3": _Definition("Display P3", encode_srgb),
    "adobe-rgb": _Definition("Adobe RGB (1998)", lambda light: light ** (1 / ADOBE_GAMMA)),
    "linear": _Definition("sRGB"),
    "xyz": _Definition(None),
}


def linear_light(frame: Frame) -> Frame:
    """The frame without the sRGB curve that a mosaic simulated from a photograph keeps."""
    if frame.encoding == "linear":
        return frame
    return frame.then(curve_step(decode_srgb), encoding="linear")


@functools.cache
def to_xyz(primaries: str | None = "sRGB") -> np.ndarray:
    if primaries is None:
        return np.eye(3)
    columns = np.column_stack([xy_to_xyz(xy) for xy in _PRIMARIES[primaries]])
    return columns * np.linalg.solve(columns, xy_to_xyz(D65_XY))


@functools.cache
def to_prophoto() -> np.ndarray:
    """From linear sRGB to linear ProPhoto RGB, whose white is D50."""
    columns = np.column_stack([xy_to_xyz(xy) for xy in _PROPHOTO_PRIMARIES])
    columns *= np.linalg.solve(columns, _ICC_WHITE)
    return np.linalg.solve(columns, adaptation(to_xyz().sum(1), _ICC_WHITE) @ to_xyz())


@functools.cache
def encoding_steps(space: Space) -> tuple[PixelStep, ...]:
    primaries, curve = _DEFINITIONS[space]
    steps = (
        () if primaries == "sRGB" else (matrix_step(np.linalg.solve(to_xyz(primaries), to_xyz())),)
    )
    return (*steps, curve_step(curve)) if curve else steps


@functools.cache
def icc_profile(space: str) -> bytes | None:
    """LittleCMS makes a profile with the space's curve; its primaries and name are set here."""
    import imagecodecs

    if space == "none":
        return None
    primaries, curve = _DEFINITIONS[space]
    if space in ("srgb", "adobe-rgb"):
        profile = bytearray(imagecodecs.cms_profile("srgb" if space == "srgb" else "adobergb"))
    else:
        profile = bytearray(imagecodecs.cms_profile("srgb" if curve else "linearrgb"))
        colorants = adaptation(to_xyz().sum(1), _ICC_WHITE) @ to_xyz(primaries)
        tags = {
            name: b"XYZ \0\0\0\0" + np.round(column * 65536).astype(">i4").tobytes()
            for name, column in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants.T, strict=True)
        }
        title = f"rgbw-isp {space}".encode("utf-16-be")
        tags[b"desc"] = struct.pack(">4s3I4s2I", b"mluc", 0, 1, 12, b"enUS", len(title), 28) + title
        _replace_tags(profile, tags)
    # A fixed date, so that the same settings give the same file.
    profile[24:36] = struct.pack(">6H", 2027, 1, 1, 0, 0, 0)
    return bytes(profile)


def _replace_tags(profile: bytearray, tags: dict[bytes, bytes]) -> None:
    for entry in range(132, 132 + 12 * int.from_bytes(profile[128:132]), 12):
        name = bytes(profile[entry : entry + 4])
        if name in tags:
            struct.pack_into(">2I", profile, entry + 4, len(profile), len(tags[name]))
            profile += tags[name] + bytes(-len(tags[name]) % 4)
        elif name == b"chrm":  # it repeats the old primaries, so it becomes a private tag
            profile[entry : entry + 4] = b"xchr"
    profile[:4] = len(profile).to_bytes(4)
