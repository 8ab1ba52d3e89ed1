"""Reading a 12 MP frame from each packed or compressed format, beside its usual reader."""

import functools
import sys
import tempfile
import time
import timeit
from pathlib import Path

import imagecodecs
import numpy as np
import rawpy
import tifffile
from astropy.io import fits
from common import print_header, print_row

from rgbw_isp.io.packing import row_bytes
from rgbw_isp.io.raw import open_raw, read_samples
from rgbw_isp.model.profile import HeaderlessFormat

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from camera_files import nef
from samples import XYZ_TO_SRGB, photo, sense, write_dng, write_ser

HEIGHT, WIDTH = 3000, 4000


def mosaic() -> np.ndarray:
    light = np.tile(sense(photo(300, 400), "rggb"), (10, 10)) ** 2.2 * 3800 + 200
    return np.random.default_rng(0).normal(light, light**0.5 / 2).clip(0, 4095).astype(np.uint16)


def with_rawpy(path: Path) -> np.ndarray:
    with rawpy.imread(str(path)) as raw:
        return raw.raw_image_visible.copy()


def with_imagecodecs(path: Path, bits: int, order: str) -> np.ndarray:
    return imagecodecs.packints_decode(path.read_bytes(), "u2", bits, bitorder=order)


def cases(folder: Path):
    """Each format's name, file and options, and the other reader's name and call."""
    samples = mosaic()
    color = {"ColorMatrix1": XYZ_TO_SRGB, "CalibrationIlluminant1": 21}
    path = write_dng(folder / "jpeg.dng", samples, jpeg_tile=256, **color)
    yield "DNG, lossless JPEG", path, None, "rawpy", with_rawpy
    yield "Maker's raw, lossless JPEG", path.rename(folder / "a.nef"), None, "rawpy", with_rawpy
    (folder / "a.nef").write_bytes(nef(samples * 4))
    yield "Maker's raw, uncompressed", folder / "a.nef", None, "rawpy", with_rawpy
    packed = {
        bits: write_dng(folder / f"{bits}.dng", samples >> max(12 - bits, 0), bits=bits)
        for bits in (10, 12, 14)
    }
    for bits, path in packed.items():
        yield f"DNG, packed {bits} bits", path, None, "rawpy", with_rawpy
    for packing in ("raw10", "raw12", "raw14", "12packed", "10p", "12p"):
        size = row_bytes(packing, WIDTH)
        path, bits = folder / "a.raw", size * 8 // WIDTH
        path.write_bytes(np.random.default_rng(0).bytes(size * HEIGHT))
        form, order = HeaderlessFormat(WIDTH, HEIGHT, packing), "><"[packing.endswith("p")]
        name = f"Dump, {packing}"
        # Neither library reads CSI-2's or GigE's bit order, so they get as many bits in their own.
        yield name, path, form, "rawpy, on a DNG", lambda _, b=bits: with_rawpy(packed[b])
        if not packing.startswith("raw"):
            read = functools.partial(with_imagecodecs, bits=bits, order=order)
            yield name, path, form, "imagecodecs, on a bit stream", read
    tifffile.imwrite(folder / "a.tif", samples, compression="zlib", predictor=True)
    yield "TIFF, Deflate", folder / "a.tif", None, "tifffile", tifffile.imread
    fits.writeto(folder / "a.fits", samples)
    yield "FITS", folder / "a.fits", None, "astropy", fits.getdata
    fits.CompImageHDU(samples).writeto(folder / "a.fz")
    yield "FITS, Rice", folder / "a.fz", None, "astropy", fits.getdata
    write_ser(folder / "a.ser", samples[None])
    yield "SER", folder / "a.ser", None, "numpy.fromfile", lambda path: np.fromfile(path, "u2")


def main() -> None:
    print_header("Format", "rgbw-isp, ms", "Other reader", "Its ms")
    with tempfile.TemporaryDirectory() as folder:
        for name, path, form, peer, read in cases(Path(folder)):
            calls = (
                lambda path=path, form=form: read_samples(path, open_raw(path, form)),
                functools.partial(read, path),
            )
            # Processor time, so that neither gains from its threads. They take turns.
            rounds = [
                [timeit.timeit(call, timer=time.process_time, number=1) for call in calls]
                for _ in range(7)
            ]
            ours, theirs = np.median(rounds, 0)
            print_row(name, 1000 * ours, peer, 1000 * theirs)


if __name__ == "__main__":
    main()
