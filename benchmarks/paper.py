"""The paper's experiments with dip-paper: its scores beside dip's, and its figures.

Each run takes minutes (a crop) to hours (a whole image) on a CPU. Finished runs are kept in the
output folder and an unfinished one resumes from its checkpoint, so run it again after a stop.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import data_parser, one_thread_each, print_header, print_row, pyplot
from PIL import Image

from rgbw_isp import PaperRecipe, cpsnr, demosaic, read_photo, simulate
from rgbw_isp.demosaicing.paper_recipe import PAPER_SCHEDULE
from rgbw_isp.geometry import centre_square
from rgbw_isp.metrics import fsimc, ssim

CROPS = "kodak/23", "mcmaster/12", "kodak/03", "kodak/20", "mcmaster/05", "mcmaster/16"
SNAPSHOTS = 100, 500, 600, 1000, 1100, 1500, 1600, 2100


class Run(NamedTuple):
    photo: str
    side: int | None = 128
    ratio: str = "1:1:1:3"
    equal_weights: bool = False

    @property
    def name(self):
        words = (
            self.photo,
            self.side or "whole",
            self.ratio,
            "equal" if self.equal_weights else "phases",
        )
        return "-".join(map(str, words)).replace("/", "").replace(":", "")


VARIANTS = [
    run
    for photo in CROPS[:1]
    for run in (Run(photo), Run(photo, ratio="1:2:1:4"), Run(photo, equal_weights=True))
]
PARTS = {
    "crops": [Run(photo) for photo in CROPS],
    "variants": VARIANTS,
    "whole": [Run("kodak/17", None)],
}


def truth_of(run, data):
    return centre_square(read_photo(next(data.glob(f"{run.photo}.*"))), run.side)


def save(path, rgb):
    Image.fromarray((rgb.clip(0, 1) * 255).round().astype("u1")).save(path)


def chroma(rgb):
    return np.linalg.norm(rgb - rgb.mean(-1, keepdims=True), axis=-1).mean()


def perform(run, data, output):
    """Fills the run's folder, unless it is finished, and returns its scores."""
    folder, truth = output / run.name, truth_of(run, data)
    raw = simulate(truth, f"random:{run.ratio}")
    if not (folder / "scores.json").exists():
        folder.mkdir(parents=True, exist_ok=True)

        def record(step, rgb):
            with (folder / "curve.txt").open("a") as file:
                print(step, cpsnr(truth, rgb), file=file)
            if step in SNAPSHOTS:
                save(folder / f"{step}.png", rgb)

        schedule = ((1, 1, 1, 1, 1),) if run.equal_weights else PAPER_SCHEDULE
        recipe = PaperRecipe(schedule=schedule, callback=record)
        rgb = demosaic(raw.data, raw.cfa, "dip-paper", paper=recipe)
        save(folder / "result.png", rgb)
        np.save(folder / "result.npy", rgb)
        scores = {"cpsnr": cpsnr(truth, rgb), "ssim": ssim(truth, rgb), "fsimc": fsimc(truth, rgb)}
        scores["chroma"] = float(chroma(rgb) / chroma(truth))
        (folder / "scores.json").write_text(json.dumps(scores))
    beside = {"dip": cpsnr(truth, demosaic(raw.data, raw.cfa))}
    return json.loads((folder / "scores.json").read_text()) | beside


def curve_of(folder):
    """A resumed run repeats a few steps."""
    return np.array(sorted(dict(np.loadtxt(folder / "curve.txt")).items())).T


def show(axes, pictures):
    for place, (title, picture) in zip(axes, pictures, strict=True):
        place.imshow(picture, interpolation="nearest")
        place.set_title(title, fontsize=9)
        place.axis("off")


def plot_progress(runs, output):
    figure = pyplot().figure(figsize=(9, 5), layout="constrained")
    above, below = figure.subfigures(2, 1, height_ratios=(2.2, 1))
    axes = above.subplots()
    for run in runs:
        axes.plot(
            *curve_of(output / run.name), linewidth=0.8, label=f"{run.photo}, {run.side or 'whole'}"
        )
    axes.set(xlabel="step", ylabel="CPSNR, dB", xticks=[0, 500, 1000, 1500, 2100])
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, ncols=2)
    snapshots = ((f"step {n}", Image.open(output / runs[0].name / f"{n}.png")) for n in SNAPSHOTS)
    show(below.subplots(1, len(SNAPSHOTS)), snapshots)
    figure.savefig(output / "paper-progress.png", dpi=100)


def plot_variants(data, output, scores):
    figure, axes = pyplot().subplots(1, 4, figsize=(9, 2.6), layout="constrained")
    pictures = [("truth", truth_of(VARIANTS[0], data))]
    for run in VARIANTS:
        weights = "equal weights" if run.equal_weights else "four phases"
        title = f"{run.ratio}, {weights}\n{scores[run]['cpsnr']:.2f} dB"
        pictures.append((title, Image.open(output / run.name / "result.png")))
    show(axes, pictures)
    figure.savefig(output / "paper-variants.png", dpi=100)


def main():
    parser = data_parser(__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    options = parser.parse_args()
    runs = list(dict.fromkeys(run for part in options.only for run in PARTS[part]))
    where = options.data, options.output
    # A whole image gets every core; crops are too small for that, and get one each.
    scores = {run: perform(run, *where) for run in runs if not run.side}
    with one_thread_each() as pool:
        crops = {run: pool.submit(perform, run, *where) for run in runs if run.side}
        scores |= {run: future.result() for run, future in crops.items()}

    print_header(
        "Image", "Side", "Ratio", "Weights", "CPSNR", "SSIM", "FSIMc", "Chroma kept", "dip"
    )
    for run, found in scores.items():
        print_row(
            run.photo,
            run.side or "whole",
            run.ratio,
            "equal" if run.equal_weights else "four phases",
            found["cpsnr"],
            *(f"{found[name]:.4f}" for name in ("ssim", "fsimc")),
            f"{found['chroma']:.0%}",
            found["dip"],
        )
    plot_progress([run for run in scores if run not in VARIANTS[1:]], options.output)
    if "variants" in options.only:
        plot_variants(*where, scores)


if __name__ == "__main__":
    main()
