"""The paper's experiments with dip-paper: its scores beside dip's, and its figures.

Each run takes minutes (a crop) to hours (a whole image) on a CPU. Finished runs are kept in the
output folder and an unfinished one resumes from its checkpoint, so run it again after a stop.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plain_paper
from common import data_parser, one_thread_each, print_header, print_row, pyplot
from PIL import Image

from rgbw_isp import PaperRecipe, cpsnr, demosaic, read_photo, simulate
from rgbw_isp.metrics import fsimc, ssim
from rgbw_isp.model.geometry import centre_square
from rgbw_isp.reconstruct.paper.recipe import PAPER_SCHEDULE

CROPS = "kodak/23", "mcmaster/12", "kodak/03", "kodak/20", "mcmaster/05", "mcmaster/16"
SNAPSHOTS = 100, 500, 600, 1000, 1100, 1500, 1600, 2100
AVERAGED_STEPS = 100


class Run(NamedTuple):
    photo: str
    side: int | None = 128
    ratio: str = "1:1:1:3"
    equal_weights: bool = False
    corner: tuple[int, int] | None = None  # of the crop, which is otherwise central
    plain: bool = False
    jitter: float = PaperRecipe.jitter
    seed: int = 0  # of the CFA, the sensor's noise and the network

    @property
    def weights(self):
        return "equal weights" if self.equal_weights else "four phases"

    @property
    def name(self):
        words = (
            self.photo,
            self.side or "whole",
            self.ratio,
            "equal" if self.equal_weights else "phases",
            *(self.corner or ()),
            *["plain"] * self.plain,
            *[self.jitter] * (self.jitter != PaperRecipe.jitter),
            *[f"seed{self.seed}"] * bool(self.seed),
        )
        return "-".join(map(str, words)).replace("/", "").replace(":", "")


VARIANTS = [Run(CROPS[0]), Run(CROPS[0], ratio="1:2:1:4"), Run(CROPS[0], equal_weights=True)]
WHOLE = Run("kodak/17", None)
FENCE = Run("kodak/19", corner=(400, 300))
PARTS = {
    "plain": [FENCE._replace(plain=True), FENCE],
    "variants": VARIANTS,
    "crops": [Run(photo) for photo in CROPS],
    "jitter": [Run(CROPS[0], jitter=jitter) for jitter in (0.33, 1.0)],
    "seeds": [FENCE._replace(seed=seed) for seed in (1, 2, 3)],
    "whole": [WHOLE, Run(WHOLE.photo)],
}


def truth_of(run, data):
    photo = read_photo(next(data.glob(f"{run.photo}.*")))
    if run.corner:
        return photo[*(slice(start, start + run.side) for start in run.corner)]
    return centre_square(photo, run.side)


def save(path, rgb):
    Image.fromarray((rgb.clip(0, 1) * 255).round().astype("u1")).save(path)


def chroma(rgb):
    return np.linalg.norm(rgb - rgb.mean(-1, keepdims=True), axis=-1).mean()


def sample(run, rgb, noise):
    return simulate(rgb, f"random:{run.ratio}", noise, seed=run.seed)


def noise_kept(run, truth, raw, rgb):
    """The share of the mosaic's noise that the result holds at the same sites."""
    clean, rebuilt = (sample(run, image, "none").data for image in (truth, rgb))
    return np.mean((rebuilt - clean) * (raw.data - clean)) / np.mean((raw.data - clean) ** 2)


def perform(run, data, output):
    """Fills the run's folder, unless it is finished, and returns its scores."""
    folder, truth = output / run.name, truth_of(run, data)
    raw = sample(run, truth, "paper")
    if not (folder / "scores.json").exists():
        folder.mkdir(parents=True, exist_ok=True)

        last_steps = []

        def record(step, rgb):
            if step > SNAPSHOTS[-1] - AVERAGED_STEPS:
                last_steps.append(rgb.copy())
            with (folder / "curve.txt").open("a") as file:
                print(step, cpsnr(truth, rgb), file=file)
            if step in SNAPSHOTS:
                save(folder / f"{step}.png", rgb)

        if run.plain:
            rgb = plain_paper.demosaic(raw, record)
        else:
            schedule = ((1, 1, 1, 1, 1),) if run.equal_weights else PAPER_SCHEDULE
            recipe = PaperRecipe(schedule=schedule, callback=record, jitter=run.jitter)
            rgb = demosaic(raw.data, raw.cfa, "dip-paper", paper=recipe, seed=run.seed)
        save(folder / "result.png", rgb)
        np.save(folder / "result.npy", rgb)
        scores = {"cpsnr": cpsnr(truth, rgb), "ssim": ssim(truth, rgb), "fsimc": fsimc(truth, rgb)}
        scores["chroma"] = float(chroma(rgb) / chroma(truth))
        scores["averaged"] = cpsnr(truth, np.mean(last_steps, 0))
        (folder / "scores.json").write_text(json.dumps(scores))
    beside = {"dip": cpsnr(truth, demosaic(raw.data, raw.cfa))}
    beside["noise"] = noise_kept(run, truth, raw, np.load(folder / "result.npy"))
    return json.loads((folder / "scores.json").read_text()) | beside


def curve_of(folder):
    """A resumed run repeats a few steps."""
    return np.array(sorted(dict(np.loadtxt(folder / "curve.txt")).items())).T


def show(axes, pictures):
    for place, (title, picture) in zip(axes, pictures, strict=True):
        place.imshow(picture, interpolation="nearest")
        place.set_title(title, fontsize=9)
        place.axis("off")


def plot_curves(axes, folders):
    for label, folder in folders.items():
        axes.plot(*curve_of(folder), linewidth=0.8, label=label)
    axes.set(xlabel="step", ylabel="CPSNR, dB", xticks=[0, 500, 1000, 1500, 2100])
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)


def plot_progress(output):
    figure, folder = pyplot().figure(figsize=(9, 4.6), layout="constrained"), output / WHOLE.name
    above, below = figure.subfigures(2, 1, height_ratios=(1.5, 1))
    plot_curves(above.subplots(), {WHOLE.photo: folder})
    snapshots = ((f"step {n}", Image.open(folder / f"{n}.png")) for n in SNAPSHOTS)
    show(below.subplots(1, len(SNAPSHOTS)), snapshots)
    figure.savefig(output / "paper-progress.png", dpi=100)


def plot_variants(data, output):
    figure = pyplot().figure(figsize=(9, 5.2), layout="constrained")
    above, below = figure.subfigures(2, 1)
    folders = {f"{run.ratio}, {run.weights}": output / run.name for run in VARIANTS}
    plot_curves(above.subplots(), folders)
    results = [(label, Image.open(folder / "result.png")) for label, folder in folders.items()]
    show(below.subplots(1, 4), [("truth", truth_of(VARIANTS[0], data)), *results])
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
        "Image",
        "Side",
        "Ratio",
        "Weights",
        "Jitter",
        "Seed",
        "CPSNR",
        "SSIM",
        "FSIMc",
        "Chroma kept",
        "Noise kept",
        "Best step",
        "Last 100 averaged",
        "dip",
    )
    for run, found in scores.items():
        steps, values = curve_of(options.output / run.name)
        print_row(
            run.photo + ", plain PyTorch" * run.plain,
            run.side or "whole",
            run.ratio,
            run.weights,
            run.jitter,
            run.seed,
            found["cpsnr"],
            *(f"{found[name]:.4f}" for name in ("ssim", "fsimc")),
            *(f"{found[name]:.0%}" for name in ("chroma", "noise")),
            f"{values.max():.2f} at {steps[values.argmax()]:.0f}",
            found["averaged"],
            found["dip"],
        )
    if "whole" in options.only:
        pair = truth_of(WHOLE, options.data), np.load(options.output / WHOLE.name / "result.npy")
        centre = cpsnr(*(centre_square(image, Run(WHOLE.photo).side) for image in pair))
        print(f"\nThe whole fit scores {centre:.2f} dB on the pixels of its central crop.")
        plot_progress(options.output)
    if "variants" in options.only:
        plot_variants(*where)


if __name__ == "__main__":
    main()
