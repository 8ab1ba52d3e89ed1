"""The options that commands share, and those that set a pipeline's parameters."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from rgbw_isp.reconstruct.methods import ALL_SETTINGS

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline


Force = Annotated[bool, Option("--force", help="Replace existing output files.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="auto, cpu or cuda:N.")]

Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]


class StageOption(NamedTuple):
    targets: str  # "stage.key", or several with spaces between; empty for --uncorrected
    metavar: str | None  # None for a flag
    help: str


CFA_HELP = "A name (rggb, kodak, random, ...), a tile (RG/GB), or an image or .npy of indices."
# The options of each panel of --help. A row is a name, and then a `StageOption`'s fields.
_PANEL_ROWS: dict[str, list[tuple[str, str, str | None, str]]] = {
    "Sensor": [
        ("profile", "read.profile", "FILE", "From calibrate. It stands for all these options."),
        ("iso", "read.iso", "ISO", "The shot's gain, for a profile. Default: the file's."),
        ("cfa", "read.cfa", "PATTERN", CFA_HELP),
        ("black", "levels.black", "LEVEL", "In the file's units; may be a tile, 64,65/66,64."),
        ("white", "levels.white", "LEVEL", "In the file's units."),
        ("linearize", "linearize.table", "FILE", "A text file: each sample's linear value."),
        ("white_response", "read.white_response", "R,G,B",
         "The W filter's response, or auto. Default: the file's, else estimated."),
        ("noise", "read.noise", "NOISE",
         "auto (the file's, else estimated), estimate, none, paper, sigmas, or READ/SHOT."),
        ("encoding", "read.encoding", "linear|srgb", "srgb if the samples are gamma-encoded."),
        ("size", "read.size", "WxH", "The size of a headerless dump, or of packed rows in a .npy."),
        ("packing", "read.packing", "PACKING",
         "Of a dump: 16le (default), 16be, 8, raw10, raw12, raw14, 12packed, 10p, 12p."),
        ("stride", "read.stride", "BYTES", "From one row of a dump to the next."),
        ("offset", "read.offset", "BYTES", "The length of a dump's header."),
        ("keep_location", "read.keep_location", None, "Copy the shot's GPS tags to the output."),
        ("seed", "read.seed demosaic.seed", "N", "Seeds the fit, and a random CFA given by --cfa."),
    ],
    "Reconstruction": [
        ("method", "demosaic.method", "METHOD",
         "dip (default: a network fitted to this frame), fast, classic, dip-paper."),
        *((key, f"demosaic.{key}", about.metavar, about.help)
          for key, (_, about) in ALL_SETTINGS.items() if about.metavar),
        ("repair_defects", "repair_defects.detect", None,
         "Find and replace hot and dead sites, even if a config says not to."),
        ("uncorrected", "", "FLAWS",
         "Leave these as they are: all, or a list of defects, black_cut, site_gains, crosstalk, "
         "banding, white_mismatch."),
        ("infrared", "correct_filters.infrared", "MODE",
         "For an RGB-IR sensor: remove (default), keep, or only for the infrared picture."),
        ("flat", "lens_shading.flat", "RAW", "A picture of an even field, to correct shading."),
        ("crop", "crop.box", "LEFT,TOP,W,H", "In the sensor's own orientation."),
        ("orientation", "orient.orientation", "1..8", "As in TIFF. Default: the file's."),
    ],
    "Colour": [
        ("white_balance", "white_balance.gains", "GAINS",
         "shot (default: the profile's, else the file's, else auto), file, auto, none, R,G,B."),
        ("color_matrix", "color_matrix.matrix", "9 NUMBERS",
         "From balanced sensor RGB to linear sRGB, row by row."),
        ("chart", "color_matrix.chart", "auto|X,Y,...",
         "A ColorChecker to fit the matrix to: auto finds it, or give its four corners."),
    ],
    "Look and output": [
        ("highlights", "highlights.mode", "MODE", "rebuild (default), clip or none."),
        ("exposure", "exposure.stops", "STOPS", "A number, or auto."),
        ("tone", "tone_curve.curve", "CURVE", "none (default), film, or points IN,OUT,IN,OUT,..."),
        ("resize", "resize.size", "WxH", "Scale to fit inside this size."),
        ("sharpen", "sharpen.amount", "AMOUNT", "An unsharp mask; try 0.5."),
        ("color", "encode.space", "SPACE",
         "srgb (default), display-p3, adobe-rgb, linear, xyz, or none for plain sensor RGB."),
        ("depth", "encode.depth", "DEPTH", "16 (default), 8 or float."),
    ],
}  # fmt: skip
PANELS = {
    panel: {name: StageOption(targets, metavar, text) for name, targets, metavar, text in rows}
    for panel, rows in _PANEL_ROWS.items()
}
_Config = Annotated[
    Path | None, Option(metavar="FILE", help="A pipeline in TOML. Options beat it.")
]


def _build_pipeline(config: Path | None, given: list[tuple[StageOption, Any]]) -> "Pipeline":
    from rgbw_isp.pipeline import Pipeline
    from rgbw_isp.pipeline.overrides import switched_off

    changes: dict[str, dict[str, Any]] = {}
    for option, value in given:
        values = dict.fromkeys(option.targets.split(), value) or switched_off(value)
        for target, setting in values.items():
            stage, key = target.split(".")
            changes.setdefault(stage, {})[key] = setting
    return (Pipeline.load(config) if config else Pipeline()).configure(**changes)


def with_pipeline(*panels: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command `--config` and these panels' options, in place of its `pipeline` parameter."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        options = {name: option for panel in panels for name, option in PANELS[panel].items()}

        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            values = [(option, arguments.pop(name)) for name, option in options.items()]
            given = [(option, value) for option, value in values if value not in (None, False)]
            command(pipeline=_build_pipeline(config, given), **arguments)

        added: dict[str, Any] = {"config": _Config}
        for panel in panels:
            for name, (_, metavar, text) in PANELS[panel].items():
                flag = f"--{name.replace('_', '-')}"
                info = Option(flag, metavar=metavar, help=text, rich_help_panel=panel)
                added[name] = Annotated[str | None if metavar else bool | None, info]
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "pipeline"]
        extra = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in added.items()
        ]
        run.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + extra}
        return run

    return decorate
