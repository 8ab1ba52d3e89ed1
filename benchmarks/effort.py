"""dip's quality against its time, on the random RGBW array with the paper's noise."""

from pathlib import Path

import numpy as np
from common import data_parser, one_thread_each, print_header, print_row, pyplot
from quality import score

PHOTOS = "kodak/04", "kodak/18", "mcmaster/08", "mcmaster/14"
METHODS = "fast", *(f"dip@{effort}" for effort in (0, 0.25, 0.5, 1, 2, 4))


def main():
    parser = data_parser(__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("effort.png"))
    options = parser.parse_args()
    photos = [next(options.data.glob(f"{name}.*")) for name in PHOTOS]
    print_header("Method", "Core-seconds", "CPSNR")
    with one_thread_each() as pool:
        runs = {
            method: [
                pool.submit(score, p, "random", "paper", method, False, ["cpsnr"]) for p in photos
            ]
            for method in METHODS[::-1]
        }
        points = {
            method: [
                np.mean([run.result()[key] for run in runs[method]]) for key in ("seconds", "cpsnr")
            ]
            for method in METHODS
        }
    figure, axes = pyplot().subplots(figsize=(6, 3.6), layout="constrained")
    axes.plot(
        *zip(*(points[method] for method in METHODS[1:]), strict=True), "o-", label="dip, by effort"
    )
    axes.plot(*points["fast"], "s", label="fast")
    for method, point in points.items():
        print_row(method, *point)
        axes.annotate(method.partition("@")[2], point, (4, -12), textcoords="offset points")
    axes.set(xscale="log", xlabel="core-seconds a frame", ylabel="CPSNR, dB")
    axes.margins(0.08)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(options.output, dpi=100)


if __name__ == "__main__":
    main()
