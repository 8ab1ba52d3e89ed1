"""Reading a finished colour picture."""

from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile

from rgbw_isp.base.atomic import PathLike
from rgbw_isp.base.errors import InputError, reading
from rgbw_isp.io.raw import TIFF_SIGNATURES
from rgbw_isp.io.raw_tiff import is_own_description
from rgbw_isp.io.simple import decode_png, open_with_pillow
from rgbw_isp.io.tiff import decode_page, first_page
from rgbw_isp.model.geometry import orient

PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".ppm", ".webp")
_ORIENTATION_TAG = 274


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
            pixels = decode_page(page)
            if page.sampleformat == 1 and colors != "PALETTE" and page.bitspersample not in (8, 16):
                pixels = pixels / (2**page.bitspersample - 1)
            return pixels, page.iccprofile, int(page.tags.valueof(_ORIENTATION_TAG, 1))
    with open_with_pillow(path) as image:
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            pixels = decode_png(path)
        else:
            pixels = np.asarray(
                image if image.mode.startswith(("I;16", "RGB")) else image.convert("RGBA")
            )
        return pixels, image.info.get("icc_profile"), image.getexif().get(_ORIENTATION_TAG, 1)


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
