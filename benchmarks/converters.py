"""The colours of our DNGs in LibRaw and RawTherapee, against ours. Needs `rawtherapee-cli`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rawpy
from common import data_parser, print_header, print_row
from real_raws import CHART_CORNERS

from rgbw_isp import Pipeline, read_photo, simulate, write_raw
from rgbw_isp.color.chart import delta_e, patch_colors, reference_colors
from rgbw_isp.color.spaces import decode_srgb

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from camera_files import nef
from samples import SRGB_TO_CAMERA, camera_dng, libraw_linear, sense, srgb

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
# The file's own balance and matrix, with no look and no trimmed border.
NEUTRAL_PROFILE = """[Version]
Version=349
[Color Management]
InputProfile=(camera)
OutputProfile=RTv4_sRGB
[RAW Bayer]
Border=0
"""
WHOLE_FRAME = np.array([[0, 0], [384, 0], [384, 256], [0, 256]])


def with_libraw(path: Path) -> np.ndarray:
    with rawpy.imread(str(path)) as raw:
        return libraw_linear(raw)


def with_rawtherapee(path: Path) -> np.ndarray:
    profile, picture = path.with_suffix(".pp3"), path.with_suffix(".tif")
    profile.write_text(NEUTRAL_PROFILE)
    options = ["-o", picture, "-p", profile, "-t", "-b16", "-Y", "-c", path]
    subprocess.run(["rawtherapee-cli", *options], check=True, capture_output=True)
    return decode_srgb(read_photo(picture))


def sources(folder: Path, data: Path) -> Iterator[tuple[str, Path, np.ndarray]]:
    """Raws of a ColorChecker, with its corners. RawTherapee refuses much smaller mosaics."""
    scene = 0.7 * reference_colors().clip(0.02).reshape(4, 6, 3).repeat(64, 0).repeat(64, 1)
    yield "Canon DNG, a real shot", data / "raw" / "colorchart.dng", CHART_CORNERS
    yield "RGBW DNG", camera_dng(folder / "rgbw.dng", scene, "kodak"), WHOLE_FRAME
    mosaic = sense(scene @ SRGB_TO_CAMERA.T * 12000 + 600, "rggb").astype("<u2")
    (folder / "a.nef").write_bytes(nef(mosaic))
    yield "Nikon NEF", folder / "a.nef", WHOLE_FRAME
    write_raw(folder / "a.tiff", simulate(srgb(scene), "random", 0.003))
    yield "Simulated random RGBW", folder / "a.tiff", WHOLE_FRAME


def main() -> None:
    data = data_parser(__doc__).parse_args().data
    print_header("Source", "DNG", "Converter", "Brightness", "Mean dE2000", "Worst")
    with tempfile.TemporaryDirectory() as folder:
        dng = Path(folder) / "out.dng"
        for name, source, corners in sources(Path(folder), data):
            ours = patch_colors(CLASSIC.run(source, until="exposure").data, corners).clip(0, 1)
            for kind in ("linear", "Bayer"):
                CLASSIC.process(source, dng, force=True, bayer=kind == "Bayer")
                for converter, render in ("LibRaw", with_libraw), ("RawTherapee", with_rawtherapee):
                    theirs = patch_colors(render(dng), corners)
                    # Converters differ on BaselineExposure, so the greys set one brightness.
                    scale = theirs[19:23].sum() / ours[19:23].sum()
                    errors = delta_e(ours, theirs / scale)
                    print_row(name, kind, converter, scale, errors.mean(), errors.max())


if __name__ == "__main__":
    main()
