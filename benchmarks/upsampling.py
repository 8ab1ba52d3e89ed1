"""The upsampling study remade: its table, its two failures under each loss, and speed."""

import functools
import tempfile
from pathlib import Path

import numpy as np
from common import data_parser, photographs, print_header, print_machine, print_row, run_command

from rgbw_isp import Sensor, evaluate, matched_pair, read_photo, upsample, write_raw
from rgbw_isp.color.chart import delta_e, reference_colors
from rgbw_isp.color.spaces import decode_srgb
from rgbw_isp.evaluation.result import summarise
from rgbw_isp.evaluation.tasks import rendered
from rgbw_isp.training.upsampling import train_upsampler
from rgbw_isp.training.upsampling_losses import LOSSES

SENSORS = Sensor(), Sensor().finer()
BLUE_PATCH = slice(108, 132), slice(12, 36)


def table(data, folder):
    print_header("Scenes", "Method", "MSE", "MSE, noisy", "dE", "dE, noisy")
    for name in ("kodak", "mcmaster"):
        for row in summarise(evaluate(data / name, task="upsample")):
            errors = (f"{row[key]:.3f}" for key in ("mse", "mse_noisy"))
            print_row(name, row["method"], *errors, row["scielab"], row["scielab_noisy"])


def failure_table(data, predictors):
    chart = reference_colors().clip(min=0).reshape(4, 6, 3).repeat(48, 0).repeat(48, 1)
    scenes = [
        decode_srgb(photo)
        for name in ("kodak", "mcmaster")
        for photo in photographs(data, name).values()
    ]
    chart_pair, *pairs = (matched_pair(scene, *SENSORS) for scene in [chart, *scenes])

    print_header(
        "Network", "MSE", "Bias R, %", "Bias G, %", "Bias B, %", "Worst bias, %", "Blue patch dE"
    )
    for label, predict in predictors:
        errors = [(predict(raw).data - clean.data, clean.raw.indices) for raw, _, clean in pairs]
        bias = 100 * np.array(
            [[error[sites == k].mean() for k in range(3)] for error, sites in errors]
        )
        raw, _, clean = chart_pair
        ours, theirs = (
            decode_srgb(rendered(frame.data, clean, Sensor()))[BLUE_PATCH]
            for frame in (predict(raw), clean)
        )
        mse = f"{1e3 * np.mean([np.mean(error**2) for error, _ in errors]):.3f}"
        print_row(
            label,
            mse,
            *bias.mean(0).tolist(),
            float(np.abs(bias).max()),
            delta_e(ours, theirs).mean(),
        )


def failures(data, folder):
    failure_table(
        data, [(name, functools.partial(upsample, method=name)) for name in ("best", "cnn")]
    )


def losses(data, folder):
    """The study's network exactly as published, after 1000 steps with each loss."""
    for loss in LOSSES:
        train_upsampler(folder / loss, "cnn", 1000, loss=loss, marked=False)
    failure_table(
        data,
        [
            (loss, functools.partial(upsample, method="cnn", weights=folder / loss))
            for loss in LOSSES
        ],
    )


def speed(data, folder):
    scene = decode_srgb(read_photo(data / "kodak" / "08.png"))
    light = np.tile(Sensor().light(scene), (6, 6, 1))[:1500, :2000]
    write_raw(folder / "3.tiff", Sensor().record(light))
    print_header("Command", "Seconds", "Peak GB")
    print_row(
        "upsample, 3 MP to 12 MP",
        *run_command(["upsample", folder / "3.tiff", "-o", folder / "12.tiff"]),
    )
    print_row(
        "process --method fast, 12 MP",
        *run_command(["process", folder / "12.tiff", "-o", folder / "out.tif", "--method", "fast"]),
    )


def main():
    parser = data_parser(__doc__)
    parts = {part.__name__: part for part in (table, failures, losses, speed)}
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            parts[name](options.data, Path(folder))


if __name__ == "__main__":
    main()
