"""The commands that read raws. Heavy imports wait until a command needs them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rgbw_isp.cli.options import PANELS, AsJson, Force, with_pipeline
from rgbw_isp.cli.printing import notes, progress_bar, say
from rgbw_isp.errors import InputError

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline

Raws = Annotated[
    list[Path] | None,
    typer.Argument(metavar="RAW", help="Raw files, or folders of them.", show_default=False),
]
Target = Annotated[
    str | None,
    typer.Option(
        "-o", "--output", metavar="OUT", help="A file, or a folder for many.", show_default=False
    ),
]


def _process_all(
    pipeline: "Pipeline",
    sources: list[Path] | None,
    output: str | None,
    suffix: str,
    dump: Path | None = None,
    **options: Any,
) -> None:
    from rgbw_isp.atomic import make_folder
    from rgbw_isp.io.folders import list_files, output_names
    from rgbw_isp.io.picture import OUTPUT_SUFFIXES
    from rgbw_isp.io.raw import RAW_SUFFIXES

    if not sources or not output:
        raise InputError("give a raw file and an output: RAW -o OUT")
    raws, targets = list_files(sources, RAW_SUFFIXES), [Path(output)]
    many = len(sources) > 1 or sources[0].is_dir()
    if many or targets[0].is_dir() or output.endswith("/"):
        if targets[0].suffix.lower() in OUTPUT_SUFFIXES and not targets[0].is_dir():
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


@with_pipeline("Sensor", "Reconstruction", "Colour")
def remosaic(
    pipeline: "Pipeline", raws: Raws = None, output: Target = None, force: Force = False
) -> None:
    """Turn a raw of any CFA into a denoised Bayer DNG, for other raw converters."""
    _process_all(pipeline, raws, output, ".dng", force=force, bayer=True)


@with_pipeline(*PANELS)
def info(
    pipeline: "Pipeline",
    raw: Annotated[Path, typer.Argument(metavar="RAW")],
    as_json: AsJson = False,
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
