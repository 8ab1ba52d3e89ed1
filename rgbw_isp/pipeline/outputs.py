"""Which files a run writes, and writing them so that a failure leaves none half made."""

import collections
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.io.dng_writer import write_dng
from rgbw_isp.io.picture_writer import DEPTHS, TIFF_SUFFIXES, depth_for, picture_writer
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline.stage import Stage
from rgbw_isp.pipeline.stages.color import Encode

PICTURE_MARK = "rgbw_isp_picture"
_SETTINGS_START_WITHIN = 2**16


def is_dng(path: Path) -> bool:
    return path.suffix.lower() == ".dng"


def stages_for(path: Path, stages: Sequence[Stage]) -> Sequence[Stage]:
    """The stages that an output needs. It refuses a format that cannot hold what they make."""
    if is_dng(path):
        stages = _until_linear_rgb(stages)
    elif not any(stage.produces == Kind.ENCODED for stage in stages):
        raise InputError(f"{path} needs an encode stage at the end of its pipeline")
    depth_for(path, None)
    for stage in stages:
        side = stage.side_output(path)
        if side and len(stages_for(side, stage.inner_stages())) < len(stage.inner_stages()):
            raise InputError(
                f"the branch {stage.name} writes a DNG, so it must end with color_matrix"
            )
    return [_at_possible_depth(s, path) if isinstance(s, Encode) else s for s in stages]


def _at_possible_depth(stage: Encode, path: Path) -> Encode:
    """The output's format is the later word, so it beats a config's depth."""
    if stage.given("depth").source == "config" and stage.depth not in DEPTHS[path.suffix.lower()]:
        note(f"{path.suffix} cannot hold the config's depth {stage.depth}, so it has its usual one")
        stage = stage.changed({"depth": None})
    depth_for(path, stage.effective_depth)
    return stage


def _until_linear_rgb(stages: Sequence[Stage]) -> Sequence[Stage]:
    """A DNG keeps its colour as tags, and has no look."""
    end = next((n + 1 for n, stage in enumerate(stages) if stage.produces == Kind.LINEAR_RGB), 0)
    if not end:
        raise InputError("a DNG needs the color_matrix stage, which --color none leaves out")
    for stage in stages[end:]:
        if stage.to_config() != _default_config(stage):
            raise InputError(
                f"a DNG holds sensor data, so its {stage.label} settings would be lost"
            )
    return stages[:end]


def _default_config(stage: Stage) -> dict[str, object] | None:
    if any(field.is_required() for field in type(stage).model_fields.values()):
        return None
    return type(stage)(name=stage.name).to_config()


def pictures_of(path: Path, stages: Sequence[Stage]) -> dict[str | None, Path]:
    """The main output under None, and each branch's under its name."""
    return {None: path, **{s.name: side for s in stages if (side := s.side_output(path))}}


def is_marked(path: Path, text: str) -> bool:
    """Whether this text is near the start of a picture's settings, whatever its format."""
    if not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return text.encode() in file.read(_SETTINGS_START_WITHIN)
    return False


class Outputs:
    """The main output and one for each branch. A stack makes TIFF pages, or numbered files.

    Files that take more than one frame appear when `open_files` is closed.
    """

    def __init__(
        self,
        path: Path,
        stages: Sequence[Stage],
        snapshots: Path | None,
        open_files: contextlib.ExitStack,
    ) -> None:
        self._targets = pictures_of(path, stages)
        self._snapshots, self._labels = snapshots, [stage.label for stage in stages]
        self._open_files = open_files
        self._writers: dict[Path, Callable[[Frame, str], None]] = {}
        self._by_stages = [file for stage in stages for file in stage.output_files()]

    @staticmethod
    def _file_for(target: Path, number: int, frames: int) -> Path:
        if frames == 1 or target.suffix.lower() in TIFF_SUFFIXES:
            return target
        return target.with_stem(f"{target.stem}-{number + 1:0{max(len(str(frames)), 3)}}")

    def _snapshot(self, label: str) -> Path:
        assert self._snapshots
        return self._snapshots / f"{self._labels.index(label):02}-{label}.tif"

    def pages(self, frames: int) -> dict[Path, int]:
        """Every picture that will be written, with the number of frames that it takes."""
        pictures = [
            self._file_for(t, n, frames) for t in self._targets.values() for n in range(frames)
        ]
        pictures += [self._snapshot(label) for label in self._labels if self._snapshots] * frames
        return collections.Counter(pictures)

    def files(self, frames: int) -> list[Path]:
        """Every file that will be written."""
        files = [*self.pages(frames), *self._by_stages]
        if len({file.resolve() for file in files}) < len(files):
            raise InputError("two outputs would be written to the same file")
        return files

    def _write_picture(self, path: Path, frame: Frame, settings: str) -> None:
        if path not in self._writers:
            self._writers[path] = self._open_files.enter_context(picture_writer(path))
        self._writers[path](frame, settings)

    def write_snapshot(self, frame: Frame, fingerprint: str) -> None:
        if self._snapshots:
            self._write_picture(
                self._snapshot(frame.history[-1]),
                frame.replace(depth="float"),
                f"{frame.kind} {fingerprint}".strip(),
            )

    def write(self, number: int, frame: Frame, settings: str, bayer: bool) -> None:
        for name, target in self._targets.items():
            path = self._file_for(target, number, frame.shot.frames)
            result = frame if name is None else frame.branches[name]
            if is_dng(path):
                write_dng(path, result, settings, bayer=bayer)
            elif path == target:
                self._write_picture(path, result, settings)
            else:
                with picture_writer(path) as write:
                    write(result, settings)
