"""A source on its way to its output files, and running many with their I/O overlapped."""

import contextlib
import hashlib
import json
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rgbw_isp.base.atomic import Claim, PathLike, make_folder
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.base.threads import Background
from rgbw_isp.io.picture_writer import is_whole
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame
from rgbw_isp.pipeline.config import describe
from rgbw_isp.pipeline.opening import open_sources
from rgbw_isp.pipeline.outputs import PICTURE_MARK, Outputs, is_dng, is_marked, stages_for
from rgbw_isp.pipeline.runner import run_stages
from rgbw_isp.pipeline.source import Source
from rgbw_isp.pipeline.stage import Stage


@dataclass(frozen=True)
class Job:
    """Plain values, so that it can be sent to another machine."""

    source: Source | tuple[Source, ...]  # several are the frames of a burst
    output: Path
    stages: Sequence[Stage]
    description: dict[str, Any]  # of the pipeline, to keep in the pictures
    force: bool = False
    bayer: bool = False
    snapshots: Path | None = None  # a folder for each stage's image
    protect: Sequence[Path] = ()
    # A digest of the settings. With one, outputs made from the same source and digest are kept.
    recipe: str | None = None

    @classmethod
    def planned(
        cls,
        stages: Sequence[Stage],
        source: Source | tuple[Source, ...],
        output: Path,
        force: bool,
        bayer: bool,
        snapshots: PathLike | None,
    ) -> "Job":
        """The job for those of the stages that the output needs, once they are known to suit it."""
        if bayer and not is_dng(output):
            raise InputError(f"a Bayer mosaic is written as a .dng, not as {output}")
        stages, folder = stages_for(output, stages), Path(snapshots) if snapshots else None
        return cls(source, output, stages, describe(stages), force, bayer, folder)

    def protecting(self, inputs: Sequence[Path]) -> "Job":
        return replace(self, protect=inputs)


@dataclass
class Outcome:
    """What became of one source. `skipped` means that its files were complete already."""

    source: Path | None
    files: list[Path] = field(default_factory=list)
    skipped: bool = False
    error: Exception | None = None
    notes: list[str] = field(default_factory=list)
    facts: Mapping[str, Fact] = field(default_factory=dict)  # of its last frame


def file_digest(path: Path, salt: str = "") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(salt.encode())).hexdigest()


class _Run:
    """A job's three parts, which run on three threads. An error ends this job and no other."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.outcome = Outcome(job.source if isinstance(job.source, Path) else None)
        self.open_files = contextlib.ExitStack()
        self.fingerprint = ""
        self.claim = Claim([], force=False)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with collecting(self.outcome.notes), self.claim.held():
                yield
        except Exception as error:
            self.outcome.error = self.outcome.error or error

    def _claim_outputs(self, frames: int) -> None:
        job, inputs = self.job, list(self.job.protect)
        inputs += [path for stage in job.stages for path in stage.input_files()]
        if isinstance(job.source, tuple):
            inputs += [source for source in job.source if isinstance(source, Path)]
        if isinstance(job.source, Path):
            inputs.append(job.source)
            self.fingerprint = file_digest(job.source, job.recipe) if job.recipe else ""
        self.outputs = Outputs(job.output, self.stages, job.snapshots, self.open_files)
        if job.snapshots:
            make_folder(job.snapshots)
        files = self.outcome.files = self.outputs.files(frames)
        pictures = self.outputs.pages(frames)
        self.outcome.skipped = not job.force and all(
            file in pictures and self._is_own(file) and is_whole(file, pictures[file])
            for file in files
        )
        if not self.outcome.skipped:
            self.claim = Claim(files, force=job.force, inputs=inputs, is_own=self._is_own)

    def _is_own(self, file: Path) -> bool:
        """Whether this source and these settings made it. An empty file holds nothing to lose."""
        if not self.fingerprint or not file.is_file():
            return False
        return is_marked(file, self.fingerprint) or not file.stat().st_size

    def read(self, progress: Progress) -> Iterator[tuple[int, Frame | None]]:
        """Each frame with its number, and then None to mark the end."""
        with self._guarded():
            frames, self.stages = open_sources(self.job.stages, self.job.source, None, progress)
            frame: Frame | None = next(frames)
            assert frame
            self._claim_outputs(frame.shot.frames)
        number = 0
        while not (self.outcome.error or self.outcome.skipped) and frame:
            yield number, frame
            number, frame = number + 1, None
            with self._guarded():
                frame = next(frames, None)
        yield number, None

    def develop(self, frame: Frame, progress: Progress) -> Frame:
        with self._guarded():
            for result in run_stages(() if self.outcome.error else self.stages, frame, progress):
                self.outputs.write_snapshot(frame := result, self.fingerprint)
        return frame

    def write(self, number: int, frame: Frame) -> None:
        with self._guarded():
            self.outcome.facts = frame.facts
            settings = {"fingerprint": self.fingerprint} if self.fingerprint else {}
            facts = {name: fact._asdict() for name, fact in frame.facts.items()}
            text = {PICTURE_MARK: settings | {"pipeline": self.job.description, "facts": facts}}
            if not self.outcome.error:
                self.outputs.write(number, frame, json.dumps(text), self.job.bayer)

    def finish(self, report: Callable[[Outcome], None]) -> None:
        """Put the open files in their places, or drop them after an error."""
        try:
            with self.open_files:
                if self.outcome.error:
                    raise self.outcome.error
        except Exception as error:
            # Its traceback would keep every failed file's frames in memory.
            traceback.clear_frames(error.__traceback__)
            self.outcome.error, self.outcome.files = error, []
        report(self.outcome)


def run_jobs(jobs: Iterable[Job], report: Callable[[Outcome], None], progress: Progress) -> None:
    """Compute on this thread, while one reads the next frame and one writes the last.

    `report` is called from the writing thread, in the order of the jobs.
    """
    items = ((run, *item) for run in map(_Run, jobs) for item in run.read(progress))
    with (
        contextlib.ExitStack() as unfinished,
        Background() as reader,
        Background() as writer,
    ):
        reading, writing = reader.submit(next, items, None), []
        while item := reading.result():
            reading = reader.submit(next, items, None)
            run, number, frame = item
            if frame is None:
                writing.append(writer.submit(run.finish, report))
                continue
            if not number:
                unfinished.push(run.open_files)
            if frame.shot.frames > 1:
                progress("frames", number, frame.shot.frames)
            frame = run.develop(frame, progress)
            # Waiting here keeps at most one finished frame in memory.
            while writing:
                writing.pop(0).result()
            writing.append(writer.submit(run.write, number, frame))
        for future in writing:
            future.result()


def run_job(job: Job, progress: Progress = silent) -> Outcome:
    outcomes: list[Outcome] = []
    run_jobs([job], outcomes.append, progress)
    return outcomes[0]
