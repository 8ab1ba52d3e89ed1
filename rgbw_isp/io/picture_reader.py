"""Reading a finished colour picture."""

from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from rgbw_isp.base.atomic import PathLike
from rgbw_isp.base.errors import InputError, reading
from rgbw_isp.base.limits import check_size
from rgbw_isp.io.raw import TIFF_SIGNATURES
from rgbw_isp.io.raw_tiff import is_own_description
from rgbw_isp.io.simple import decode_png, open_with_pillow
from rgbw_isp.io.tiff import decode_page, first_page
from rgbw_isp.model.geometry import orient

PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".webp")
_ORIENTATION_TAG = 274
_SRGB_CHROMATICITIES = 0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06


def _decode_ycbcr(path: Path, page: TiffPage) -> np.ndarray:
    """tifffile converts only JPEG's. libtiff knows the subsampling, coefficients and range."""
    import imagecodecs

    if page.compression == COMPRESSION.JPEG:
        return decode_page(page)
    check_size(page.imagewidth, page.imagelength)
    pixels = imagecodecs.tiff_decode(path.read_bytes(), asrgb=True)
    # libtiff has applied the orientation's flips but not its transposition. They undo themselves.
    return orient(pixels, (page.tags.valueof(_ORIENTATION_TAG, 1) - 1) % 4 + 1)


def _png_profile(info: dict[Any, Any]) -> bytes | None:
    """What a PNG's gAMA and cHRM chunks say, which counts only if it has no sRGB chunk."""
    import imagecodecs

    if "srgb" in info or not info.get("gamma"):
        return None
    white, *primaries = np.reshape(info.get("chromaticity", _SRGB_CHROMATICITIES), (4, 2))
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=(*white, 1.0),
        primaries=np.column_stack([primaries, np.ones(3)]).ravel().tolist(),
        gamma=1 / info["gamma"],
    )


def _decode(path: Path) -> tuple[np.ndarray, bytes | None, int]:
    """The pixels, ICC profile and orientation. Pillow would cut 16-bit colour to 8 bits."""
    with path.open("rb") as file:
        is_tiff = file.read(4) in TIFF_SIGNATURES
    if is_tiff:
        with TiffFile(path) as tiff:
            page = first_page(tiff)
            colors = PHOTOMETRIC(page.photometric).name
            if tiff.is_dng or is_own_description(page.description):
                raise InputError(
                    "this is a raw file, not a finished picture: use `rgbw-isp process`"
                )
            if colors not in ("RGB", "MINISBLACK", "MINISWHITE", "PALETTE", "YCBCR"):
                raise InputError(f"a {colors} TIFF is not supported: save it as RGB")
            pixels = _decode_ycbcr(path, page) if colors == "YCBCR" else decode_page(page)
            if page.sampleformat == 1 and colors != "PALETTE" and page.bitspersample not in (8, 16):
                pixels = pixels / (2**page.bitspersample - 1)
            return pixels, page.iccprofile, int(page.tags.valueof(_ORIENTATION_TAG, 1))
    with open_with_pillow(path) as image:
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            pixels = decode_png(path)
        elif image.mode == "I":  # a PGM of over 8 bits, which Pillow scales to 16
            pixels = np.asarray(image).astype(np.uint16)
        else:
            pixels = np.asarray(
                image if image.mode.startswith(("I;16", "RGB")) else image.convert("RGBA")
            )
        profile = image.info.get("icc_profile") or _png_profile(image.info)
        return pixels, profile, image.getexif().get(_ORIENTATION_TAG, 1)


def read_photo(path: PathLike) -> np.ndarray:
    """An upright (H, W, 3) float32 array of sRGB values in 0..1. Alpha is dropped.

    >>> read_photo("photo.png").dtype
    dtype('float32')
    """
    with reading(Path(path)):
        pixels, profile, orientation = _decode(Path(path))
        pixels = np.atleast_3d(pixels)
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]]
        scale = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else 1
        rgb = np.divide(pixels, scale, dtype=np.float32, order="C")
        if not np.isfinite(rgb).all():
            raise InputError("some of its pixels are NaN or infinite")
        if profile and profile[16:20] == b"RGB " and not _is_srgb(profile):
            rgb = _to_srgb(rgb, profile).clip(0, 1)
        return np.ascontiguousarray(orient(rgb, orientation if orientation in range(1, 9) else 1))


def _to_srgb(rgb: np.ndarray, profile: bytes) -> np.ndarray:
    import imagecodecs

    srgb = imagecodecs.cms_profile("srgb")
    return imagecodecs.cms_transform(
        rgb, profile, srgb, colorspace="rgb", outcolorspace="rgb", intent=1
    )


def _is_srgb(profile: bytes) -> bool:
    """The many sRGB profiles differ by rounding, which should not touch the pixels."""
    probe = np.moveaxis(np.mgrid[0.1:0.9:4j, 0.1:0.9:4j, 0.1:0.9:4j], 0, -1).reshape(8, 8, 3)
    probe = np.ascontiguousarray(probe, np.float32)
    return bool(np.abs(_to_srgb(probe, profile) - probe).max() < 0.004)
