"""The whole `process` command, beside the paper's recipe in plain PyTorch."""

import tempfile
from pathlib import Path

import numpy as np
import plain_paper
import torch
from common import data_parser, print_header, print_machine, print_row, run_command

from rgbw_isp import read_photo, simulate, write_raw


def main():
    photo = read_photo(data_parser(__doc__).parse_args().data / "kodak" / "08.png")
    frames = {
        "768x512": simulate(photo),
        "4000x3000": simulate(np.tile(photo, (6, 6, 1))[:3000, :4000]),
    }
    print_machine()
    print_header("Frame", "Method", "Seconds", "Peak GB")
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        raw, output = Path(folder, "raw.tiff"), Path(folder, "out.tif")
        for size, frame in frames.items():
            write_raw(raw, frame, force=True)
            for method in ("classic", "fast", "dip"):
                options = "--method", method, "--noise", "estimate", "--force"
                times[size, method], memory = run_command(["process", raw, "-o", output, *options])
                print_row(size, method, times[size, method], memory)

    small = frames["768x512"]
    step = plain_paper.seconds_per_step(torch.from_numpy(small.data), small.cfa)
    total = step * plain_paper.STEPS
    print(f"\nThe paper's recipe at 768x512: {step:.1f} s a step, {total / 3600:.1f} hours in all.")
    print(f"dip is {total / times['768x512', 'dip']:.0f} times faster.")


if __name__ == "__main__":
    main()
