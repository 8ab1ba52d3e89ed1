"""Everything that is known about a raw, and what a pipeline would do with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.progress import silent
from rgbw_isp.calibration.levels import CLIP_LEVEL
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.calibration.resolver import resolve
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.layouts import FILTER_LETTERS
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.pipeline.runner import final_frame
from rgbw_isp.pipeline.stages.corrections import (
    CorrectFilters,
    CorrectReadout,
    LensShading,
    RepairDefects,
)
from rgbw_isp.pipeline.stages.demosaic import Demosaic

_CORRECTIONS = RepairDefects, CorrectReadout, LensShading, CorrectFilters


def _filter_facts(stored: Frame, levelled: Frame) -> dict[str, Fact]:
    """Each filter's mean, clipped share, and noise at that mean, in the file's counts."""
    raw, sensor = levelled.raw, levelled.sensor
    span = np.min(sensor.white) - (sensor.black.block.max() if sensor.black else 0)
    ceiling = CLIP_LEVEL * levelled.saturation if levelled.clips else np.inf
    means, clipped, noises = {}, {}, {}
    for index in raw.layout.used:
        if not (count := np.count_nonzero(own := raw.indices == index)):
            continue
        letter, (read, shot) = FILTER_LETTERS[index], raw.noise_table[index]
        means[letter] = (stored.pixels * own).sum(dtype=float) / count
        clipped[letter] = np.count_nonzero((raw.samples >= ceiling) & own) / count
        signal = max((raw.samples * own).sum(dtype=float) / count, 0)
        noises[letter] = span * np.sqrt(read + shot * signal)
    return {
        "filter_means": Fact(means, "file"),
        "filter_clipped": Fact(clipped, "file"),
        "filter_noise": Fact(noises, levelled.facts.get("noise", Fact(0, "estimate")).source),
    }


def _color_facts(stages: dict[str, Any], frame: Frame) -> Mapping[str, Fact]:
    """The gains and the matrix. A quick picture is made only if they depend on it."""
    balance, matrix = stages["white_balance"], stages["color_matrix"]
    needs_picture = balance.chosen(frame, lambda: "auto").source == "estimate" or matrix.chart
    if not needs_picture:
        frame = frame.with_pixels(np.zeros((1, 1, 3), np.float32), kind=Kind.SENSOR_RGB)
        return final_frame([balance, matrix], frame, silent).facts
    if frame.is_mosaic and not frame.has_layout:
        return {}
    developing = [stages["crop"], Demosaic(method="classic"), stages["orient"], balance, matrix]
    return final_frame(developing, frame, silent).facts


def inspect_raw(pipeline: Pipeline, path: Path) -> dict[str, Fact]:
    """The values that `pipeline` would use on the file's first frame, and their sources."""
    levels = next((stage.label for stage in pipeline if stage.produces == Kind.RAW), "levels")
    stored = frame = None
    for label, result in pipeline.steps(path):
        stored, frame = frame or result, result
        if label == levels:
            break
    assert stored and frame
    if frame.is_mosaic and not frame.has_layout:
        frame = frame.noting(cfa=Fact("unknown: give --cfa", "assumed"))
    else:
        frame = with_noise(frame)
        frame = frame.noting(**_filter_facts(stored, frame)) if frame.is_mosaic else frame
        # The corrections report what they find.
        wanted = [stage for stage in pipeline if isinstance(stage, _CORRECTIONS)]
        frame = final_frame(wanted, frame, silent)
    stages: dict[str, Any] = {stage.type: stage for stage in (*Pipeline(), *pipeline)}
    defects, source = frame.sensor.fact("defects")
    later = {
        "crop": stages["crop"].chosen(frame),
        "orientation": stages["orient"].chosen(frame),
        "defects": resolve(Fact(None if defects is None else defects.sum(), source), assumed=0),
        "lens_shading": Fact("none", "assumed"),
        "white_balance": Fact("auto", "estimate"),
        "color_matrix": resolve(stages["color_matrix"].given("matrix"), assumed=np.eye(3)),
        "baseline_exposure": resolve(Fact(frame.shot.baseline_exposure or None, "file"), assumed=0),
    }
    facts = {**frame.facts, **_color_facts(stages, frame)}
    return facts | {name: fact.plain() for name, fact in later.items() if name not in facts}
