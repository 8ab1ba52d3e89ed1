"""The frames of several sources as one sequence, which is read on demand."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.stack import Stack


class Entry(NamedTuple):
    name: str  # for messages
    read: Callable[[], Frame]

    @contextlib.contextmanager
    def named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if str(error).startswith(self.name):
                raise
            raise InputError(f"{self.name}: {error}") from None


# An entry, and its frame if that has had to be read already.
Found = tuple[Entry, Frame | None]


def _described(frame: Frame) -> dict[str, str]:
    """What must be the same for all the frames of a burst."""
    height, width = frame.pixels.shape[:2]
    camera = frame.facts.get("camera")
    return {
        "size": f"{width}x{height}",
        "CFA": str(frame.raw.layout) if frame.is_mosaic else "none",
        "camera": str(camera.value) if camera else "not stated",
        "encoding": frame.encoding,
    }


def check_alike(frame: Frame, first: Frame, first_name: str) -> None:
    ours, theirs = _described(frame), _described(first)
    for what, own in ours.items():
        if own != theirs[what]:
            raise InputError(f"its {what} is {own}, but that of {first_name} is {theirs[what]}")
    if frame.is_mosaic and not np.array_equal(frame.raw.indices, first.raw.indices):
        raise InputError(f"its CFA has the filters in other places than that of {first_name}")


def _from_stack(first: Frame, number: int) -> Frame:
    assert first.shot.stack
    return first.with_pixels(first.shot.stack[number])


def entries_of(sources: Sequence[Any], read_first: Callable[[Any], Frame]) -> Iterator[Found]:
    """Every frame of every source, in turn."""
    # Files that state no white level get one from all of them, or a dark frame's would be too low.
    together = Stack(lambda number: read_first(sources[number]).pixels, len(sources))

    def read(source: Any) -> Frame:
        frame = read_first(source)
        needs_others = frame.sensor.white is None and frame.shot.stack is None
        return frame.with_shot(stack=together) if needs_others else frame

    for position, source in enumerate(sources):
        name = str(source) if isinstance(source, Path) else f"input {position}"
        first = read(source)
        if first.shot.frames == 1:
            yield Entry(name, functools.partial(read, source)), first
            continue
        for number in range(first.shot.frames):
            entry = Entry(f"{name}, frame {number}", functools.partial(_from_stack, first, number))
            yield entry, None if number else first
