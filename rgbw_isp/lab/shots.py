"""Reading long series of darks and flats, with only a few frames in memory at a time."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.folders import list_files
from rgbw_isp.base.progress import silent
from rgbw_isp.base.threads import read_ahead
from rgbw_isp.calibration.profiles import stated_levels
from rgbw_isp.calibration.series.sampling import Sampling
from rgbw_isp.io.raw import RAW_SUFFIXES
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.profile import SensorProfile
from rgbw_isp.pipeline import Linearize, Read
from rgbw_isp.pipeline.source import as_source, name_of, read_frames

Levels = tuple[float, float]


class Place(NamedTuple):
    """A file or an array of frames."""

    source: Path | np.ndarray
    name: str


class Taken(NamedTuple):
    """One frame of a series, in linear counts."""

    place: Place
    number: int
    name: str
    iso: float | None
    samples: np.ndarray


def places_of(shots: Any, kind: str) -> list[Place]:
    """From a file, a folder, an array, or a list of those."""
    if shots is None:
        return []
    is_one = isinstance(shots, str | os.PathLike | bytes) or hasattr(shots, "shape")
    sources = [as_source(shot) for shot in ([shots] if is_one else shots)]
    if any(isinstance(source, Frame) for source in sources):
        raise InputError(
            f"a {kind} is a file or an array of counts, not a frame that has been read"
        )
    files = list_files([source for source in sources if isinstance(source, Path)], RAW_SUFFIXES)
    arrays = [source for source in sources if isinstance(source, np.ndarray)]
    return [
        *(Place(file, str(file)) for file in files),
        *(Place(array, f"{kind} array {number}") for number, array in enumerate(arrays)),
    ]


class ShotReader:
    """Reads frames, and holds them all to the size and the CFA of the first."""

    def __init__(self, read: Read, linearize: Linearize, first: Place) -> None:
        self._read, self._linearize, self._first = read, linearize, first.name
        frame = linearize.apply(next(read.frames(first.source, 0)), silent)
        if not frame.is_mosaic:
            raise InputError(f"{first.name}: it is demosaiced already, so it cannot show its sites")
        self.sampling = Sampling(frame.raw.layout, frame.raw.indices)
        # By ISO: the first frame's sensor, and the levels that its file stated.
        self.sensors: dict[float | None, SensorProfile] = {}
        self.file_levels: dict[float | None, Levels | None] = {}
        self.first_sensor = frame.sensor

    def _check(self, name: str, sensor: SensorProfile, shape: tuple[int, ...]) -> None:
        height, width = self.sampling.indices.shape
        if shape != (height, width):
            raise InputError(
                f"{name}: it is {shape[1]}x{shape[0]}{' in colour' * (len(shape) > 2)}, but "
                f"{self._first} is {width}x{height}"
            )
        if sensor.layout is not None and str(sensor.layout) != str(self.sampling.layout):
            raise InputError(
                f"{name}: its CFA is {sensor.layout}, but that of {self._first} is "
                f"{self.sampling.layout}"
            )

    def _frames(self, place: Place, numbers: Sequence[int] | None) -> Iterator[Taken]:
        file, sensor = self._read.opened(place.source)
        levels, iso = stated_levels(file.sensor), sensor.iso
        # Laying the CFA over every frame would take as long as reading it.
        bare = sensor.replace(layout=None)
        for number in range(file.shot.frames) if numbers is None else numbers:
            name = f"{place.name}, frame {number}" if file.shot.frames > 1 else place.name
            (frame,) = read_frames(name_of(place.source), file, bare, number)
            self._check(name, sensor, frame.pixels.shape)
            frame = self._linearize.apply(frame, silent)
            self.sensors.setdefault(iso, frame.sensor)
            if frame.sensor.fact("linearization").source != "file":
                levels = None  # they are in the units that the user's table replaces
            samples, first = frame.pixels, self.file_levels.setdefault(iso, levels)
            if levels and first and levels != first:
                scale = (first[1] - first[0]) / (levels[1] - levels[0])
                samples = ((samples - levels[0]) * scale + first[0]).astype(np.float32)
            yield Taken(place, number, name, iso, samples)

    def frames(self, places: Iterable[Place]) -> Iterator[Taken]:
        return read_ahead(taken for place in places for taken in self._frames(place, None))

    def again(self, wanted: Sequence[Taken]) -> Iterator[Taken]:
        """Frames that have been read before, whole. Each file is opened once."""
        files = [list(group) for _, group in itertools.groupby(wanted, lambda t: t.place.name)]
        return read_ahead(
            taken
            for group in files
            for taken in self._frames(group[0].place, [each.number for each in group])
        )
