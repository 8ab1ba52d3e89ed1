"""The time and memory of calibrating from 100 frames of 12 MP, beside the time to read them.

It writes 2.4 GB of 16-bit TIFFs into the folder that it is given, and keeps them for the next run.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import tifffile
from common import print_header, print_row, run_command

from rgbw_isp import calibrate, read_raw, write_profile
from rgbw_isp.model.layouts import parse_layout

SHAPE, BLACK, WHITE = (3000, 4000), 256, 4095
DARKS, LEVELS = 40, [*np.linspace(0.03, 0.9, 26), 1.2, 1.6, 2.5, 5]


def make_frames(folder):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(SHAPE[0] * SHAPE[1] + 10**6, np.float32)

    def normal():
        # Windows on one long series are as good as new draws here, and far quicker.
        return noise[rng.integers(10**6) :][: SHAPE[0] * SHAPE[1]].reshape(SHAPE)

    y, x = np.ogrid[-0.6 : 0.6 : SHAPE[0] * 1j, -0.8 : 0.8 : SHAPE[1] * 1j]
    response = np.array([0.3, 0.5, 0.35, 1])[parse_layout("kodak").indices(*SHAPE)]
    response = (response * (1 + 0.01 * normal()) / (1 + 0.3 * (x**2 + y**2)) ** 2).astype("f4")
    offsets = BLACK + 2 * normal() + 2 * normal()[0] + 900 * (normal() > 3.3).astype("f4")
    response[normal() > 3.7] = 0
    for number, level in enumerate([0] * DARKS + np.repeat(LEVELS, 2).tolist()):
        signal = response * (level * (WHITE - BLACK))
        counts = offsets + signal + np.sqrt(16 + 1.25 * signal) * normal()
        path = folder / ("flats" if level else "darks") / f"{number:03}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, np.rint(counts).clip(0, WHITE).astype(np.uint16))


def timed(call):
    """The least wall-clock and CPU seconds of three runs."""
    times = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return np.min(times, 0).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    darks, flats, output = folder / "darks", folder / "flats", folder / "sensor.profile"
    if len(list(folder.glob("*/*.tif"))) < DARKS + 2 * len(LEVELS):
        make_frames(folder)
    files = sorted(folder.glob("*/*.tif"))

    def each(read):
        for file in files:
            read(file)

    def whole_job():
        write_profile(output, calibrate(dark=darks, flat=flats, cfa="kodak"), force=True)

    levels = {"cfa": "kodak", "black": BLACK, "white": WHITE, "white_response": (1, 1, 1)}
    print_header("100 frames of 12 MP, from the page cache", "Seconds", "CPU seconds")
    print_row("tifffile.imread", *timed(lambda: each(tifffile.imread)))
    print_row("read_raw", *timed(lambda: each(lambda file: read_raw(file, **levels))))
    print_row("calibrate and write_profile", *timed(whole_job))
    shots = ["--dark", darks, "--flat", flats, "--cfa", "kodak"]
    seconds, gigabytes = run_command(["calibrate", *shots, "-o", output, "--force"])
    print(f"\nThe command, start-up included: {seconds:.2f} s and {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
