"""The commands: arguments and printing only. Heavy imports wait until a command needs them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rgbw_isp.cli.options import PANELS, SENSOR, with_pipeline
from rgbw_isp.cli.printing import notes, progress_bar, say
from rgbw_isp.errors import InputError

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Force = Annotated[bool, typer.Option("--force", help="Replace existing output files.")]
Raws = Annotated[
    list[Path] | None,
    typer.Argument(metavar="RAW...", help="Raw files, or folders of them.", show_default=False),
]
Target = Annotated[
    str | None,
    typer.Option(
        "-o", "--output", metavar="OUT", help="A file, or a folder for many.", show_default=False
    ),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        import importlib.metadata

        from rgbw_isp import native

        cuda = native.cuda_version()
        print(f"rgbw-isp {importlib.metadata.version('rgbw-isp')}")
        print(f"CPU kernels: {native.instruction_set()}")
        if cuda:
            from rgbw_isp.devices import choose_device

            cuda += (
                ", in use"
                if choose_device("auto").type == "cuda"
                else ", not in use (PyTorch finds no GPU)"
            )
        print(f"CUDA kernels: {f'built with CUDA {cuda}' if cuda else 'not built'}")
        raise typer.Exit


@app.callback()
def _top_level(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            help="Show the version, instruction set and CUDA support.",
        ),
    ] = False,
) -> None:
    """Clean colour images from noisy raw mosaics of any colour filter array, RGBW above all."""


def _process_all(
    pipeline: "Pipeline",
    sources: list[Path] | None,
    output: str | None,
    suffix: str,
    dump: Path | None = None,
    **options: Any,
) -> None:
    from rgbw_isp.atomic import make_folder
    from rgbw_isp.pipeline.batch import list_raws, output_names

    if not sources or not output:
        raise InputError("give a raw file and an output: RAW -o OUT")
    raws, targets = list_raws(sources), [Path(output)]
    many = len(sources) > 1 or sources[0].is_dir()
    if many or targets[0].is_dir() or output.endswith("/"):
        if (
            targets[0].suffix.lower() in (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".dng")
            and not targets[0].is_dir()
        ):
            raise InputError(f"there are several inputs, so -o must be a folder, not {output}")
        targets = [Path(output, name) for name in output_names(raws, suffix)]
        make_folder(Path(output))

    failures = 0
    for raw, target in zip(raws, targets, strict=True):
        stages_folder = dump / target.stem if dump and many else dump
        try:
            with notes(f"{raw}: "), progress_bar() as progress:
                written = pipeline.process(
                    raw, target, dump=stages_folder, protect=raws, progress=progress, **options
                )
        except InputError as error:
            if not many:
                raise
            failures += 1
            say(f"error: {error}" if str(error).startswith(str(raw)) else f"error: {raw}: {error}")
        else:
            print(*written, sep="\n")
    if failures:
        raise InputError(f"{failures} of {len(raws)} files failed")


@app.command()
@with_pipeline(*PANELS)
def process(
    pipeline: "Pipeline",
    raws: Raws = None,
    output: Target = None,
    force: Force = False,
    dump: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also write every stage's image, as float TIFF."),
    ] = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print the pipeline as TOML, and stop.")
    ] = False,
) -> None:
    """Turn a raw into a picture: .tif, .png, .jpg, or a linear .dng."""
    if print_config:
        print(pipeline.to_toml(), end="")
    else:
        _process_all(pipeline, raws, output, ".tif", dump, force=force)


@app.command()
@with_pipeline("Sensor", "Reconstruction", "Colour")
def remosaic(
    pipeline: "Pipeline", raws: Raws = None, output: Target = None, force: Force = False
) -> None:
    """Turn a raw of any CFA into a denoised Bayer DNG, for other raw converters."""
    _process_all(pipeline, raws, output, ".dng", force=force, bayer=True)


@app.command()
@with_pipeline(*PANELS)
def info(
    pipeline: "Pipeline",
    raw: Annotated[Path, typer.Argument(metavar="RAW")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what is read, estimated or assumed about a raw, and from where."""
    from rgbw_isp.pipeline.report import inspect_raw

    with notes():
        facts = inspect_raw(pipeline, raw)
    if as_json:
        print(json.dumps({name: fact._asdict() for name, fact in facts.items()}, indent=2))
        return
    for name, (value, source) in facts.items():
        # A camera's name comes from the file, and must not steer the terminal.
        print(f"{name.replace('_', ' '):<18} {source:<9} {ascii(str(value))[1:-1]}")


@app.command()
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


@app.command()
def demo(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER")] = Path(
        "rgbw-isp-demo"
    ),
    method: Annotated[str, typer.Option(help="dip, fast or classic.")] = "dip",
    device: Annotated[str, typer.Option(help="auto, cpu or cuda:N.")] = "auto",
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


@app.command()
def train(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.safetensors")],
    steps: Annotated[
        int, typer.Option(min=1, help="The default makes the shipped weights.")
    ] = 22000,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda:N.")] = "auto",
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
