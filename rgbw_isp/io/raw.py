"""Opening a raw file of any format, and laying the user's options over its tags."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.calibration.mosaic import with_white_response
from rgbw_isp.correction.levels import READ_STAGES, apply_levels, linearize, peak_of
from rgbw_isp.io import vendor
from rgbw_isp.io.headerless import open_dump, open_mipi_bin
from rgbw_isp.io.simple import open_npy, open_pgm, open_png
from rgbw_isp.io.source import NOT_A_MOSAIC, RawFile, reading
from rgbw_isp.io.tiff import open_tiff
from rgbw_isp.model.frame import Fact, Frame, Kind, first_known
from rgbw_isp.model.layouts import (
    WHITE,
    IndexMap,
    Pattern,
    RandomLayout,
    parse_pattern,
    response_table,
)
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.model.profile import DumpLayout, Encoding, Packing, Tags

PathLike = str | os.PathLike[str]

MAP_SUFFIXES = (".npy", ".png", ".pgm", ".tif", ".tiff")
RAW_SUFFIXES = vendor.SUFFIXES | {*MAP_SUFFIXES, ".dng", ".raw", ".bin"}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PANASONIC_SIGNATURE = b"IIU\0"
_PICTURE_SIGNATURES = (b"\xff\xd8\xff", b"P6\n", b"P3\n", b"GIF8", b"RIFF", b"BM")


def open_raw(path: Path, dump: DumpLayout | None = None) -> RawFile:
    with reading(path):
        with path.open("rb") as file:
            header = file.read(8)
        if not header:
            raise InputError("the file is empty")
        suffix = path.suffix.lower()
        # A dump's first samples could be any signature, so a given size decides, not its bytes.
        if dump and suffix not in RAW_SUFFIXES - {".raw", ".bin"}:
            whole = open_mipi_bin(path, header) if suffix == ".bin" and not dump.offset else None
            return whole or open_dump(path, dump)
        if suffix in vendor.SUFFIXES or header.startswith(_PANASONIC_SIGNATURE):
            return vendor.open_vendor(path)
        if suffix == ".bin" and (whole := open_mipi_bin(path, header)):
            return whole
        readers = {
            TIFF_SIGNATURES: open_tiff,
            (b"\x89PNG",): open_png,
            (b"\x93NUMPY",): open_npy,
            (b"P5", b"P2"): open_pgm,
        }
        for signatures, reader in readers.items():
            if header.startswith(signatures):
                return reader(path)
        if header.startswith(_PICTURE_SIGNATURES):
            raise InputError(NOT_A_MOSAIC)
        raise InputError(
            "not an image in a known raw format; for a headerless dump, give --size WxH"
        )


def read_samples(path: Path, file: RawFile, frame: int = 0) -> np.ndarray:
    with reading(path):
        if not 0 <= frame < file.tags.frames:
            raise InputError(
                f"there is no frame {frame}: it has frames 0 to {file.tags.frames - 1}"
            )
        samples = file.samples(frame)
        if samples.dtype.kind not in "uif":
            raise InputError(f"samples of type {samples.dtype} are not a raw mosaic")
        if samples.dtype.kind == "f" and (bad := samples.size - np.isfinite(samples).sum()):
            raise InputError(f"{bad} of its samples are NaN or infinite")
        return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def resolve_pattern(cfa: Any, seed: int = 0) -> Pattern:
    """From a name, a tile, the path of an index map, or an array of indices."""
    if isinstance(cfa, str) and not cfa.lower().endswith(MAP_SUFFIXES):
        return parse_pattern(cfa, seed)
    values = _read_index_map(Path(cfa)) if isinstance(cfa, str | os.PathLike) else np.asarray(cfa)
    if values.ndim != 2 or not np.isin(values, range(7)).all():
        raise InputError(
            "a CFA map must hold whole numbers from 0 to 6 (R, G, B, W, C, M, Y) in two dimensions"
        )
    return IndexMap(values.astype(np.uint8))


def _read_index_map(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".png":
        return read_samples(path, open_raw(path))
    from PIL import Image

    # Pillow keeps the indices of a palette, which is how a map can be both seen and read.
    with reading(path), Image.open(path) as image:
        return np.asarray(image)


@dataclasses.dataclass(frozen=True)
class SensorOptions:
    """What the user says about the sensor. It beats what the file says."""

    cfa: Any = None
    seed: int | None = None
    white_response: Sequence[float] | Literal["auto"] | None = None
    noise: "NoiseLike | None" = None
    encoding: Encoding | None = None


def _with_cfa(frame: Frame, options: SensorOptions) -> Frame:
    stored, given = frame.tags.pattern, None
    if options.cfa is not None:
        stored_seed = stored.seed if isinstance(stored, RandomLayout) else 0
        given = resolve_pattern(options.cfa, stored_seed if options.seed is None else options.seed)
    pattern = first_known(given, stored)
    if pattern.value is None:
        return frame
    # Not `== "auto"`, which an array answers element by element.
    white = (
        Fact(None, "assumed")
        if isinstance(options.white_response, str)
        else first_known(options.white_response, frame.tags.white_response)
    )
    indices = pattern.value.indices(*frame.pixels.shape)
    responses = response_table(pattern.value.filters, white.value)
    if np.linalg.matrix_rank(responses[pattern.value.used]) < 3:
        raise InputError(f"the filters of the CFA {pattern.value} cannot tell three colours apart")
    frame = frame.replace(indices=indices, responses=responses).noting(cfa=pattern)
    if WHITE in pattern.value.used:
        frame = frame.noting(white_response=Fact(responses[WHITE], white.source))
    return frame


def describe_samples(samples: np.ndarray, tags: Tags, options: SensorOptions) -> Frame:
    height, width = samples.shape[:2]
    stated = {
        "format": tags.format,
        "camera": tags.camera,
        "width": width,
        "height": height,
        "frames": tags.frames,
        "sample_type": samples.dtype.name,
    }
    frame = Frame(Kind.SAMPLES, samples, tags)
    frame = frame.noting(
        **{name: Fact(value, "file") for name, value in stated.items() if value is not None}
    )
    if tags.dump:
        frame = frame.noting(width=Fact(width, "option"), height=Fact(height, "option"))
    if tags.ignored:
        note(f"the file asks for corrections that are not made: {', '.join(tags.ignored)}")
        frame = frame.noting(not_applied=Fact(", ".join(tags.ignored), "file"))
    encoding = first_known(options.encoding, tags.encoding, "linear")
    frame = frame.replace(encoding=encoding.value).noting(encoding=encoding)
    if not frame.is_mosaic:
        return frame

    frame = _with_cfa(frame, options)
    keyword = options.noise.strip().lower() if isinstance(options.noise, str) else None
    told = (
        None
        if options.noise is None or keyword in ("auto", "estimate")
        else Noise.parse(options.noise)
    )
    noise = first_known(told, None if keyword == "estimate" else tags.noise)
    return frame if noise.value is None else frame.replace(noise=noise.value).noting(noise=noise)


def read_frames(
    path: Path, options: SensorOptions, dump: DumpLayout | None = None, only: int | None = None
) -> Iterator[Frame]:
    """Each frame's samples as stored, or `only` that one's."""
    file = open_raw(path, dump)
    tags, numbers = file.tags, range(file.tags.frames)
    if tags.frames > 1 and tags.white is None:
        spread = numbers[:: max(1, tags.frames // 16)]
        tags = dataclasses.replace(
            tags, peak=max(peak_of(read_samples(path, file, n)) for n in spread)
        )
    for number in numbers if only is None else [only]:
        yield describe_samples(read_samples(path, file, number), tags, options)


def dump_layout(
    size: Sequence[int] | None, packing: Packing | None, stride: int | None, offset: int | None
) -> DumpLayout | None:
    if size is None:
        if packing or stride or offset:
            raise InputError(
                "--packing, --stride and --offset describe a dump, which needs --size WxH"
            )
        return None
    return DumpLayout(size[0], size[1], packing or "16le", stride, offset or 0)


def read_raw(
    path: PathLike,
    *,
    cfa: Any = None,
    black: ArrayLike | None = None,
    white: float | None = None,
    size: tuple[int, int] | None = None,
    packing: Packing | None = None,
    stride: int | None = None,
    offset: int | None = None,
    white_response: Sequence[float] | Literal["auto"] | None = None,
    noise: "NoiseLike | None" = None,
    encoding: Encoding | None = None,
    seed: int | None = None,
    frame: int = 0,
) -> Frame:
    """Read one frame of a raw file. The arguments are those of `rgbw-isp process`.

    `.data` is (H, W) float32 with black at 0 and white at 1, not clipped. `.cfa` is None if
    neither the file nor `cfa` gives a pattern. `.facts` says where each value came from.
    """
    options = SensorOptions(cfa, seed, white_response, noise, encoding)
    (samples,) = read_frames(Path(path), options, dump_layout(size, packing, stride, offset), frame)
    levelled = with_white_response(apply_levels(linearize(samples), black, white))
    return levelled.replace(history=READ_STAGES)
