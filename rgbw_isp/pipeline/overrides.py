"""Changing the parameters of a list of stages, so that the latest word always wins."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.base.notes import note
from rgbw_isp.model.frame import Kind
from rgbw_isp.pipeline.stage import Stage
from rgbw_isp.pipeline.stages import color, corrections, demosaic, geometry, merge, reading

Changes = Mapping[str, Mapping[str, Any]]

_USUAL_ORDER: tuple[type[Stage], ...] = (
    reading.Read, reading.Linearize, reading.Levels,
    corrections.RepairDefects, corrections.CorrectReadout, corrections.LensShading,
    corrections.CorrectFilters, geometry.Crop,
    merge.Merge, demosaic.Demosaic, geometry.Orient,
    color.WhiteBalance, color.Highlights, color.ColorMatrix, color.Exposure, color.ToneCurve,
    geometry.Resize, color.Sharpen, color.Encode,
)  # fmt: skip
DEFAULT_STAGES = tuple(kind for kind in _USUAL_ORDER if kind is not merge.Merge)
_TYPES = [kind.type for kind in _USUAL_ORDER]
_COLOR_TYPES = [kind.type for kind in DEFAULT_STAGES if kind.changes_color]


def switched_off(flaws: str) -> dict[str, bool]:
    """The values, by "stage.key", that turn off the corrections of a list of flaws, or of `all`."""
    switches = {"defects": "repair_defects.detect"} | {
        key: f"{kind.type}.{key}"
        for kind in (corrections.CorrectReadout, corrections.CorrectFilters)
        for key, field in kind.model_fields.items()
        if field.annotation is bool
    }
    names = [name.strip().lower().replace("-", "_") for name in flaws.split(",")]
    for name in names:
        check_choice("flaw", ["all", *switches], name)
    return {switches[name]: False for name in (switches if "all" in names else names)}


def position_of(stages: Sequence[Stage], name: str) -> int:
    labels = [stage.label for stage in stages]
    if name not in labels:
        raise InputError(f"the pipeline has no stage {name!r} (it has: {', '.join(labels)})")
    return labels.index(name)


def _place_for(stages: list[Stage], name: str) -> int:
    """Where the stage of this name, or else of this type, is. It adds a default stage."""
    types = [stage.type for stage in stages]
    if name not in _TYPES or any(stage.label == name for stage in stages):
        return position_of(stages, name)
    if name in types:
        return types.index(name)
    earlier = _TYPES[: _TYPES.index(name)]
    place = max((n + 1 for n, kind in enumerate(types) if kind in earlier), default=0)
    if name == merge.Merge.type and "demosaic" in types:
        place = types.index("demosaic")  # so that users' own corrections reach every frame
    stages.insert(place, _USUAL_ORDER[len(earlier)].model_construct())
    return place


def _with_color_restored(stages: list[Stage], changes: Changes) -> Changes:
    """Colour space none leaves the colour stages out, and a change that needs them wins."""
    encoder = next((s for s in stages if getattr(s, "space", None) == "none"), None)
    if not encoder or any(stage.produces == Kind.LINEAR_RGB for stage in stages):
        return changes
    encoding = changes.get(encoder.label, changes.get(encoder.type, {}))
    absent = set(_COLOR_TYPES).intersection(changes) - {stage.type for stage in stages}
    if "space" not in encoding and absent:
        note(f"colour space none has no {min(absent)} stage, so the picture is sRGB")
        encoding = {**encoding, "space": "srgb"}
        changes = {**changes, encoder.label: encoding}
    if str(encoding.get("space", "none")).strip().lower() != "none":
        for name in _COLOR_TYPES:
            _place_for(stages, name)
    return changes


def configured(before: Sequence[Stage], changes: Changes, config: Path | None) -> list[Stage]:
    """The stages with new values, by stage name. `config` is the folder of the file they are in."""
    stages, touched, drops_color = list(before), [], False
    for name, values in _with_color_restored(stages, changes).items():
        place = _place_for(stages, name)
        stage = stages[place] = stages[place].overridden(values, config)
        touched += [stage.label] * stage.changes_color
        drops_color |= "space" in values and getattr(stage, "space", None) == "none"
    if drops_color and touched:
        raise InputError(
            f"colour space none leaves out the {touched[0]} stage, so it cannot be set"
        )
    return [stage for stage in stages if not (drops_color and stage.changes_color)]
