"""The command that makes one picture from several frames."""

from pathlib import Path
from typing import TYPE_CHECKING

from typer import Option

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.options import PANELS, Force, with_pipeline
from rgbw_isp.cli.printing import progress_bar, say
from rgbw_isp.cli.raws import Raws

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline
    from rgbw_isp.pipeline.job import Outcome


def _report_use(outcome: "Outcome", files: tuple[Path, ...]) -> None:
    if "frames_used" not in outcome.facts:
        return
    shares, reference = outcome.facts["frames_used"].value, outcome.facts["reference"].value
    for number, share in enumerate(shares):
        name = f" ({files[number]})" if len(files) == len(shares) else ""
        use = "the reference" if number == reference else f"{share:.0%} used"
        say(f"frame {number}{name}: {use}")


@with_pipeline(*PANELS)
def merge(
    pipeline: "Pipeline",
    raws: Raws = None,
    output: Path | None = Option(None, "-o", "--output", metavar="OUT", help="The picture."),
    reference: int | None = Option(
        None, min=0, metavar="N", help="The frame to merge into, from 0. Default: the sharpest."
    ),
    bayer: bool = Option(
        False, "--bayer", help="Write a .dng as a Bayer mosaic, as remosaic does."
    ),
    force: Force = False,
    dump: Path | None = Option(None, metavar="FOLDER", help="Also write every stage's image."),
    print_config: bool = Option(False, "--print-config", help="Print the pipeline, and stop."),
) -> None:
    """Merge a burst or a bracket into one picture. Give files, a folder, or one stack."""
    from rgbw_isp.pipeline.job import Job, run_job
    from rgbw_isp.pipeline.opening import burst_sources

    chosen = {} if reference is None else {"reference": reference}
    pipeline = pipeline.configure(merge=chosen | {"window": None})
    if print_config:
        return print(pipeline.to_toml(), end="")
    if not raws or not output:
        raise InputError("give the frames and an output: RAW... -o OUT")
    files = burst_sources(raws, output)
    job = Job.planned(pipeline.stages, files, output, force, bayer, dump)
    with progress_bar() as progress:
        outcome = run_job(job.protecting(pipeline.input_files()), progress)
    if outcome.error:
        raise outcome.error
    for message in outcome.notes:
        say(f"note: {message}")
    _report_use(outcome, files)
    print(*outcome.files, sep="\n")
