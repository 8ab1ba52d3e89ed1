"""The stages from a file to a levelled raw."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializationInfo,
    field_serializer,
    field_validator,
)

from rgbw_isp.base.atomic import PathLike
from rgbw_isp.base.errors import InputError, check_choice, reading
from rgbw_isp.base.parameters import AnyCase, FilePath, Typed, relative_to_config
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.calibration.mosaic import with_white_response
from rgbw_isp.calibration.profiles import profile_for
from rgbw_isp.calibration.resolver import resolve, with_profile, with_stated
from rgbw_isp.correction.levels import READ_STAGES, apply_levels, linearize
from rgbw_isp.io.profile_file import profile_digest, read_profile
from rgbw_isp.io.raw import MAP_SUFFIXES, load_layout
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.layouts import RandomLayout, parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import Encoding, HeaderlessFormat, Packing, SensorProfile
from rgbw_isp.pipeline.source import SourceLike, as_source, name_of, open_samples, read_frames
from rgbw_isp.pipeline.stage import Stage


def _is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value.strip().lower() in words


def _noise_text(value: Any) -> str | None:
    if value is None or _is_word(value, "auto", "estimate"):
        return value
    noise = Noise.parse(value)
    numbers = (",".join(map(repr, values)) for values in (noise.read, noise.shot))
    return value if isinstance(value, str) else "/".join(numbers)


class Read(Stage):
    """Load a raw file or an array. These values beat a `profile`'s, which beat the file's own."""

    accepts = ()
    produces = Kind.SAMPLES

    profile: InstanceOf[SensorProfile] | FilePath | None = Field(
        default=None, description="a file from `rgbw-isp calibrate`, or a SensorProfile"
    )
    iso: PositiveFloat | None = None  # the shot's gain, for a profile that knows several
    cfa: FilePath | str | None = None
    seed: int | None = None
    white_response: Annotated[tuple[float, float, float] | Literal["auto"] | None, Typed] = Field(
        default=None, description="three numbers (R,G,B), or auto"
    )
    noise: Annotated[str | None, BeforeValidator(_noise_text)] = None
    encoding: Annotated[Encoding | None, AnyCase] = None
    size: Annotated[tuple[PositiveInt, PositiveInt] | None, Typed] = Field(
        default=None, description="WxH"
    )
    packing: Annotated[Packing | None, AnyCase] = None
    stride: PositiveInt | None = None
    offset: NonNegativeInt | None = None
    keep_location: bool | None = None  # whether outputs tell where the shot was taken

    @field_validator("cfa", mode="before")
    @classmethod
    def _pattern_or_path(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower().endswith(MAP_SUFFIXES):
            return Path(value)
        if isinstance(value, str):
            parse_layout(value)
        return value

    @field_serializer("profile", mode="plain")
    def _path_or_digest(self, profile: Any, info: SerializationInfo) -> str | None:
        if isinstance(profile, SensorProfile):
            return f"in memory, sha256 {profile_digest(profile)}"
        return profile and relative_to_config(profile, info)

    def loaded_profile(self) -> SensorProfile:
        if isinstance(self.profile, str | os.PathLike):
            return read_profile(self.profile)
        return self.profile or SensorProfile()

    def _headerless(self, stored: HeaderlessFormat | None) -> Fact:
        """A new size describes a new dump. Other keys change the profile's `stored` one."""
        size, source = self.given("size")
        keys = {
            k: v for k in ("packing", "stride", "offset") if (v := getattr(self, k)) is not None
        }
        if size:
            return Fact(HeaderlessFormat(size[0], size[1], **keys), source)
        if not stored and any(keys.values()):
            raise InputError(
                "--packing, --stride and --offset describe a dump, which needs --size WxH"
            )
        return Fact(stored and stored._replace(**keys), "profile")

    def _laid_over(self, sensor: SensorProfile) -> SensorProfile:
        stated = {key: self.given(key) for key in ("white_response", "noise", "encoding")}
        if self.cfa is not None:
            stored_seed = sensor.layout.seed if isinstance(sensor.layout, RandomLayout) else 0
            layout = load_layout(self.cfa, stored_seed if self.seed is None else self.seed)
            stated["layout"] = Fact(layout, self.given("cfa").source)
        # These words ask for an estimate, whatever the file or the profile says.
        if _is_word(self.white_response, "auto"):
            sensor = sensor.replace(white_response=None)
        if _is_word(self.noise, "estimate"):
            sensor = sensor.replace(noise=None, counts_per_electron=None)
        values = {k: v for k, v in stated.items() if not _is_word(v.value, "auto", "estimate")}
        return with_stated(sensor, **values)

    def opened(self, source: Path | np.ndarray) -> tuple[RawFile, SensorProfile]:
        """The file, and what it, the profile and these keys together say about its sensor."""
        profile = self.loaded_profile()
        stored = profile.headerless
        if stored and (isinstance(source, np.ndarray) or source.suffix.lower() == ".npy"):
            stored = stored._replace(stride=None, offset=0)
        form = self._headerless(stored)
        try:
            file = open_samples(source, form.value)
        except InputError as error:
            if not (stored and form.source == "profile" and "--size" in str(error)):
                raise
            size = f"{stored.width}x{stored.height}"
            raise InputError(f"{error}. The profile is for dumps of {size}") from None
        if not self.keep_location:
            exif = dataclasses.replace(file.shot.exif, location={})
            file = dataclasses.replace(file, shot=dataclasses.replace(file.shot, exif=exif))
        iso = resolve(self.given("iso"), Fact(file.shot.exif.iso, "file"))
        sensor = with_profile(file.sensor, profile_for(file, iso.value, profile))
        sensor = with_stated(sensor.replace(headerless=None), headerless=form, iso=iso)
        return file, self._laid_over(sensor)

    def frames(self, source: Path | np.ndarray, only: int | None = None) -> Iterator[Frame]:
        return read_frames(name_of(source), *self.opened(source), only)

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        return frame


class Linearize(Stage):
    """Undo companding with `table`, or else with the file's. Sample n becomes table[n]."""

    accepts = (Kind.SAMPLES,)

    table: Annotated[tuple[float, ...], Field(min_length=2)] | FilePath | None = Field(
        default=None, description="a list of numbers, or a text file of them"
    )

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        table, source = self.given("table")
        stated = Fact(_read_table(table) if isinstance(table, Path) else table, source)
        return linearize(frame.replace(sensor=with_stated(frame.sensor, linearization=stated)))


def _read_table(path: Path) -> np.ndarray:
    with reading(path):
        try:
            table = np.asarray_chkfinite(
                path.read_text("utf-8-sig").replace(",", " ").split(), float
            )
        except ValueError as error:
            raise InputError(f"a table holds only numbers ({error})") from None
        if len(table) < 2 or (np.diff(table) < 0).any():
            raise InputError("a table is one rising number for each sample value, and nothing else")
    return table


def _black_rows(value: Any) -> Any:
    if isinstance(value, str) and ("/" in value or "," in value):
        value = [row.split(",") for row in value.split("/")]
    if isinstance(value, list | tuple) and (
        np.ndim(np.array(value, object)) != 2 or len(value) < 2
    ):
        raise InputError("write levels that differ by site as a tile, such as 64,65/66,64")
    return value


class Levels(Stage):
    """Scale black to 0 and white to 1. `black` is one number, or a tile of them."""

    accepts = (Kind.SAMPLES,)
    produces = Kind.RAW

    black: Annotated[float | tuple[tuple[float, ...], ...] | None, BeforeValidator(_black_rows)] = (
        None
    )
    white: float | None = None

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        sensor = with_stated(frame.sensor, black=self.given("black"), white=self.given("white"))
        return with_white_response(apply_levels(frame.replace(sensor=sensor)))


def read_raw(
    path: SourceLike,
    *,
    black: ArrayLike | None = None,
    white: float | None = None,
    profile: SensorProfile | PathLike | None = None,
    frame: int = 0,
    **options: Any,
) -> Frame:
    """Read one frame of a raw file, or of an array. `options` are the keys of the `read` stage.

    `.data` is (H, W) float32 with black at 0 and white at 1, not clipped. `.cfa` is None if
    nothing gives a pattern. `.facts` says where each value came from. The other arguments beat a
    `profile`, which beats the file.

    >>> frame = read_raw("plain.tif", cfa="grbg", profile=SensorProfile(black=64, white=4095))
    >>> frame.facts["cfa"].source, frame.facts["black"]
    ('option', Fact(value=64, source='profile'))
    """
    for key in options:
        check_choice("keyword", Read.model_fields, key)
    # Not validated as a config is, because arrays are welcome here.
    reader, source = Read.model_construct(profile=profile, **options), as_source(path)
    if isinstance(source, Frame):
        raise InputError("this frame has been read already")
    (samples,) = reader.frames(source, frame)
    levels = Levels.model_construct(black=black, white=white)
    return levels.apply(linearize(samples), silent).replace(history=READ_STAGES)
