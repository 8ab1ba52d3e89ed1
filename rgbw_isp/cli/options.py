"""The options that commands share, and those that set a pipeline's parameters."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline


Force = Annotated[bool, typer.Option("--force", help="Replace existing output files.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda:N.")]

Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
]


class StageOption(NamedTuple):
    targets: str  # "stage.key", or several with spaces between
    metavar: str | None  # None for a flag
    help: str


SENSOR = {
    "cfa": StageOption(
        "read.cfa",
        "PATTERN",
        "A name (rggb, kodak, random, ...), a tile (RG/GB), or an image or .npy of indices.",
    ),
    "black": StageOption(
        "levels.black", "LEVEL", "In the file's units; one number, or a tile (64,65/66,64)."
    ),
    "white": StageOption("levels.white", "LEVEL", "In the file's units."),
    "linearize": StageOption(
        "linearize.table", "FILE", "A text file of the linear value of each sample value."
    ),
    "white_response": StageOption(
        "read.white_response",
        "R,G,B",
        "The W filter's response, or auto. Default: the file's, else estimated.",
    ),
    "noise": StageOption(
        "read.noise",
        "NOISE",
        "auto (the file's, else estimated), estimate, none, paper, sigmas, or READ/SHOT.",
    ),
    "encoding": StageOption(
        "read.encoding", "linear|srgb", "srgb if the mosaic was made from a gamma-encoded picture."
    ),
    "size": StageOption("read.size", "WxH", "The size of a headerless dump."),
    "packing": StageOption(
        "read.packing", "PACKING", "A dump's samples: 16le (default), 16be, 8, raw10 or raw12."
    ),
    "stride": StageOption("read.stride", "BYTES", "From one row of a dump to the next."),
    "offset": StageOption("read.offset", "BYTES", "The length of a dump's header."),
    "seed": StageOption(
        "read.seed demosaic.seed", "N", "Seeds the fit, and a random CFA given by --cfa."
    ),
}
RECONSTRUCTION = {
    "method": StageOption(
        "demosaic.method",
        "METHOD",
        "dip (default: a network fitted to this frame), fast, classic, dip-paper.",
    ),
    "effort": StageOption(
        "demosaic.effort", "FACTOR", "Scales the time that dip spends. Default: 1."
    ),
    "weights": StageOption(
        "demosaic.weights",
        "FILE",
        "From --save-fit or `rgbw-isp train`, in place of the shipped ones.",
    ),
    "grain": StageOption(
        "demosaic.grain", "0..1", "The share of the noise to keep, as colourless grain."
    ),
    "save_fit": StageOption(
        "demosaic.save_fit", "FILE", "Save dip's fitted weights, for --method fast --weights FILE."
    ),
    "steps": StageOption("demosaic.steps", "N", "Of dip-paper. Default: 2100."),
    "device": StageOption("demosaic.device", "DEVICE", "auto (default), cpu or cuda:N."),
    "repair_defects": StageOption(
        "repair_defects.detect", None, "Find and replace hot and dead sites."
    ),
    "flat": StageOption(
        "lens_shading.flat", "RAW", "A picture of an even field, to correct lens shading."
    ),
    "crop": StageOption("crop.box", "LEFT,TOP,W,H", "In the sensor's own orientation."),
    "orientation": StageOption("orient.orientation", "1..8", "As in TIFF. Default: the file's."),
}
COLOR = {
    "white_balance": StageOption(
        "white_balance.gains",
        "GAINS",
        "shot (default: the file's, else auto), auto, none, or R,G,B.",
    ),
    "color_matrix": StageOption(
        "color_matrix.matrix", "9 NUMBERS", "From balanced sensor RGB to linear sRGB, row by row."
    ),
    "chart": StageOption(
        "color_matrix.chart",
        "X,Y,...",
        "Fit the matrix to the ColorChecker between these four corners.",
    ),
}
LOOK = {
    "highlights": StageOption("highlights.mode", "MODE", "rebuild (default), clip or none."),
    "exposure": StageOption("exposure.stops", "STOPS", "A number, or auto."),
    "tone": StageOption(
        "tone_curve.curve", "CURVE", "none (default), film, or points IN,OUT,IN,OUT,..."
    ),
    "resize": StageOption("resize.size", "WxH", "Scale to fit inside this size."),
    "sharpen": StageOption("sharpen.amount", "AMOUNT", "An unsharp mask; try 0.5."),
    "color": StageOption(
        "encode.space",
        "SPACE",
        "srgb (default), display-p3, adobe-rgb, linear, xyz, or none for plain sensor RGB.",
    ),
    "depth": StageOption("encode.depth", "DEPTH", "16 (default), 8 or float."),
}
PANELS = {
    "Sensor": SENSOR,
    "Reconstruction": RECONSTRUCTION,
    "Colour": COLOR,
    "Look and output": LOOK,
}


def _build_pipeline(config: Path | None, given: list[tuple[StageOption, Any]]) -> "Pipeline":
    from rgbw_isp.pipeline import Pipeline, Read

    changes: dict[str, dict[str, Any]] = {}
    for option, value in given:
        for stage, key in (target.split(".") for target in option.targets.split()):
            changes.setdefault(stage, {})[key] = value
    pipeline = Pipeline.load(config) if config else Pipeline()
    if "read" in changes and "read" not in pipeline:
        pipeline = Pipeline([Read(), *pipeline])
    return pipeline.configure(**changes)


def with_pipeline(*panels: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command `--config` and these panels' options, in place of its `pipeline` parameter."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        options = {name: option for panel in panels for name, option in PANELS[panel].items()}

        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            values = [(option, arguments.pop(name)) for name, option in options.items()]
            command(
                pipeline=_build_pipeline(
                    config, [pair for pair in values if pair[1] not in (None, False)]
                ),
                **arguments,
            )

        added: dict[str, Any] = {
            "config": Annotated[
                Path | None,
                typer.Option(metavar="FILE", help="A pipeline in TOML. Options beat it."),
            ]
        }
        for panel in panels:
            for name, (_, metavar, text) in PANELS[panel].items():
                info = typer.Option(
                    f"--{name.replace('_', '-')}",
                    metavar=metavar,
                    help=text,
                    rich_help_panel=panel,
                    show_default=False,
                )
                added[name] = (
                    Annotated[str | None, info] if metavar else Annotated[bool | None, info]
                )
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "pipeline"]
        extra = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in added.items()
        ]
        run.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + extra}
        return run

    return decorate
