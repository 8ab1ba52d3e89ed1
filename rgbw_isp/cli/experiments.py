"""The commands that simulate, measure and train."""

import json
import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rgbw_isp.cli.options import SENSOR, AsJson, Device, Force
from rgbw_isp.cli.printing import notes, progress_bar
from rgbw_isp.errors import InputError


def simulate(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RAW.tiff")],
    cfa: Annotated[str, typer.Option(metavar="PATTERN", help=SENSOR["cfa"].help)] = "random",
    noise: Annotated[
        str, typer.Option(metavar="NOISE", help="paper, none, sigmas, or READ/SHOT.")
    ] = "paper",
    white_response: Annotated[
        str | None,
        typer.Option(metavar="R,G,B", help="The W filter's response. Default: the paper's."),
    ] = None,
    linear: Annotated[
        bool,
        typer.Option(
            "--linear",
            help="Sample linear light, as a real sensor does, not sRGB values, as the paper does.",
        ),
    ] = False,
    clip: Annotated[bool, typer.Option("--clip", help="Clip the samples at white.")] = False,
    seed: Annotated[int, typer.Option(help="Seeds the CFA and the noise.")] = 0,
    force: Force = False,
) -> None:
    """Turn a photograph into a noisy mosaic that describes itself."""
    import rgbw_isp
    from rgbw_isp.atomic import check_output
    from rgbw_isp.color.spaces import decode_srgb
    from rgbw_isp.io.picture import TIFF_SUFFIXES
    from rgbw_isp.io.raw import resolve_pattern
    from rgbw_isp.pipeline import Read

    sensor, model = (
        Read.from_config({"cfa": cfa, "white_response": white_response}),
        rgbw_isp.Noise.parse(noise),
    )
    if sensor.white_response == "auto":
        raise InputError("a simulation needs the W response as three numbers")
    if output.suffix.lower() not in TIFF_SUFFIXES:
        raise InputError(f"the raw is a TIFF, so its name must end in .tiff or .tif, not {output}")
    check_output(output, force=force, inputs=[photo, *sensor.input_files()])
    rgb = rgbw_isp.read_photo(photo)
    raw = rgbw_isp.simulate(
        decode_srgb(rgb) if linear else rgb,
        resolve_pattern(sensor.cfa, seed),
        model,
        seed=seed,
        white_response=sensor.white_response,
        encoding="linear" if linear else "srgb",
        clip=clip,
    )
    rgbw_isp.write_raw(output, raw, force=force)
    print(output)


def demo(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER")] = Path(
        "rgbw-isp-demo"
    ),
    method: Annotated[str, typer.Option(help="dip, fast or classic.")] = "dip",
    device: Device = "auto",
    seed: Annotated[int, typer.Option(help="Seeds the CFA, the noise and the fit.")] = 0,
    force: Force = False,
) -> None:
    """Run a generated scene through the whole job, and save truth, mosaic and result."""
    from rgbw_isp.pipeline import Pipeline
    from rgbw_isp.pipeline.demo import run_demo

    pipeline = Pipeline().configure(demosaic={"method": method, "device": device, "seed": seed})
    with progress_bar() as progress:
        picture, score = run_demo(output, pipeline, seed, force, progress)
    print(f"CPSNR {score:.2f} dB. Truth, noisy mosaic and result, side by side: {picture}")


def train(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.safetensors")],
    steps: Annotated[
        int, typer.Option(min=1, help="The default makes the shipped weights.")
    ] = 22000,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Train the network on generated scenes. Run it again to resume."""
    from rgbw_isp.atomic import check_output
    from rgbw_isp.devices import choose_device
    from rgbw_isp.training.train import train as train_network

    check_output(output, force=force)
    with progress_bar() as progress:
        train_network(output, steps, seed=seed, device=choose_device(device), progress=progress)
    print(output)


def compare(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE")],
    image: Annotated[Path, typer.Argument(metavar="IMAGE")],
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
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Of photographs.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="FOLDER", help="For the CSV, JSON and HTML report."),
    ] = Path("rgbw-isp-report"),
    method: Annotated[
        list[str] | None,
        typer.Option(help="A name, or module:function. Repeat for more. Default: fast, classic."),
    ] = None,
    cfa: Annotated[list[str] | None, typer.Option(help="Repeat for more. Default: random.")] = None,
    noise: Annotated[
        list[str] | None, typer.Option(help="Repeat for more. Default: paper.")
    ] = None,
    crop: Annotated[
        int | None, typer.Option(min=16, help="Use a centre square of this side.")
    ] = None,
    told: Annotated[bool, typer.Option("--told", help="Give the methods the true noise.")] = False,
    seed: Annotated[int, typer.Option(help="Seeds the CFAs, the noise and the fits.")] = 0,
    device: Device = "auto",
    force: Annotated[
        bool, typer.Option("--force", help="Run everything again, and replace existing files.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Simulate, reconstruct and score a folder of photographs. Run it again to resume."""
    import rgbw_isp
    from rgbw_isp.evaluation.result import summarise
    from rgbw_isp.metrics.scores import format_score, json_safe

    methods = {name: _resolve_method(name) for name in method or ("fast", "classic")}
    with notes(), progress_bar() as progress:
        results = rgbw_isp.evaluate(
            folder,
            methods,
            cfa or ["random"],
            noise or ["paper"],
            output=output,
            crop=crop,
            told=told,
            seed=seed,
            device=device,
            force=force,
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
