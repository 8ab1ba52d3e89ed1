"""TIFF containers: plain mosaics, stacks, rgbw-isp's own raws, and the way into DNG."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from rgbw_isp.base.errors import InputError
from rgbw_isp.io.dng import describe_dng
from rgbw_isp.io.raw_tiff import read_description
from rgbw_isp.io.source import MAX_FRAMES, RawFile, check_frames, check_size, single_channel
from rgbw_isp.model.profile import Tags
from rgbw_isp.native import thread_count

_PHOTOMETRIC = tifffile.PHOTOMETRIC


@contextlib.contextmanager
def open_strictly(path: Path) -> Iterator[tifffile.TiffFile]:
    """tifffile only logs a broken page chain or tag; going on would lose frames or levels."""

    def refuse(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            raise InputError("the file is truncated or damaged (a TIFF directory cannot be read)")
        return False

    tifffile.logger().addFilter(refuse)
    try:
        with tifffile.TiffFile(path) as file:
            if not file.pages:
                raise InputError("the file is truncated or damaged (it has no image)")
            yield file
    finally:
        tifffile.logger().removeFilter(refuse)


def _check_page(page: tifffile.TiffPage) -> None:
    check_size(page.imagewidth, page.imagelength)
    check_size(page.tilewidth or 1, page.tilelength or 1)
    if not 1 <= page.samplesperpixel <= 4 or page.imagedepth > 1:
        raise InputError("a TIFF page must have 1 to 4 channels, and no depth")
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
        return (
            image[..., 0]
            if (table == table[:, :1]).all() and (np.diff(table[:, 0].astype(int)) > 0).all()
            else table[image[..., 0]]
        )
    if page.photometric == _PHOTOMETRIC.MINISWHITE:
        image = (
            image.dtype.type({"f": 1, "i": -1}.get(image.dtype.kind, 2**page.bitspersample - 1))
            - image
        )
    return image[..., 0] if image.shape[2] == 1 else image


def _plain_tags(page: tifffile.TiffPage, frames: int) -> Tags:
    orientation = int(page.parent.pages.first.tags.valueof("Orientation", 0))
    # 8, 16 and 32 bits are containers; any other depth is the sensor's own.
    packed = page.bitspersample not in (8, 16, 32, 64) and page.sampleformat == 1
    white = np.array([2**page.bitspersample - 1]) if packed else None
    return Tags(
        "TIFF",
        frames=frames,
        white=white,
        orientation=orientation if 1 <= orientation <= 8 else None,
    )


def open_tiff(path: Path) -> RawFile:
    with open_strictly(path) as file:
        # Not len(), which would follow an endless chain of pages to its end.
        with contextlib.suppress(IndexError):
            file.pages[MAX_FRAMES]
            check_frames(MAX_FRAMES + 1)
        top_level = [page.aspage() for page in file.pages]
        nested = [child.aspage() for page in top_level[:1] for child in page.pages or ()]
        sensor = (_PHOTOMETRIC.CFA, _PHOTOMETRIC.LINEAR_RAW)
        raws = [
            page
            for page in top_level + nested
            if page.photometric in sensor and not page.subfiletype
        ]
        if len(raws) == 1 or (raws and file.is_dng):
            return describe_dng(raws[0], decode_page(raws[0]), _plain_tags(raws[0], 1))

        pages = [page for page in top_level if not (page.is_reduced or page.is_mask)] or top_level
        for page in pages:
            _check_page(page)
        if len(pages) == 1 and file.series[0].size > pages[0].size:
            raise InputError("this stack keeps all its frames under one page: save it as BigTIFF")
        tags = read_description(
            pages[0].description,
            pages[0].imagewidth,
            pages[0].imagelength,
            _plain_tags(pages[0], len(pages)),
        )
        offsets = [page.offset for page in pages]

    def read(frame: int) -> np.ndarray:
        # By offset, so that a frame costs the same wherever it is in a long stack.
        with tifffile.TiffFile(path) as file:
            file.filehandle.seek(offsets[frame])
            return single_channel(decode_page(tifffile.TiffPage(file, frame)))

    return RawFile(tags, read)
