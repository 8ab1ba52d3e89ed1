"""Output colour spaces: the steps from linear sRGB into each, and its ICC profile."""

import functools
import struct
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.color.science import colour
from rgbw_isp.frame import Frame
from rgbw_isp.native.develop import PixelStep, curve_step, matrix_step

Space = Literal["srgb", "display-p3", "adobe-rgb", "linear", "xyz", "none"]


class _Definition(NamedTuple):
    primaries: str | None  # colour-science's name for them; None for XYZ itself
    is_linear: bool


_DEFINITIONS = {
    "srgb": _Definition("sRGB", False),
    "display-p3": _Definition("Display P3", False),
    "adobe-rgb": _Definition("Adobe RGB (1998)", False),
    "linear": _Definition("sRGB", True),
    "xyz": _Definition(None, True),
}
_ICC_WHITE = np.array([0.9642, 1.0, 0.8249])


def encode_srgb(linear: ArrayLike) -> np.ndarray:
    return colour().models.eotf_inverse_sRGB(linear)


def decode_srgb(encoded: ArrayLike) -> np.ndarray:
    return colour().models.eotf_sRGB(encoded)


def linear_light(frame: Frame) -> Frame:
    """The frame without the sRGB curve that a mosaic simulated from a photograph keeps."""
    return (
        frame
        if frame.encoding == "linear"
        else frame.then(curve_step(decode_srgb), encoding="linear")
    )


@functools.cache
def to_xyz(primaries: str | None = "sRGB") -> np.ndarray:
    if primaries is None:
        return np.eye(3)
    space = colour().RGB_COLOURSPACES[primaries]
    return colour().normalised_primary_matrix(space.primaries, space.whitepoint)


def adaptation(source_white: np.ndarray, target_white: np.ndarray) -> np.ndarray:
    """The Bradford matrix between two XYZ whites."""
    return colour().adaptation.matrix_chromatic_adaptation_VonKries(
        source_white, target_white, "Bradford"
    )


@functools.cache
def encoding_steps(space: Space) -> tuple[PixelStep, ...]:
    primaries, is_linear = _DEFINITIONS[space]
    steps = (
        () if primaries == "sRGB" else (matrix_step(np.linalg.solve(to_xyz(primaries), to_xyz())),)
    )
    return (
        steps
        if is_linear
        else (*steps, curve_step(colour().RGB_COLOURSPACES[primaries].cctf_encoding))
    )


@functools.cache
def icc_profile(space: str) -> bytes | None:
    """LittleCMS makes a profile with the space's curve; its primaries and name are set here."""
    import imagecodecs

    if space == "none":
        return None
    primaries, is_linear = _DEFINITIONS[space]
    if space in ("srgb", "adobe-rgb"):
        profile = bytearray(imagecodecs.cms_profile(space.replace("-", "")))
    else:
        profile = bytearray(imagecodecs.cms_profile("linearrgb" if is_linear else "srgb"))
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
