"""TIFF containers: plain mosaics, stacks, rgbw-isp's own raws, and the way into DNG."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import MAX_FRAMES, check_frames, check_size
from rgbw_isp.base.threads import thread_count
from rgbw_isp.io.dng import describe_dng
from rgbw_isp.io.exif import read_exif
from rgbw_isp.io.raw_tiff import read_description
from rgbw_isp.io.source import RawFile, single_channel
from rgbw_isp.io.tags import BROKEN, unreadable_tags
from rgbw_isp.model.profile import Exif, SensorProfile, Shot

_PHOTOMETRIC = tifffile.PHOTOMETRIC
_SIGNS_OF_EXIF = (271, 272, 315, 33432, 33434, 34665, 34853)
# Without these, the samples cannot be found or understood.
_STRUCTURE = frozenset({
    254, 256, 257, 258, 259, 262, 266, 270, 273, 274, 277, 278, 279, 284, 317, 320, 322, 323, 324,
    325, 330, 338, 339, 347, 50706,
})  # fmt: skip


def _check_tags(page: tifffile.TiffPage) -> None:
    if unreadable_tags(page) & _STRUCTURE:
        raise InputError(BROKEN)


def _check_chain_ends(file: tifffile.TiffFile) -> None:
    """tifffile only logs a broken chain of pages."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise InputError(BROKEN)


def first_page(file: tifffile.TiffFile) -> tifffile.TiffPage:
    if not file.pages:
        raise InputError("the file is truncated or damaged (it has no image)")
    return file.pages.first


def _check_page(page: tifffile.TiffPage) -> None:
    _check_tags(page)
    check_size(page.imagewidth, page.imagelength)
    check_size(page.tilewidth or 1, page.tilelength or 1)
    if not 1 <= page.samplesperpixel <= 4 or page.imagedepth > 1:
        raise InputError("a TIFF page must have 1 to 4 channels, and no depth")
    if len(page.dataoffsets) < math.prod(page.chunked):
        raise InputError(BROKEN)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > page.parent.filehandle.size:
        raise InputError("the file is truncated (its samples run past the end)")


def decode_page(page: tifffile.TiffPage) -> np.ndarray:
    """(H, W) or (H, W, channels), with 0 as black."""
    _check_page(page)
    planes = page.asarray(squeeze=False, maxworkers=thread_count())[:, 0]
    image = np.concatenate(planes, -1) if len(planes) > 1 else planes[0]
    if page.photometric == _PHOTOMETRIC.PALETTE:
        table = np.asarray(page.colormap).T
        is_grey_ramp = (table == table[:, :1]).all() and (
            np.diff(table[:, 0].astype(int)) > 0
        ).all()
        return image[..., 0] if is_grey_ramp else table[image[..., 0]]
    if page.photometric == _PHOTOMETRIC.MINISWHITE:
        black = {"f": 1, "i": -1}.get(image.dtype.kind, 2**page.bitspersample - 1)
        image = image.dtype.type(black) - image
    return image[..., 0] if image.shape[2] == 1 else image


def _plain(page: tifffile.TiffPage, read: Callable[[int], np.ndarray], frames: int) -> RawFile:
    turn = int(page.parent.pages.first.tags.valueof("Orientation", 0))
    # 8, 16 and 32 bits are containers; any other depth is the sensor's own.
    packed = page.bitspersample not in (8, 16, 32, 64) and page.sampleformat == 1
    sensor = SensorProfile(white=2**page.bitspersample - 1 if packed else None)
    # Most plain mosaics have no EXIF, and need not wait for Pillow to load.
    has_exif = any(code in page.parent.pages.first.tags for code in _SIGNS_OF_EXIF)
    exif = read_exif(Path(page.parent.filehandle.path)) if has_exif else Exif()
    shot = Shot(frames=frames, orientation=turn if 1 <= turn <= 8 else None, exif=exif)
    return RawFile("TIFF", read, sensor, shot, exif.camera)


def _pages(file: tifffile.TiffFile) -> tuple[list[tifffile.TiffPage], list[tifffile.TiffPage]]:
    """The pages of the main chain, and those under the first one."""
    first = first_page(file)
    # Not len(), which would follow an endless chain of pages to its end.
    with contextlib.suppress(IndexError):
        file.pages[MAX_FRAMES]
        check_frames(MAX_FRAMES + 1)
    top_level, nested = (
        [page.aspage() for page in pages] for pages in (file.pages, first.pages or ())
    )
    _check_chain_ends(file)
    _check_tags(first)
    if len(nested) < len(first.subifds or ()):
        raise InputError(BROKEN)
    return top_level, nested


def whole_pages(path: Path) -> int:
    """The number of pages. It refuses a file in which any is cut short."""
    with tifffile.TiffFile(path) as file:
        pages, _ = _pages(file)
        for page in pages:
            _check_page(page)
        return len(pages)


def is_camera_makers(path: Path) -> bool:
    """Whether a TIFF is a maker's own raw, whose levels and colours only LibRaw can find."""
    with tifffile.TiffFile(path) as file:
        first = first_page(file)
        if file.is_dng or "Make" not in first.tags:
            return False
        is_plain = first.photometric == _PHOTOMETRIC.MINISBLACK and not first.is_reduced
        if is_plain and not first.subifds and first.compression in tifffile.TIFF.DECOMPRESSORS:
            return False
        tiles = [
            tuple(page.aspage().tags.valueof(33422, ())) for page in (first, *(first.pages or ()))
        ]
    # LibRaw knows only Bayer's tile and X-Trans.
    return all(len(tile) in (0, 4, 36) and set(tile) <= {0, 1, 2} for tile in tiles)


def open_tiff(path: Path) -> RawFile:
    def read(frame: int) -> np.ndarray:
        # By offset, so that a frame costs the same wherever it is in a long stack.
        with tifffile.TiffFile(path) as file:
            file.filehandle.seek(offsets[frame])
            return single_channel(decode_page(tifffile.TiffPage(file, frame)))

    with tifffile.TiffFile(path) as file:
        top_level, nested = _pages(file)
        sensor = (_PHOTOMETRIC.CFA, _PHOTOMETRIC.LINEAR_RAW)
        raws = [p for p in top_level + nested if p.photometric in sensor and not p.subfiletype]
        if len(raws) == 1 or (raws and file.is_dng):
            return describe_dng(raws[0], _plain(raws[0], lambda _: decode_page(raws[0]), 1))

        pages = [page for page in top_level if not (page.is_reduced or page.is_mask)] or top_level
        for page in pages:
            _check_page(page)
        promised = (file.imagej_metadata or {}).get("images", 1)
        if len(pages) == 1 and (promised > 1 or file.series[0].size > pages[0].size):
            raise InputError("this stack keeps all its frames under one page: save it as BigTIFF")
        offsets = [page.offset for page in pages]
        return read_description(pages[0], _plain(pages[0], read, len(pages)))
