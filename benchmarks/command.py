"""The demosaicers' speed: the whole command beside the paper's recipe in plain PyTorch, a step of
dip-paper beside that recipe's, and fast beside demosaicnet."""

import functools
import os
import subprocess
import sys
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


def time_commands(photo, beside):
    """The best of three runs, in turns with the release `beside`. Returns dip's least seconds."""
    more = ("Beside: seconds", "Beside: peak GB", "Times as fast") if beside else ()
    print_header("Frame", "Method", "Seconds", "Peak GB", *more)
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        raw, output = Path(folder, "raw.tiff"), Path(folder, "out.tif")
        for height, width in SIZES[: 2 if beside else None]:
            write_raw(raw, simulate(np.tile(photo, (12, 11, 1))[:height, :width]), force=True)
            for method in ("classic", "fast", "dip"):
                line = "process", raw, "-o", output, "--method", method, "--noise", "estimate"
                checkouts = [None, beside] if beside else [None]
                runs = [[run_command([*line, "--force"], c) for c in checkouts] for _ in range(3)]
                ours, *theirs = map(min, zip(*runs, strict=True))
                times[height, method] = ours[0]
                rest = (*theirs[0], theirs[0][0] / ours[0]) if beside else ()
                print_row(f"{width}x{height}", method, *ours, *rest)
    return times[512, "dip"]


def time_contention(photo):
    """Calls from Python, alone and while as many other processes as there are cores spin."""
    print_header("768x512, from Python", "Alone, s", "Cores busy, s", "Ratio")
    frame = simulate(photo)
    for method in ("classic", "fast", "dip"):
        call = functools.partial(demosaic, frame.data, frame.cfa, method)
        (alone,) = race([call], rounds=2)
        cores = os.sched_getaffinity(0)
        spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in cores]
        try:
            (shared,) = race([call], rounds=2)
        finally:
            for spinner in spinners:
                spinner.kill()
        print_row(method, f"{alone:.3f}", f"{shared:.3f}", shared / alone)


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
    parts = "command", "contention", "paper", "fast"
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--beside", type=Path, help="a checkout of another release, built in place")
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
    if "contention" in options.only:
        time_contention(photo)
    dip = time_commands(photo, options.beside) if "command" in options.only else None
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
