"""The demosaicers' speed: the whole command beside the paper's recipe in plain PyTorch, a step of
dip-paper beside that recipe's, and fast beside demosaicnet."""

import functools
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import plain_paper
from common import (
    data_parser,
    in_new_process,
    print_header,
    print_machine,
    print_row,
    race,
    run_command,
)

from rgbw_isp import PaperRecipe, demosaic, read_photo, simulate, write_raw

SIZES = (512, 768), (3000, 4000), (6000, 8000)


def time_commands(photo):
    """Returns the seconds of dip on the smallest frame."""
    print_header("Frame", "Method", "Seconds", "Peak GB")
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        raw, output = Path(folder, "raw.tiff"), Path(folder, "out.tif")
        for height, width in SIZES:
            write_raw(raw, simulate(np.tile(photo, (12, 11, 1))[:height, :width]), force=True)
            for method in ("classic", "fast", "dip"):
                options = "--method", method, "--noise", "estimate", "--force"
                seconds, memory = run_command(["process", raw, "-o", output, *options])
                print_row(
                    f"{width}x{height}", method, times.setdefault((height, method), seconds), memory
                )
    return times[512, "dip"]


def plain_step(photo):
    return plain_paper.seconds_per_step(simulate(photo))


def our_step(photo):
    """Timed as the plain step is: the faster of two, after one to warm up."""
    frame, ends = simulate(photo), []
    recipe = PaperRecipe(steps=3, callback=lambda *_: ends.append(time.perf_counter()))
    demosaic(frame.data, frame.cfa, "dip-paper", paper=recipe, device="cpu")
    return float(np.diff(ends).min())


def main():
    parser = data_parser(__doc__)
    parts = "command", "paper", "fast"
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    photo = read_photo(options.data / "kodak" / "08.png")
    print_machine()
    if "fast" in options.only:
        print_header("RGGB frame", "fast, s", "demosaicnet, s", "Ratio")
        for scene in (photo[:250, :250], photo, np.tile(photo, (3, 3, 1))[:1080, :1920]):
            frame = simulate(scene, "rggb")
            calls = [
                functools.partial(f, frame.data, frame.cfa)
                for f in (functools.partial(demosaic, method="fast"), peers.demosaicnet)
            ]
            ours, theirs = race(calls, 1.0, rounds=2)
            print_row("{1}x{0}".format(*scene.shape), f"{ours:.3f}", f"{theirs:.3f}", theirs / ours)
    dip = time_commands(photo) if "command" in options.only else None
    if "paper" in options.only:
        print_header("A step at 768x512", "Seconds", "Peak GB")
        print_row("plain float32 PyTorch", *(plain := in_new_process(plain_step, photo)))
        print_row("dip-paper", *(ours := in_new_process(our_step, photo)))
        print_row("ratio", *np.divide(plain, ours))
        if dip:
            print(
                f"\ndip is {plain[0] * plain_paper.STEPS / dip:.0f} times faster than that recipe."
            )


if __name__ == "__main__":
    main()
