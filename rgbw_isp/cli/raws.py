"""The commands that read raws. Heavy imports wait until a command needs them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.calibrating import print_figures
from rgbw_isp.cli.options import PANELS, AsJson, Force, Scheduler, with_pipeline
from rgbw_isp.cli.printing import explain, notes, progress_bar, say

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline
    from rgbw_isp.pipeline.job import Outcome

Raws = Annotated[list[Path] | None, Argument(metavar="RAW", help="Raw files, or folders of them.")]
Target = Annotated[str | None, Option("-o", "--output", metavar="OUT", help="A file, or a folder.")]
ShareFit = Annotated[
    bool, Option("--share-fit", help="Fit dip to one well-lit frame, for all frames.")
]


def _report(outcome: "Outcome") -> None:
    if outcome.skipped:
        say(f"note: {outcome.source}: skipped, since its output is complete")
    elif not outcome.error:
        for message in outcome.notes:
            say(f"note: {outcome.source}: {message}")
        print(*outcome.files, sep="\n", flush=True)


def _process_all(
    pipeline: "Pipeline",
    sources: list[Path] | None,
    output: str | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    from rgbw_isp.batch.executors import connected
    from rgbw_isp.batch.process import process_batch

    if not sources or not output:
        raise InputError("give a raw file and an output: RAW -o OUT")
    with connected(scheduler) as workers, progress_bar() as progress:
        options |= {"executor": workers, "report": _report, "progress": progress}
        outcomes = process_batch(sources, output, pipeline, **options)
    failures = [(outcome.source, outcome.error) for outcome in outcomes if outcome.error]
    if failures and len(sources) == 1 and not sources[0].is_dir():
        raise failures[0][1]
    for source, error in failures:
        assert source
        cause = explain(error).removeprefix(f"{source.absolute()}: ").removeprefix(f"{source}: ")
        say(f"error: {source}: {cause}")
    if failures:
        raise InputError(f"{len(failures)} of {len(outcomes)} files failed")


@with_pipeline(*PANELS)
def process(
    pipeline: "Pipeline",
    raws: Raws = None,
    output: Target = None,
    force: Force = False,
    suffix: str | None = Option(None, "--format", help="In a folder: tif, png, jpg or dng."),
    share_fit: ShareFit = False,
    scheduler: Scheduler = None,
    window: int | None = Option(
        None, min=1, metavar="N", help="Video: make each frame of a stack from the N nearest."
    ),
    dump: Path | None = Option(None, metavar="FOLDER", help="Also write every stage's image."),
    print_config: bool = Option(False, "--print-config", help="Print the pipeline, and stop."),
) -> None:
    """Turn a raw into a picture: .tif, .png, .jpg, or a linear .dng."""
    if window:
        pipeline = pipeline.configure(merge={"window": window})
    if print_config:
        print(pipeline.to_toml(), end="")
    else:
        options = {"suffix": suffix, "dump": dump, "force": force, "share_fit": share_fit}
        _process_all(pipeline, raws, output, scheduler, **options)


@with_pipeline("Sensor", "Reconstruction", "Colour")
def remosaic(
    pipeline: "Pipeline",
    raws: Raws = None,
    output: Target = None,
    force: Force = False,
    share_fit: ShareFit = False,
    scheduler: Scheduler = None,
) -> None:
    """Turn a raw of any CFA into a denoised Bayer DNG, for other raw converters."""
    _process_all(pipeline, raws, output, scheduler, force=force, bayer=True, share_fit=share_fit)


@with_pipeline(*PANELS)
def info(
    pipeline: "Pipeline", raw: Path = Argument(metavar="RAW"), as_json: AsJson = False
) -> None:
    """Show what is read, estimated or assumed about a raw, and from where. Or show a profile."""
    from rgbw_isp.io.profile_file import is_profile, read_profile
    from rgbw_isp.lab.summary import summarise
    from rgbw_isp.pipeline.report import inspect_raw

    if is_profile(raw):
        print_figures(summarise(read_profile(raw)), as_json)
        return
    with notes():
        facts = inspect_raw(pipeline, raw)
    if as_json:
        print(json.dumps({name: fact._asdict() for name, fact in facts.items()}, indent=2))
        return
    for name, (value, source) in facts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} {part:.5g}" for key, part in value.items())
        # A camera's name comes from the file, and must not steer the terminal.
        print(f"{name.replace('_', ' '):<18} {source:<9} {ascii(str(value))[1:-1]}")
