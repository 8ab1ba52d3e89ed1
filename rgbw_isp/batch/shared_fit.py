"""One fit of dip for a whole sequence."""

import contextlib
import dataclasses
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

from rgbw_isp.base.atomic import check_output
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting
from rgbw_isp.base.progress import Progress
from rgbw_isp.pipeline.job import Job, file_digest
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.pipeline.raw_stages import Demosaic


def _fit_first(
    pipeline: Pipeline, stage: Demosaic, raws: Sequence[Path], fit: Path, progress: Progress
) -> Path | None:
    """Fit to the first raw that can be read, and return which that was."""
    fitting = pipeline.configure(**{stage.label: {"save_fit": fit}})
    for raw in raws:
        # Its errors and notes are told when the batch gets to it.
        with contextlib.suppress(InputError), collecting([]):
            if pipeline.run(raw, until=pipeline.stages[0].label).is_mosaic:
                fitting.run(raw, until=stage.label, progress=progress)
                return raw
    return None


@contextlib.contextmanager
def sharing_a_fit(
    pipeline: Pipeline, template: Job, raws: Sequence[Path], progress: Progress
) -> Iterator[Job]:
    """The job with a fit to the first raw in place of its own. It lasts as long as the block."""
    stage = next((s for s in pipeline if isinstance(s, Demosaic) and s.method == "dip"), None)
    if stage is None:
        raise InputError("only the method dip has a fit to share")
    # Beside the pictures, where other machines can read it.
    temporary = template.output.with_name(f".rgbw-isp-{secrets.token_hex(6)}.fit")
    fit = stage.save_fit or temporary
    check_output(fit, force=template.force, inputs=[*raws, *stage.input_files()])
    try:
        first = _fit_first(pipeline, stage, raws, fit, progress)
        if first:
            fitted = stage.changed({"method": "fast", "weights": fit, "save_fit": None})
            template = dataclasses.replace(
                template.with_stages(lambda s: fitted if s is stage else s),
                description=template.description | {"shared_fit": file_digest(first)},
            )
        yield template
    finally:
        temporary.unlink(missing_ok=True)
