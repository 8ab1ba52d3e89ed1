"""Stages in sequence, with branches: checking their order, and running them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline.raw_stages import Read
from rgbw_isp.pipeline.stage import STAGE_TYPES, Function, Stage, as_stage


class Branch(Stage):
    """Run more `stages` on a copy of the frame, for one more output. The frame goes on unchanged.

    Beside `out.tif`, a branch named "web" with `suffix=".jpg"` writes `out.web.jpg`.
    """

    accepts = tuple(Kind)

    name: str = Field(pattern=r"^[\w-]+$")
    stages: tuple[Any, ...] = Field(exclude=True, min_length=1)
    suffix: str | None = Field(default=None, pattern=r"^\.\w+$")

    @field_validator("stages")
    @classmethod
    def _build(cls, stages: tuple[Any, ...], info: ValidationInfo) -> tuple[Stage, ...]:
        folder = (info.context or {}).get("folder")
        built = tuple(
            stage_from_config(s, folder) if isinstance(s, dict) else as_stage(s) for s in stages
        )
        if any(isinstance(stage, Branch) for stage in built):
            raise InputError("a branch cannot hold another")
        return built

    def to_config(self, folder: Path | None = None) -> dict[str, Any]:
        return super().to_config(folder) | {
            "stages": [stage.to_config(folder) for stage in self.stages]
        }

    def input_files(self) -> list[Path]:
        return [path for stage in self.stages for path in stage.input_files()]

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        result = frame.replace(branches={})
        for stage in self.stages:
            result = run_stage(stage, result, progress)
        return frame.replace(branches={**frame.branches, self.name: result})


def stage_from_config(table: dict[str, Any], folder: Path | None) -> Stage:
    values = dict(table)
    name = str(values.pop("type", ""))
    if name == Function.type:
        raise InputError("a stage made from a function cannot come from a file")
    if name not in STAGE_TYPES:
        known = ", ".join(known for known in STAGE_TYPES if known != Function.type)
        raise InputError(f"unknown stage type {name!r} (there are: {known})")
    return STAGE_TYPES[name].from_config(values, folder)


def check_order(stages: Sequence[Stage], kinds: Iterable[Kind] = tuple(Kind)) -> set[Kind]:
    """The kinds of frame that can come out, when one of `kinds` goes in."""
    possible, labels = set(kinds), set()
    for position, stage in enumerate(stages):
        if stage.label in labels:
            raise InputError(f"two stages are called {stage.label}: give one a name of its own")
        labels.add(stage.label)
        if not stage.takes() and position:
            raise InputError(f"the stage {stage.label} must come first")
        if stage.takes() and possible.isdisjoint(stage.takes()):
            raise InputError(
                f"the stage {stage.label} takes {' or '.join(stage.takes())}, "
                f"but in that place it would get {' or '.join(sorted(possible))}"
            )
        if isinstance(stage, Branch):
            check_order(stage.stages, possible)
        possible = {stage.produces} if stage.produces else possible.intersection(stage.takes())
    return possible


def flattened(stages: Sequence[Stage]) -> list[Stage]:
    """The stages, with those of each branch in its place."""
    return [part for s in stages for part in (s.stages if isinstance(s, Branch) else [s])]


def open_source(
    stages: Sequence[Stage], source: Path | Frame, only: int | None
) -> tuple[Iterator[Frame], Sequence[Stage]]:
    """The frames to work on, or `only` that one, and the stages that they still need."""
    reader = stages[0] if stages and isinstance(stages[0], Read) else None
    if isinstance(source, Path):
        check_order(stages, [Kind.SAMPLES])
        return (reader or Read()).frames(source, only), stages
    if reader:
        labels = [stage.label for stage in stages]
        done = [name for name in source.history if name in labels]
        stages = stages[labels.index(done[-1]) + 1 if done else 1 :]
    check_order(stages, [source.kind])
    return iter([source.retag(frames=1)]), stages


def run_stage(stage: Stage, frame: Frame, progress: Progress) -> Frame:
    return stage.apply(frame, progress).replace(history=(*frame.history, stage.label))
