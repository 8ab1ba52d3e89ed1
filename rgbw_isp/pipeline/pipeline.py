"""The pipeline that both the command and scripts use."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.atomic import atomic_write
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.io.raw import PathLike
from rgbw_isp.io.source import reading
from rgbw_isp.model.frame import Frame
from rgbw_isp.pipeline import color_stages, config, raw_stages
from rgbw_isp.pipeline.graph import check_order, flattened, open_source, run_stage
from rgbw_isp.pipeline.job import Job, run_job
from rgbw_isp.pipeline.outputs import check_formats, is_dng, stages_for
from rgbw_isp.pipeline.stage import Function, Stage, as_stage

StageLike = Stage | Callable[[np.ndarray], Any]

DEFAULT_STAGES: tuple[type[Stage], ...] = (
    raw_stages.Read,
    raw_stages.Linearize,
    raw_stages.Levels,
    raw_stages.RepairDefects,
    raw_stages.LensShading,
    raw_stages.Crop,
    raw_stages.Demosaic,
    color_stages.Orient,
    color_stages.WhiteBalance,
    color_stages.Highlights,
    color_stages.ColorMatrix,
    color_stages.Exposure,
    color_stages.ToneCurve,
    color_stages.Resize,
    color_stages.Sharpen,
    color_stages.Encode,
)


class Pipeline:
    """Stages in a checked order. `Pipeline()` is what `rgbw-isp process` runs.

    A pipeline never changes: the editing methods return a new one.
    """

    def __init__(self, stages: Iterable[StageLike] | None = None) -> None:
        # Defaults need no validation, and building the validators would slow every command.
        chosen = (kind.model_construct() for kind in DEFAULT_STAGES) if stages is None else stages
        self.stages = tuple(as_stage(stage) for stage in chosen)
        check_order(self.stages)

    def __getitem__(self, name: str) -> Stage:
        return self.stages[self._position(name)]

    def __contains__(self, name: str) -> bool:
        return any(stage.label == name for stage in self.stages)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.stages)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self.stages == other.stages

    def __repr__(self) -> str:
        return f"<Pipeline: {' -> '.join(stage.label for stage in self.stages)}>"

    def _position(self, name: str) -> int:
        labels = [stage.label for stage in self.stages]
        if name not in labels:
            raise InputError(f"the pipeline has no stage {name!r} (it has: {', '.join(labels)})")
        return labels.index(name)

    def _splice(self, start: int, end: int, stages: Sequence[StageLike]) -> "Pipeline":
        return Pipeline([*self.stages[:start], *stages, *self.stages[end:]])

    def insert_before(self, name: str, *stages: StageLike) -> "Pipeline":
        return self._splice(self._position(name), self._position(name), stages)

    def insert_after(self, name: str, *stages: StageLike) -> "Pipeline":
        return self._splice(self._position(name) + 1, self._position(name) + 1, stages)

    def replace(self, name: str, *stages: StageLike) -> "Pipeline":
        return self._splice(self._position(name), self._position(name) + 1, stages)

    def remove(self, *names: str) -> "Pipeline":
        unwanted = {self._position(name) for name in names}
        return Pipeline(stage for n, stage in enumerate(self.stages) if n not in unwanted)

    def configure(self, **changes: Mapping[str, Any]) -> "Pipeline":
        """Change parameters by stage name: `configure(demosaic={"method": "fast"})`.

        `encode={"space": "none"}` also drops the stages that change colour, as `--color none` does.
        """
        return self._configured(changes, None)

    def _configured(
        self, changes: Mapping[str, Mapping[str, Any]], folder: Path | None
    ) -> "Pipeline":
        stages = list(self.stages)
        for name, values in changes.items():
            stage = self[name]
            stages[self._position(name)] = stage.changed(values, folder)
        encoders = (s for s in stages if isinstance(s, color_stages.Encode))
        if any(s.space == "none" and "space" in changes.get(s.label, ()) for s in encoders):
            asked = [
                stage.label for stage in stages if stage.changes_color and stage.label in changes
            ]
            if asked:
                raise InputError(
                    f"colour space none leaves out the {asked[0]} stage, so it cannot be set"
                )
            stages = [stage for stage in stages if not stage.changes_color]
        return Pipeline(stages)

    @classmethod
    def load(cls, path: PathLike) -> "Pipeline":
        """Read a TOML file. Paths in it are relative to its folder."""
        with reading(Path(path)):
            stages, changes = config.read_config(Path(path))
            return cls(stages)._configured(changes, Path(path).parent)

    def to_toml(self, folder: PathLike | None = None) -> str:
        """The pipeline as a config file that is to lie in `folder`."""
        for stage in flattened(self.stages):
            if isinstance(stage, Function):
                raise InputError(
                    f"the stage {stage.label} is a function: only a Stage can be saved"
                )
        return config.to_toml(self.stages, None if folder is None else Path(folder))

    def save(self, path: PathLike) -> None:
        text = self.to_toml(Path(path).parent)
        with atomic_write(Path(path)) as file:
            file.write(text.encode())

    def steps(
        self, source: PathLike | Frame, *, frame: int = 0, progress: Progress = silent
    ) -> Iterator[tuple[str, Frame]]:
        """Each stage's name and result, in turn.

        The source is a raw file, or a frame. A pipeline that begins with `Read` takes up a frame
        after the last of its stages that the frame has been through.
        """
        frames, stages = open_source(self.stages, _as_source(source), frame)
        result = next(frames)
        for stage in stages:
            result = run_stage(stage, result, progress)
            yield stage.label, result

    def run(
        self,
        source: PathLike | Frame,
        *,
        until: str | None = None,
        frame: int = 0,
        progress: Progress = silent,
    ) -> Frame:
        """The result of the last stage, or of the one named `until`. `frame` picks from a stack."""
        needed = self.stages if until is None else self.stages[: self._position(until) + 1]
        frames, stages = open_source(needed, _as_source(source), frame)
        result = next(frames)
        for stage in stages:
            result = run_stage(stage, result, progress)
        return result

    def process(
        self,
        source: PathLike | Frame,
        output: PathLike,
        *,
        force: bool = False,
        bayer: bool = False,
        dump: PathLike | None = None,
        protect: Iterable[PathLike] = (),
        progress: Progress = silent,
    ) -> list[Path]:
        """Run every frame of `source`, write the results, and return the files written.

        A .dng gets linear RGB, or a Bayer mosaic with `bayer`. `dump` is a folder for each stage's
        image. `force` replaces existing files, but never an input or a file in `protect`.
        """
        job = self.job(source, output, force=force, bayer=bayer, dump=dump)
        outcome = run_job(dataclasses.replace(job, protect=list(map(Path, protect))), progress)
        if outcome.error:
            raise outcome.error
        for message in outcome.notes:
            note(message)
        return outcome.files

    def job(
        self,
        source: PathLike | Frame,
        output: PathLike,
        *,
        force: bool,
        bayer: bool,
        dump: PathLike | None,
    ) -> Job:
        """What `process` would do, once the stages are known to suit the output."""
        if bayer and not is_dng(Path(output)):
            raise InputError(f"a Bayer mosaic is written as a .dng, not as {output}")
        stages = stages_for(Path(output), self.stages)
        check_formats(Path(output), stages)
        return Job(
            source=_as_source(source),
            output=Path(output),
            stages=stages,
            description=config.describe(stages),
            force=force,
            bayer=bayer,
            dump=Path(dump) if dump else None,
        )


def _as_source(source: PathLike | Frame) -> Path | Frame:
    return source if isinstance(source, Frame) else Path(source)
