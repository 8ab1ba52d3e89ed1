"""One fit of dip for a whole sequence."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rgbw_isp.base.atomic import check_output
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.pipeline import Demosaic, Pipeline
from rgbw_isp.pipeline.job import Job, file_digest
from rgbw_isp.reconstruct.learned.settings import DipSettings
from rgbw_isp.reconstruct.run import settings_for


def with_shared_fit(template: Job, raws: Sequence[Path], progress: Progress) -> Job:
    """The job with a network fitted to the first readable mosaic, in place of its own fit."""
    from rgbw_isp.reconstruct.learned.run import fitted_network

    stages = template.stages
    stage = next((s for s in stages if isinstance(s, Demosaic) and s.method == "dip"), None)
    if stage is None:
        raise InputError("only the method dip has a fit to share")
    for file in stage.output_files():
        check_output(file, force=template.force, inputs=[*raws, *stage.input_files()])
    settings, before = settings_for("dip", dict(stage)), Pipeline(stages[: stages.index(stage)])
    assert isinstance(settings, DipSettings)
    for raw in raws:
        # Its errors and notes are told when the batch gets to it.
        with contextlib.suppress(InputError), collecting([]):
            mosaic = with_noise(before.run(raw)).raw.without_vignetting_gain()
            # Rounded as in a file, so that --save-fit and --weights give these very pictures.
            network = fitted_network(mosaic, settings, progress).cpu().half().float()
            fitted = stage.model_copy(
                update={"method": "fast", "weights": network, "save_fit": None}
            )
            return dataclasses.replace(
                template,
                stages=[fitted if other is stage else other for other in stages],
                description=template.description | {"shared_fit": file_digest(raw)},
            )
    return template
