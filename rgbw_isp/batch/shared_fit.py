"""One fit of dip for a whole sequence."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rgbw_isp.base.atomic import check_output
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.blocks import sample_blocks
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.model.frame import CLIP_LEVEL
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.model.stack import spread
from rgbw_isp.pipeline import Demosaic, Pipeline
from rgbw_isp.pipeline.job import Job, file_digest
from rgbw_isp.reconstruct.learned.inputs import with_cast
from rgbw_isp.reconstruct.learned.settings import DipSettings
from rgbw_isp.reconstruct.run import evened, settings_for

_MOST_CANDIDATES = 16


def _worth(raw: RawImage) -> float:
    """How much a fit can learn from a mosaic: the detail in its unclipped parts."""
    side = min(12, *raw.shape)
    blocks = sample_blocks(raw.samples, side, 4096)
    lightness = np.sqrt(blocks.mean(1).clip(0, 1))
    return float(np.std(lightness) * np.mean(blocks < CLIP_LEVEL))


def _candidates(before: Pipeline, raws: Sequence[Path]) -> Iterator[tuple[float, Path, int]]:
    """The worth of frames all through the sequence, each with its file and its number there."""
    chosen = [raws[number] for number in spread(len(raws), _MOST_CANDIDATES)]
    found = False
    for raw in dict.fromkeys([*chosen, *raws]):
        if found and raw not in chosen:
            return
        # Its errors are told when the batch gets to it.
        with contextlib.suppress(InputError):
            first = before.run(raw)
            for number in spread(first.shot.frames, max(_MOST_CANDIDATES // len(chosen), 2)):
                yield _worth((before.run(raw, frame=number) if number else first).raw), raw, number
                found = True


def with_shared_fit(template: Job, raws: Sequence[Path], progress: Progress) -> Job:
    """The job with a network fitted to one well-lit mosaic, in place of its own fit."""
    from rgbw_isp.reconstruct.learned.run import fitted_network

    stages = template.stages
    stage = next((s for s in stages if isinstance(s, Demosaic) and s.method == "dip"), None)
    if stage is None:
        raise InputError("only the method dip has a fit to share")
    for file in stage.output_files():
        check_output(file, force=template.force, inputs=[*raws, *stage.input_files()])
    settings, before = settings_for("dip", dict(stage)), Pipeline(stages[: stages.index(stage)])
    assert isinstance(settings, DipSettings)
    with collecting([]):  # the batch tells each file's notes
        candidates = list(_candidates(before, raws))
        if not candidates:
            return template
        enough = 0.7 * max(worth for worth, _, _ in candidates)
        raw, number = next((raw, number) for worth, raw, number in candidates if worth >= enough)
        mosaic = evened(with_cast(with_noise(before.run(raw, frame=number))).raw)
        # Rounded as in a file, so that --save-fit and --weights give these very pictures.
        network = fitted_network(mosaic, settings, progress).cpu().half().float()
    fitted = stage.model_copy(update={"method": "fast", "weights": network, "save_fit": None})
    return dataclasses.replace(
        template,
        stages=[fitted if other is stage else other for other in stages],
        description=template.description | {"shared_fit": file_digest(raw)},
    )
