"""Opening a raw file of any format, and reading a layout from a file."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError, reading
from rgbw_isp.io import vendor
from rgbw_isp.io.astronomy import FITS_SUFFIXES, open_fits, open_ser
from rgbw_isp.io.headerless import open_headerless, open_mipi_bin
from rgbw_isp.io.simple import open_npy, open_pgm, open_png, open_with_pillow
from rgbw_isp.io.source import NOT_A_MOSAIC, RawFile
from rgbw_isp.io.tiff import is_camera_makers, open_tiff
from rgbw_isp.model.layouts import FILTER_LETTERS, IndexMap, Layout, parse_layout
from rgbw_isp.model.profile import HeaderlessFormat

MAP_SUFFIXES = (".npy", ".png", ".pgm", ".tif", ".tiff")
RAW_SUFFIXES = vendor.SUFFIXES | FITS_SUFFIXES | {*MAP_SUFFIXES, ".dng", ".ser", ".raw", ".bin"}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_SIGNATURES = (b"\xff\xd8\xff", b"P6\n", b"P3\n", b"GIF8", b"RIFF", b"BM")


def open_raw(path: Path, headerless: HeaderlessFormat | None = None) -> RawFile:
    with reading(path):
        with path.open("rb") as file:
            header = file.read(8)
        if not header:
            raise InputError("the file is empty")
        suffix = path.suffix.lower()
        # A dump's first samples could be any signature, so a given size decides, not its bytes.
        if headerless and suffix not in RAW_SUFFIXES - {".raw", ".bin"}:
            whole = (
                open_mipi_bin(path, header) if suffix == ".bin" and not headerless.offset else None
            )
            return whole or open_headerless(path, headerless)
        if suffix in vendor.SUFFIXES or header.startswith(vendor.SIGNATURES):
            return vendor.open_vendor(path)
        if suffix == ".bin" and (whole := open_mipi_bin(path, header)):
            return whole
        is_tiff = header.startswith(TIFF_SIGNATURES)
        if is_tiff and suffix not in (".tif", ".tiff", ".dng") and is_camera_makers(path):
            return vendor.open_vendor(path)
        readers: dict[tuple[bytes, ...], Callable[[Path], RawFile]] = {
            TIFF_SIGNATURES: open_tiff,
            (b"\x89PNG",): open_png,
            (b"\x93NUMPY",): lambda path: open_npy(path, headerless),
            (b"P5", b"P2"): open_pgm,
            (b"SIMPLE",): open_fits,
            (b"LUCAM-RE",): open_ser,
        }
        for signatures, reader in readers.items():
            if header.startswith(signatures):
                return reader(path)
        if suffix == ".ser":  # some programs write a signature of their own
            return open_ser(path)
        if header.startswith(_PICTURE_SIGNATURES):
            raise InputError(NOT_A_MOSAIC)
        raise InputError(
            "not an image in a known raw format; for a headerless dump, give --size WxH"
        )


def read_samples(path: Path, file: RawFile, frame: int = 0) -> np.ndarray:
    with reading(path):
        if not 0 <= frame < file.shot.frames:
            raise InputError(
                f"there is no frame {frame}: it has frames 0 to {file.shot.frames - 1}"
            )
        samples = file.samples(frame)
        if samples.dtype.kind not in "uif":
            raise InputError(f"samples of type {samples.dtype} are not a raw mosaic")
        if samples.dtype.kind == "f" and (bad := samples.size - np.isfinite(samples).sum()):
            raise InputError(f"{bad} of its samples are NaN or infinite")
        return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def load_layout(cfa: Any, seed: int = 0) -> Layout:
    """From a name, a tile, the path of an index map, or an array of indices."""
    if isinstance(cfa, str) and not cfa.lower().endswith(MAP_SUFFIXES):
        return parse_layout(cfa, seed)
    values = _read_index_map(Path(cfa)) if isinstance(cfa, str | os.PathLike) else np.asarray(cfa)
    if values.ndim != 2 or not np.isin(values, range(len(FILTER_LETTERS))).all():
        raise InputError(
            "a CFA map must hold whole numbers from 0 to 7 (R, G, B, W, C, M, Y, I) "
            "in two dimensions"
        )
    return IndexMap(values.astype(np.uint8))


def _read_index_map(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".png":
        return read_samples(path, open_raw(path))
    # Pillow keeps the indices of a palette, which is how a map can be both seen and read.
    with reading(path), open_with_pillow(path) as image:
        return np.asarray(image)
