"""`measure`'s MTF50 against the analytic value, for Gaussian edges of several widths and angles."""

import sys
from pathlib import Path

import numpy as np
from common import print_header, print_row

from rgbw_isp import Frame, Kind, Pipeline, measure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from bench_sensor import edge_scene, gaussian_mtf50

SIGMAS, DEGREES = (0.4, 0.6, 1.0, 1.5, 2.5, 4.0), (2, 5, 10, 20, 35, -7, 85, 100, 185)
BOX = 16, 16, 96, 96


def mtf50(light, method, cfa):
    """Without a method, the picture is the light itself, so only the measurement can err."""
    if method is None:
        picture = Frame(Kind.RAW, np.dstack([light] * 3).astype(np.float32), history=("levels",))
        return measure(picture, edge=BOX)["mtf50"]
    pipeline = Pipeline().configure(
        read={"cfa": cfa, "white_response": (0.3, 0.5, 0.2)},
        levels={"black": 0, "white": 1},
        demosaic={"method": method},
    )
    return measure(light, pipeline, edge=BOX)["mtf50"]


def main():
    rng = np.random.default_rng(0)
    print(f"The worst error of MTF50 in per cent, over the angles {DEGREES}")
    print_header("Picture", *(f"sigma {sigma}" for sigma in SIGMAS))
    for name, noise, method, cfa in (
        ("the edge itself", 0, None, None),
        ("with noise of 1% of the step", 0.0045, None, None),
        ("classic, rggb", 0, "classic", "rggb"),
        ("fast, rggb", 0, "fast", "rggb"),
        ("fast, kodak", 0, "fast", "kodak"),
    ):
        worst = []
        for sigma in SIGMAS:
            scenes = (edge_scene((128, 128), sigma, degrees) for degrees in DEGREES)
            found = [mtf50(rng.normal(scene, noise), method, cfa) for scene in scenes]
            worst.append(float(max(100 * (np.array(found) / gaussian_mtf50(sigma) - 1), key=abs)))
        print_row(name, *worst)


if __name__ == "__main__":
    main()
