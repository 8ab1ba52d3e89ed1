"""Opening what a pipeline is given: one source, or the sources of a burst."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.folders import list_files
from rgbw_isp.base.progress import Progress
from rgbw_isp.io.raw import RAW_SUFFIXES
from rgbw_isp.model.frame import Frame
from rgbw_isp.pipeline.outputs import PICTURE_MARK, is_dng, is_marked
from rgbw_isp.pipeline.runner import open_source
from rgbw_isp.pipeline.stage import Stage
from rgbw_isp.pipeline.stages.merge import Merge


def _frames_in(folder: Path, output: Path | None) -> list[Path]:
    """In the order of the numbers in their names, and without the results of earlier runs."""

    def is_result(file: Path) -> bool:
        is_own = not is_dng(file) or (output is not None and file.resolve() == output.resolve())
        return is_own and is_marked(file, PICTURE_MARK)

    def padded(file: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name)

    return sorted((f for f in list_files([folder], RAW_SUFFIXES) if not is_result(f)), key=padded)


def burst_sources(given: Sequence[Any], output: Path | None = None) -> tuple[Any, ...]:
    """The sources, with each folder's raws in its place. A file that comes twice counts once."""
    found: dict[Any, Any] = {}
    for number, source in enumerate(given):
        if not isinstance(source, Path):
            found[number] = source
            continue
        for file in _frames_in(source, output) if source.is_dir() else [source]:
            found.setdefault(file.resolve(), file)
    return tuple(found.values())


def open_sources(
    stages: Sequence[Stage], sources: Any, only: int | None, progress: Progress
) -> tuple[Iterator[Frame], Sequence[Stage]]:
    """As `open_source` does. With a merge stage, `sources` may be a tuple of them."""
    sources = sources if isinstance(sources, tuple) else (sources,)
    stage = next((stage for stage in stages if isinstance(stage, Merge)), None)
    if not sources:
        raise InputError("there is no frame to work on")
    if stage is None and len(sources) > 1:
        raise InputError("several raws make one picture only in a pipeline with a merge stage")
    frames, left = open_source(stages, sources[0], only)
    if stage is None or stage not in left:
        return frames, left
    # OpenCV takes a while to import.
    from rgbw_isp.pipeline.bursts import merging_frames

    def read_first(source: Any) -> Frame:
        own_frames, own_left = open_source(stages, source, 0)
        if own_left != left:
            raise InputError("the frames of a burst must have been through the same stages")
        return next(own_frames)

    earlier = left[: left.index(stage)]
    return merging_frames(stage, earlier, sources, read_first, only, progress), left
