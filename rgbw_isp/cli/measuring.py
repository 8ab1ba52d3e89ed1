"""The commands that measure, and the demo."""

import json
import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.options import AsJson, Device, Force, Scheduler
from rgbw_isp.cli.printing import notes, progress_bar


def demo(
    output: Path = Option(Path("rgbw-isp-demo"), "-o", "--output", metavar="FOLDER"),
    method: Annotated[str, Option(help="dip, fast or classic.")] = "dip",
    device: Device = "auto",
    seed: Annotated[int, Option(help="Seeds the CFA, the noise and the fit.")] = 0,
    force: Force = False,
) -> None:
    """Run a generated scene through the whole job, and save truth, mosaic and result."""
    from rgbw_isp.evaluation.demo import run_demo
    from rgbw_isp.pipeline import Pipeline

    pipeline = Pipeline().configure(demosaic={"method": method, "device": device, "seed": seed})
    with progress_bar() as progress:
        picture, score = run_demo(output, pipeline, seed, force, progress)
    print(f"CPSNR {score:.2f} dB. Truth, noisy mosaic and result, side by side: {picture}")


def compare(
    reference: Annotated[Path, Argument(metavar="REFERENCE")],
    image: Annotated[Path, Argument(metavar="IMAGE")],
    as_json: AsJson = False,
) -> None:
    """Score an image against a reference: CPSNR, SSIM, FSIMc, dE2000 and S-CIELAB."""
    import rgbw_isp
    from rgbw_isp.metrics.scores import format_score, json_safe

    scores = rgbw_isp.compare(rgbw_isp.read_photo(reference), rgbw_isp.read_photo(image))
    lines = (f"{name:<8} {format_score(name, value)}" for name, value in scores.items())
    print(json.dumps(json_safe(scores)) if as_json else "\n".join(lines))


def _resolve_method(name: str) -> Any:
    if ":" not in name:
        return name
    sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the method {name}: {error}") from None


def evaluate(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Of photographs.")],
    output: Path = Option(Path("rgbw-isp-report"), "-o", "--output", metavar="FOLDER"),
    task: Literal["demosaic", "merge", "upsample"] = Option(
        "demosaic", help="What the methods do."
    ),
    frames: int | None = Option(None, min=1, help="Merge bursts of this many frames. Default: 8."),
    method: list[str] | None = Option(None, help="A name, or module:function. Repeat for more."),
    cfa: list[str] | None = Option(None, help="Repeat for more."),
    noise: list[str] | None = Option(None, help="Repeat for more."),
    crop: int | None = Option(None, min=16, help="Use a centre square of this side."),
    told: bool = Option(False, "--told", help="Give the methods the true noise."),
    seed: int = Option(0, help="Seeds the CFAs, the noise and the fits."),
    device: Device = "auto",
    force: bool = Option(False, "--force", help="Run everything again, and replace the files."),
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Simulate, reconstruct and score a folder of photographs. Run it again to resume."""
    import rgbw_isp
    from rgbw_isp.batch.executors import connected
    from rgbw_isp.evaluation.result import summarise
    from rgbw_isp.metrics.scores import format_score, json_safe

    methods = {name: _resolve_method(name) for name in method or ()}
    with notes(), connected(scheduler) as workers, progress_bar() as progress:
        results = rgbw_isp.evaluate(
            folder,
            methods,
            cfa or (),
            noise or (),
            task=task,
            frames=frames,
            output=output,
            crop=crop,
            told=told,
            seed=seed,
            device=device,
            force=force,
            executor=workers,
            progress=progress,
        )
    means = summarise(results)
    if as_json:
        print(json.dumps([json_safe(row) for row in means]))
        return
    rows = [list(means[0]), *([format_score(*cell) for cell in row.items()] for row in means)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(output / "report.html")
