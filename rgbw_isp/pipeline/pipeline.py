"""The pipeline that both the command and scripts use."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.atomic import PathLike, atomic_write, check_output
from rgbw_isp.base.errors import InputError, reading
from rgbw_isp.base.notes import note
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.profile import SensorProfile
from rgbw_isp.pipeline import config
from rgbw_isp.pipeline.job import Job, run_job
from rgbw_isp.pipeline.opening import burst_sources, open_sources
from rgbw_isp.pipeline.overrides import DEFAULT_STAGES, configured, position_of
from rgbw_isp.pipeline.runner import check_order, final_frame, run_stages
from rgbw_isp.pipeline.source import SourceLike, as_source
from rgbw_isp.pipeline.stage import Function, Stage, as_stage, flattened
from rgbw_isp.pipeline.stages.merge import Merge

StageLike = Stage | Callable[[np.ndarray], Any]


class Pipeline:
    """Stages in a checked order. `Pipeline()` is what `rgbw-isp process` runs.

    A pipeline never changes: the editing methods return a new one.

    >>> Pipeline().configure(demosaic={"method": "classic"}).run("raw.tiff").data.dtype
    dtype('uint16')
    """

    def __init__(self, stages: Iterable[StageLike] | None = None) -> None:
        # Defaults need no validation, and building the validators would slow every command.
        chosen = (kind.model_construct() for kind in DEFAULT_STAGES) if stages is None else stages
        self.stages = tuple(as_stage(stage) for stage in chosen)
        self._config_files: tuple[Path, ...] = ()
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
        return position_of(self.stages, name)

    def _with_stages(self, stages: Iterable[StageLike]) -> "Pipeline":
        changed = Pipeline(stages)
        changed._config_files = self._config_files
        return changed

    def _splice(self, start: int, end: int, stages: Sequence[StageLike]) -> "Pipeline":
        return self._with_stages([*self.stages[:start], *stages, *self.stages[end:]])

    def insert_before(self, name: str, *stages: StageLike) -> "Pipeline":
        """A copy with these stages or functions before the stage called `name`."""
        return self._splice(self._position(name), self._position(name), stages)

    def insert_after(self, name: str, *stages: StageLike) -> "Pipeline":
        """A copy with these stages or functions after the stage called `name`."""
        return self._splice(self._position(name) + 1, self._position(name) + 1, stages)

    def replace(self, name: str, *stages: StageLike) -> "Pipeline":
        """A copy with these stages or functions in place of the stage called `name`."""
        return self._splice(self._position(name), self._position(name) + 1, stages)

    def remove(self, *names: str) -> "Pipeline":
        """A copy without the stages of these names."""
        unwanted = {self._position(name) for name in names}
        return self._with_stages(s for n, s in enumerate(self.stages) if n not in unwanted)

    def configure(self, **changes: Mapping[str, Any]) -> "Pipeline":
        """Change parameters by stage name: `configure(demosaic={"method": "fast"})`.

        A new value beats any older one that contradicts it, and a default stage that is absent
        is added. `encode={"space": "none"}` drops the stages that change colour, as `--color none`
        does, and another space brings them back.
        """
        return self._with_stages(configured(self.stages, changes, None))

    @classmethod
    def load(cls, path: PathLike) -> "Pipeline":
        """Read a TOML file. Paths in it are relative to its folder."""
        with reading(Path(path)):
            stages, changes = config.read_config(Path(path))
            pipeline = cls(configured(cls(stages).stages, changes, Path(path).parent))
        pipeline._config_files = (Path(path).absolute(),)
        return pipeline

    def input_files(self) -> list[Path]:
        """The files that it was loaded from or will read, which no output may replace."""
        return [*self._config_files, *(path for stage in self for path in stage.input_files())]

    def to_toml(self, folder: PathLike | None = None) -> str:
        """The pipeline as a config file that is to lie in `folder`, or else anywhere."""
        for stage in flattened(self.stages):
            if isinstance(stage, Function):
                raise InputError(
                    f"the stage {stage.label} is a function: only a Stage can be saved"
                )
            if isinstance(getattr(stage, "profile", None), SensorProfile):
                raise InputError("a config can only name a profile's file: use write_profile first")
        if folder is None:
            return config.to_toml([stage.with_absolute_paths() for stage in self], None)
        return config.to_toml(self.stages, Path(folder))

    def save(self, path: PathLike) -> None:
        """Write the pipeline as a TOML file, in which relative paths start at its folder."""
        text = self.to_toml(Path(path).parent)
        check_output(Path(path), force=True, inputs=Pipeline(self.stages).input_files())
        with atomic_write(Path(path)) as file:
            file.write(text.encode())

    def _sources(self, given: Any, output: Path | None = None) -> Any:
        """A pipeline that merges also takes a folder, or a list of sources."""
        is_list = isinstance(given, list | tuple)
        if not is_list and not any(isinstance(stage, Merge) for stage in self.stages):
            return as_source(given)
        return burst_sources([as_source(each) for each in (given if is_list else [given])], output)

    def steps(
        self, source: SourceLike, *, frame: int = 0, progress: Progress = silent
    ) -> Iterator[tuple[str, Frame]]:
        """Each stage's name and result, in turn.

        The source is a raw file, an array of samples, or a frame. A pipeline that begins with
        `Read` takes up a frame after the last of its stages that the frame has been through.
        """
        frames, stages = open_sources(self.stages, self._sources(source), frame, progress)
        for result in run_stages(stages, next(frames), progress):
            yield result.history[-1], result

    def run(
        self,
        source: SourceLike,
        *,
        until: str | None = None,
        frame: int = 0,
        progress: Progress = silent,
    ) -> Frame:
        """The result of the last stage, or of the one named `until`. `frame` picks from a stack."""
        needed = self.stages if until is None else self.stages[: self._position(until) + 1]
        frames, stages = open_sources(needed, self._sources(source), frame, progress)
        return final_frame(stages, next(frames), progress)

    def process(
        self,
        source: SourceLike,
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
        sources = self._sources(source, Path(output))
        job = Job.planned(self.stages, sources, Path(output), force, bayer, dump)
        inputs = [*self.input_files(), *map(Path, protect)]
        outcome = run_job(job.protecting(inputs), progress)
        if outcome.error:
            raise outcome.error
        for message in outcome.notes:
            note(message)
        return outcome.files
