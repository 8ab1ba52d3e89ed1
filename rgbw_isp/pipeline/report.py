"""Everything that is known about a raw before it is demosaiced."""

from pathlib import Path
from typing import Any

from rgbw_isp.base.progress import silent
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.calibration.resolver import resolve
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Kind
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.pipeline.runner import final_frame
from rgbw_isp.pipeline.stages.corrections import (
    CorrectFilters,
    CorrectReadout,
    LensShading,
    RepairDefects,
)

_CORRECTIONS = RepairDefects, CorrectReadout, LensShading, CorrectFilters


def inspect_raw(pipeline: Pipeline, path: Path) -> dict[str, Fact]:
    """The values that `pipeline` would use on the file's first frame, and their sources."""
    levels = next((stage.label for stage in pipeline if stage.produces == Kind.RAW), "levels")
    frame = pipeline.run(path, until=levels)
    unknown = frame.is_mosaic and not frame.has_layout
    if unknown:
        frame = frame.noting(cfa=Fact("unknown: give --cfa", "assumed"))
    else:
        frame = with_noise(frame)
        # The corrections report what they find, so they are run, but only their facts are kept.
        wanted = [stage for stage in pipeline if isinstance(stage, _CORRECTIONS)]
        frame = frame.replace(facts=final_frame(wanted, frame, silent).facts)
    stages: dict[str, Any] = {stage.type: stage for stage in (*Pipeline(), *pipeline)}

    def told(stage: str, key: str, shown: Any = None) -> Fact:
        value, source = stages[stage].given(key)
        return Fact((shown or value) if value else None, source)

    def stated(name: str, show: Any) -> Fact:
        value, source = frame.sensor.fact(name)
        return Fact(None if value is None else show(value), source)

    later = {
        "crop": stages["crop"].chosen(frame),
        "orientation": stages["orient"].chosen(frame),
        "defects": frame.facts.get("defects")
        or resolve(
            stated("defects", lambda m: m.sum()),
            assumed=0,
        ),
        "lens_shading": resolve(
            told("lens_shading", "flat"), stated("gain_maps", lambda _: "gain map"), assumed="none"
        ),
        "white_balance": stages["white_balance"].chosen(frame, lambda: "auto"),
        "color_matrix": resolve(
            told("color_matrix", "matrix"),
            told("color_matrix", "chart", "fitted to the chart"),
            stated("calibrations", lambda found: f"{len(found)} calibrated"),
            assumed="sRGB primaries",
        ),
        "baseline_exposure": resolve(Fact(frame.shot.baseline_exposure or None, "file"), assumed=0),
    }
    return dict(frame.noting(**later).facts)
