"""From a raw file or an array to frames, with what the user states laid over what the file says."""

import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgbw_isp.base.atomic import PathLike
from rgbw_isp.base.errors import InputError, reading
from rgbw_isp.base.notes import note
from rgbw_isp.calibration.resolver import resolve
from rgbw_isp.io.raw import open_raw, read_samples
from rgbw_isp.io.simple import open_array
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.profile import HeaderlessFormat, SensorProfile
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.model.stack import Stack

type Source = Path | np.ndarray | Frame
type SourceLike = PathLike | ArrayLike | bytes | Frame


def as_source(source: SourceLike) -> Source:
    """A file's path, a frame, or the samples that a camera gave: an array, a tensor or bytes."""
    if isinstance(source, Frame):
        return source
    if isinstance(source, str | os.PathLike):
        return Path(source)
    return np.asarray(memoryview(source) if isinstance(source, bytes) else source)


def name_of(source: Path | np.ndarray) -> Path:
    """What messages call it."""
    return source if isinstance(source, Path) else Path("the array")


def open_samples(source: Path | np.ndarray, form: HeaderlessFormat | None) -> RawFile:
    if isinstance(source, Path):
        return open_raw(source, form)
    with reading(name_of(source)):
        return open_array(source, form)


def _file_facts(file: RawFile, sensor: SensorProfile, samples: np.ndarray) -> dict[str, Fact]:
    sized_by = sensor.fact("headerless").source if file.sensor.headerless else "file"
    facts: dict[str, Any] = {
        "format": Fact(file.format, "file"),
        "camera": Fact(file.camera, "file"),
        "width": Fact(samples.shape[1], sized_by),
        "height": Fact(samples.shape[0], sized_by),
        "iso": sensor.fact("iso"),
        "frames": Fact(file.shot.frames, "file"),
        "sample_type": Fact(samples.dtype.name, "file"),
        "not_applied": Fact(", ".join(file.ignored) or None, "file"),
    }
    return {name: fact for name, fact in facts.items() if fact.value is not None}


def _with_layout(frame: Frame) -> Frame:
    sensor = frame.sensor
    if sensor.layout is not None:
        raw = RawImage.under(sensor.layout, frame.pixels, sensor.white_response, sensor.noise)
        raw.check_filters()
        frame = frame.replace(image=raw).noting(cfa=sensor.fact("layout"))
    return frame if sensor.noise is None else frame.noting(noise=sensor.fact("noise"))


def read_frames(
    path: Path, file: RawFile, sensor: SensorProfile, only: int | None
) -> Iterator[Frame]:
    """Each frame's samples as stored, or `only` that one's."""
    shot, numbers = file.shot, range(file.shot.frames)
    if shot.frames > 1:
        stack = Stack(functools.partial(read_samples, path, file), shot.frames)
        shot = dataclasses.replace(shot, stack=stack)
    if file.ignored:
        note(f"the file asks for corrections that are not made: {', '.join(file.ignored)}")
    form, stated_by = sensor.fact("headerless")
    if form and stated_by != "profile" and not file.sensor.headerless:
        note(
            f"a {file.format} file describes its own samples, so --size and --packing are not used"
        )
    encoding = resolve(sensor.fact("encoding"), assumed="linear")
    clips = resolve(sensor.fact("clips"), assumed=True).value
    for number in numbers if only is None else [only]:
        samples = read_samples(path, file, number)
        if sensor.size and sensor.size != samples.shape[1::-1]:
            raise InputError(
                f"{path}: the profile is for a sensor of {sensor.size[0]}x{sensor.size[1]}, but "
                f"this frame is {samples.shape[1]}x{samples.shape[0]}"
            )
        frame = Frame(Kind.SAMPLES, samples, sensor, shot, encoding=encoding.value, clips=clips)
        frame = frame.noting(**_file_facts(file, sensor, samples), encoding=encoding)
        yield _with_layout(frame) if frame.is_mosaic else frame
