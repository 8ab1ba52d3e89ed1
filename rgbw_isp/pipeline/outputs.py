"""Which files a run writes, and writing them so that a failure leaves none half made."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from rgbw_isp.atomic import check_output
from rgbw_isp.errors import InputError
from rgbw_isp.frame import Frame, Kind
from rgbw_isp.io.dng_writer import write_dng
from rgbw_isp.io.picture import TIFF_SUFFIXES, depth_for, picture_writer
from rgbw_isp.pipeline.color_stages import Encode
from rgbw_isp.pipeline.graph import Branch
from rgbw_isp.pipeline.stage import Stage


def is_dng(path: Path) -> bool:
    return path.suffix.lower() == ".dng"


def stages_for(path: Path, stages: Sequence[Stage]) -> Sequence[Stage]:
    """The stages that an output needs. A DNG keeps its colour as tags, and has no look."""
    if not is_dng(path):
        if not any(stage.produces == Kind.ENCODED for stage in stages):
            raise InputError(f"{path} needs an encode stage at the end of its pipeline")
        return stages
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


class Outputs:
    """The main output and one for each branch. A stack makes TIFF pages, or numbered files."""

    def __init__(self, path: Path, stages: Sequence[Stage], dump: Path | None) -> None:
        self._targets: dict[str | None, Path] = {None: path}
        self._dump, self._labels = dump, [stage.label for stage in stages]
        self._writers: dict[Path, Callable[[Frame, str], None]] = {}
        self._by_stages = [file for stage in stages for file in stage.output_files()]
        self._check_depth(path, stages)
        for branch in (stage for stage in stages if isinstance(stage, Branch)):
            target = self._targets[branch.name] = path.with_suffix(
                f".{branch.name}{branch.suffix or path.suffix}"
            )
            if stages_for(target, branch.stages) != branch.stages:
                raise InputError(
                    f"the branch {branch.name} writes a DNG, so it must end with color_matrix"
                )
            self._check_depth(target, branch.stages)

    @staticmethod
    def _check_depth(path: Path, stages: Sequence[Stage]) -> None:
        depth_for(path, next((s.effective_depth for s in stages if isinstance(s, Encode)), None))

    @staticmethod
    def _file_for(target: Path, number: int, frames: int) -> Path:
        if frames == 1 or target.suffix.lower() in TIFF_SUFFIXES:
            return target
        return target.with_stem(f"{target.stem}-{number + 1:0{max(len(str(frames)), 3)}}")

    def _dump_file(self, label: str) -> Path:
        assert self._dump
        return self._dump / f"{self._labels.index(label):02}-{label}.tif"

    def check(self, frames: int, inputs: Sequence[Path], force: bool) -> list[Path]:
        """Every file that will be written, once each is known to be allowed."""
        files = [
            self._file_for(target, n, frames)
            for target in self._targets.values()
            for n in range(frames)
        ]
        files = list(
            dict.fromkeys(files + [self._dump_file(label) for label in self._labels if self._dump])
        )
        files += self._by_stages
        if len({file.resolve() for file in files}) < len(files):
            raise InputError("two outputs would be written to the same file")
        for file in files:
            check_output(file, force=force, inputs=inputs)
        return files

    def _write_picture(
        self, files: contextlib.ExitStack, path: Path, frame: Frame, settings: str
    ) -> None:
        if path not in self._writers:
            self._writers[path] = files.enter_context(picture_writer(path))
        self._writers[path](frame, settings)

    def write_stage(self, files: contextlib.ExitStack, frame: Frame) -> None:
        if self._dump:
            self._write_picture(
                files,
                self._dump_file(frame.history[-1]),
                frame.replace(depth="float"),
                str(frame.kind),
            )

    def write(
        self, files: contextlib.ExitStack, number: int, frame: Frame, settings: str, bayer: bool
    ) -> None:
        for name, target in self._targets.items():
            path = self._file_for(target, number, frame.tags.frames)
            result = frame if name is None else frame.branches[name]
            if is_dng(path):
                write_dng(path, result, settings, bayer=bayer)
            elif path == target:
                self._write_picture(files, path, result, settings)
            else:
                with picture_writer(path) as write:
                    write(result, settings)
