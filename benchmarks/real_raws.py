"""Real files and the whole ISP, beside tifffile and LibRaw."""

import logging
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import rawpy
import tifffile
from common import data_parser, photographs, print_header, print_machine, print_row, race

from rgbw_isp import Frame, Kind, Noise, Pipeline, cpsnr, read_raw, simulate, write_raw
from rgbw_isp.color.chart import delta_e, patch_colors
from rgbw_isp.color.spaces import decode_srgb, encode_srgb
from rgbw_isp.pipeline import Read

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
DUMP_SIZES = {"DSC_1339_768x512_rggb.raw": (768, 512), "openisp_test_1920x1080.RAW": (1920, 1080)}
CHART_CORNERS = np.array([[657, 564], [1311, 562], [1322, 985], [646, 986]])
STRONG_WHITE = np.array([0.8, 1.0, 0.7])


def outside_samples(path):
    if path.name in DUMP_SIZES:
        return "NumPy", np.fromfile(path, "<u2").reshape(DUMP_SIZES[path.name][::-1])
    if path.suffix == ".png":
        return "libpng", imagecodecs.imread(path)
    with tifffile.TiffFile(path) as file:
        page = file.pages[0]
        if page.pages:  # LibRaw hands over a lossy DNG only after its curve
            return "tifffile", page.pages[0].asarray()
        if not file.is_dng:
            samples, inverted = file.asarray(), page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
            return "tifffile", 2**page.bitspersample - 1 - samples if inverted else samples
    with rawpy.imread(str(path)) as raw:
        return "LibRaw", raw.raw_image_visible.copy()


def compare_samples(data):
    print_header("File", "Beside", "Same samples")
    for path in sorted([*(data / "raw").iterdir(), *(data / "tiff").iterdir()]):
        ours = np.stack([frame.data for frame in Read(size=DUMP_SIZES.get(path.name)).frames(path)])
        reader, theirs = outside_samples(path)
        print_row(path.name, reader, np.array_equal(ours.squeeze(), theirs))


def compare_chart(data):
    path = data / "raw" / "colorchart.dng"
    with rawpy.imread(str(path)) as raw:
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0}
        theirs = patch_colors(
            raw.postprocess(gamma=(1, 1), output_bps=16, **options) / 65535, CHART_CORNERS
        )
    print_header("colorchart.dng", "Mean dE2000 from LibRaw", "Largest")
    for method in ("dip", "classic"):
        image = Pipeline().configure(demosaic={"method": method}).run(path).array()
        errors = delta_e(decode_srgb(patch_colors(image, CHART_CORNERS)), theirs)
        print_row(method, errors.mean(), errors.max())


def compare_white_response(data, folder):
    """Linear scenes, exposed so that a tenth of the W sites clip; scored after the sRGB curve."""
    print_header("W = 0.8R + 1.0G + 0.7B", "Told, dB", "Not told, dB", "Worst loss, dB")
    scenes = [
        decode_srgb(photo)
        for name in ("kodak", "mcmaster")
        for photo in photographs(data, name).values()
    ]
    for cfa in ("random", "kodak"):
        scores = []
        for scene in scenes:
            scene = scene / np.quantile(scene @ STRONG_WHITE, 0.9)
            raw = simulate(
                scene,
                cfa,
                Noise(0.002, 5e-4),
                white_response=STRONG_WHITE,
                encoding="linear",
                clip=True,
            )
            write_raw(folder / "rgbw.tiff", raw, force=True)
            for response in (None, "auto"):
                pipeline = Pipeline().configure(
                    read={"white_response": response}, demosaic={"method": "fast"}
                )
                scores.append(
                    cpsnr(encode_srgb(scene.clip(0, 1)), pipeline.run(folder / "rgbw.tiff").array())
                )
        told, blind = np.reshape(scores, (-1, 2)).T
        print_row(cfa, told.mean(), blind.mean(), (told - blind).max())


def write_large_dng(data, path):
    """colorchart.dng's mosaic, repeated to 12 MP, as an uncompressed DNG with its colour tags."""
    frame = read_raw(data / "raw" / "colorchart.dng")
    mosaic = np.tile(frame.data, (3, 3))[:3000, :4000]
    # With the same sample in all three channels, the Bayer writer stores the mosaic as it is.
    grey = Frame(
        Kind.SENSOR_RGB,
        np.broadcast_to(mosaic[..., None], (3000, 4000, 3)),
        frame.sensor,
        frame.shot,
    )
    CLASSIC.remove(*(s.label for s in CLASSIC.stages[:8]), "highlights").process(
        grey, path, bayer=True
    )


def compare_speed(data, folder):
    write_large_dng(data, path := folder / "large.dng")

    def libraw():
        with rawpy.imread(str(path)) as raw:
            return raw.postprocess()

    sensor_rgb = CLASSIC.run(path, until="demosaic")

    def all_but_demosaic():
        return CLASSIC.run(path, until="crop"), CLASSIC.run(sensor_rgb).data

    theirs, ours, rest = race([libraw, lambda: CLASSIC.run(path).data, all_but_demosaic], 1.0)
    print_header("12 MP Bayer DNG to an array", "Seconds", "rawpy's time over this")
    for name, seconds in (
        ("rawpy postprocess()", theirs),
        ("classic, all stages", ours),
        ("all stages but the demosaic", rest),
    ):
        print_row(name, seconds, theirs / seconds)


def main():
    parser = data_parser(__doc__)
    parts = {
        "samples": compare_samples,
        "chart": compare_chart,
        "white": compare_white_response,
        "speed": compare_speed,
    }
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            parts[name](options.data, *([Path(folder)] if name in ("white", "speed") else []))


if __name__ == "__main__":
    main()
