"""Whether the ColorChecker of raw/colorchart.dng is found when turned, small or in perspective."""

import time

import numpy as np
from common import data_parser, photographs, print_header, print_row
from scipy.ndimage import gaussian_filter
from skimage.transform import ProjectiveTransform, warp

from rgbw_isp import InputError, Pipeline
from rgbw_isp.calibration.chart_finder import find_chart

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
SHAPE = 1200, 1600


def view(scale=1.0, degrees=0.0, keystone=(0.0, 0.0), mirror=1):
    """A map of the plane that keeps its origin."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos * mirror, -sin, 0], [sin * mirror, cos, 0], [0, 0, 1]])
    return np.diag([scale, scale, 1]) @ turn @ np.array([[1, 0, 0], [0, 1, 0], [*keystone, 1]])


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def developed(rgb):
    """Through a Bayer sensor with noise, so that the finder sees what it would of a real shot."""
    rng, mosaic = np.random.default_rng(0), rgb[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    mosaic += np.sqrt(mosaic.clip(min=0) / 5000 + 1e-6) * rng.standard_normal(mosaic.shape)
    pipeline = CLASSIC.configure(read={"cfa": "rggb"}, levels={"black": 0, "white": 1})
    return pipeline.run(mosaic, until="demosaic").data


def found(image):
    start = time.process_time()
    try:
        corners = find_chart(image)
    except InputError:
        corners = None
    return corners, time.process_time() - start


def main():
    data = data_parser(__doc__).parse_args().data
    image = CLASSIC.run(data / "raw" / "colorchart.dng", until="demosaic").data
    corners, seconds = found(image)
    print(f"As shot: corners {corners.round().astype(int).tolist()}, in {seconds:.2f} s")
    pitch = np.linalg.norm(corners[1] - corners[0]) / 6
    fits, tilt = min(1, 150 / pitch), 1 / (6 * pitch)
    views = {f"turned {d} degrees": view(fits, d) for d in (10, 45, 90, 135, 180, 250)}
    views["mirrored"] = view(fits, mirror=-1)
    views |= {f"patches {p} pixels apart": view(p / pitch, 20) for p in (40, 20, 12, 8)}
    views["far side 0.6 of the near one"] = view(fits * 0.8, 0, (0.5 * tilt, 0))
    views["far side 0.43, turned"] = view(fits * 0.6, 30, (0.8 * tilt, 0))
    views["both ways, small"] = view(25 / pitch, 200, (0.4 * tilt, 0.5 * tilt))
    photos = list(photographs(data, "kodak").values())
    print_header("View", "Worst corner's error, in patches", "CPU seconds")
    for (name, matrix), photo in zip(views.items(), photos, strict=False):
        moved = ProjectiveTransform(shift(800, 600) @ matrix @ shift(*-corners.mean(0)))
        scale = abs(np.linalg.det(matrix)) ** 0.5
        soft = gaussian_filter(image, (0.4 / scale, 0.4 / scale, 0))
        drawn = warp(soft, moved.inverse, output_shape=SHAPE, order=1, cval=np.nan, clip=False)
        around = np.tile(0.3 * photo**2.2, (4, 4, 1))[: SHAPE[0], : SHAPE[1]]
        result, seconds = found(developed(np.where(np.isnan(drawn), around, drawn)))
        wanted = moved(corners - 0.5) + 0.5
        error = result is not None and np.linalg.norm(result - wanted, axis=1).max() / pitch / scale
        print_row(name, "not found" if result is None else float(error), seconds)
    others = [*photos, *photographs(data, "mcmaster").values()]
    wrong = sum(found(photo**2.2)[0] is not None for photo in others)
    print(f"\nA chart was reported in {wrong} of {len(others)} photographs that have none.")


if __name__ == "__main__":
    main()
