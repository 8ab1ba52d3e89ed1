"""What a real sensor's flaws cost with the default corrections, and what the corrections cost."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

import fault_files
import numpy as np
import tifffile
from common import data_parser, print_header, print_row, run_command
from flawed_sensor import BLACK, WHITE, capture, light_of, score, star_field

from rgbw_isp import Pipeline, read_photo
from rgbw_isp.simulation.flaws import USUAL_FLAWS, Flaws

CORRECTIONS = "repair_defects", "correct_readout", "correct_filters"
FLAWS = *USUAL_FLAWS, "cut_at_black=true", "all"
# Settings were chosen on odd-numbered photographs only.
PHOTOGRAPHS = "03", "08", "12", "20", "23"


def pipelines(method):
    """From the samples to sensor RGB, with the default corrections and without any."""
    default = Pipeline().configure(demosaic={"method": method}, encode={"space": "none"})
    default = default.remove("encode")
    return default, default.remove(*CORRECTIONS)


def mean_scores(lights, cfa, electrons, flaws, method):
    """With the corrections and without."""
    frames = [capture(light, cfa, electrons, flaws, seed) for seed, light in enumerate(lights)]
    return [
        statistics.mean(
            score(light, pipeline.run(frame).data)
            for light, frame in zip(lights, frames, strict=True)
        )
        for pipeline in pipelines(method)
    ]


def print_losses(options):
    """The dB that each flaw loses against a flawless sensor's uncorrected picture."""
    lights = [light_of(read_photo(options.data / "kodak" / f"{n}.png")) for n in options.photos]
    sensors = [(cfa, electrons) for cfa in options.cfa for electrons in (3000, 200)]
    print_header("Loss, corrected (uncorrected)", *(f"{cfa}, {e} e⁻" for cfa, e in sensors))
    flawless = [mean_scores(lights, *sensor, Flaws(), options.method) for sensor in sensors]
    print_row("flawless, dB", *(plain for _, plain in flawless))
    print_row("none", *(plain - corrected for corrected, plain in flawless))
    for name in options.flaws:
        cells = []
        for sensor, (_, best) in zip(sensors, flawless, strict=True):
            corrected, plain = mean_scores(lights, *sensor, Flaws.parse(name), options.method)
            cells.append(f"{best - corrected:.2f} ({best - plain:.2f})")
        print_row(name, *cells)


def star_light(pipeline, frame, places):
    """What each star adds to the sky in the 5x5 pixels around it."""
    picture = pipeline.run(frame).data.sum(-1)
    windows = np.lib.stride_tricks.sliding_window_view(picture - np.median(picture), (5, 5))
    return windows[tuple(places.T - 2)].sum((1, 2))


def print_stars(options):
    """Against the uncorrected picture of a flawless sensor, with the same noise."""
    (light, places), (default, plain) = star_field(512), pipelines(options.method)
    print_header("Stars that keep 70% of their light", "Flawless sensor", "With defects")
    for cfa, electrons in itertools.product(options.cfa, (3000, 200)):
        flawless = capture(light, cfa, electrons)
        defective = capture(light, cfa, electrons, Flaws.parse("defects"))
        broken = Flaws.parse("defects").defects(light.shape[:2])
        defective = flawless.with_pixels(np.where(broken, defective.pixels, flawless.pixels))
        whole = star_light(plain, flawless, places)
        kept = (star_light(default, frame, places) for frame in (flawless, defective))
        shares = (np.mean(whole - part <= 0.3 * abs(whole)) for part in kept)
        print_row(f"{cfa}, {electrons} e⁻", *(f"{share:.1%}" for share in shares))


def cpu_seconds(pipelines, frame):
    """Each pipeline's least time. They take turns, so that drift touches them alike."""
    times = [[] for _ in pipelines]
    for _ in range(3):
        for pipeline, found in zip(pipelines, times, strict=True):
            start = time.process_time()
            pipeline.run(frame).data  # noqa: B018
            found.append(time.process_time() - start)
    return map(min, times)


def command_seconds(frame, cfa, method):
    """The whole command's least time, without the corrections and with them."""
    with tempfile.TemporaryDirectory() as folder:
        tifffile.imwrite(raw := Path(folder, "raw.tiff"), frame.pixels)
        sensor = "--cfa", cfa, "--black", BLACK, "--white", WHITE
        command = "process", raw, *sensor, "--method", method, "-o", Path(folder, "out.tif")
        times = [
            [
                run_command([*command, "--force", *more])[0]
                for more in (["--uncorrected", "all"], [])
            ]
            for _ in range(3)
        ]
    return np.min(times, 0).tolist()


def print_times(options):
    """CPU seconds from 12-bit samples in memory to a 16-bit picture, and the command's seconds."""
    light = light_of(read_photo(options.data / "kodak" / "23.png"))
    light = np.pad(light, ((0, 3000 - 512), (0, 4000 - 768), (0, 0)), "symmetric")
    print_header("12 MP", "Flaws", "Method", "In memory", "Added", "Command", "Added")
    for cfa in options.cfa:
        for name, flaws in ("none", Flaws()), ("all", Flaws.parse("all")):
            frame = capture(light, cfa, 3000, flaws)
            for method in "classic", "fast":
                default = Pipeline().configure(demosaic={"method": method})
                in_memory = cpu_seconds([default.remove(*CORRECTIONS), default], frame)
                cells = []
                for plain, corrected in in_memory, command_seconds(frame, cfa, method):
                    cells += plain, f"{corrected / plain - 1:.0%}"
                print_row(cfa, name, method, *cells)


def print_faults(options):
    methods = ["fast", "dip", "classic"]
    print_header("File", "Right", *methods)
    for row in fault_files.rows(options.faults, methods):
        print_row(*row)


TABLES = {"losses": print_losses, "stars": print_stars, "times": print_times}

if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=TABLES)
    parser.add_argument("--method", default="fast")
    parser.add_argument("--cfa", nargs="+", default=["kodak", "random", "rggb"])
    parser.add_argument("--flaws", nargs="*", default=FLAWS)
    parser.add_argument("--photos", nargs="+", default=PHOTOGRAPHS)
    parser.add_argument("--faults", type=Path, help="a folder of the files in fault_files.py")
    options = parser.parse_args()
    for table in options.tables:
        TABLES[table](options)
    if options.faults:
        print_faults(options)
