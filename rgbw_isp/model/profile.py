"""What is known about a sensor, and about one shot. None means that a value is not known."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from rgbw_isp.model.facts import Fact, Source
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.model.maps import GainMap, GainTable, LateStep, SampleMap
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.pattern import FixedPattern
from rgbw_isp.model.stack import Stack

Encoding = Literal["linear", "srgb"]
Packing = Literal["8", "16le", "16be", "raw10", "raw12", "raw14", "12packed", "10p", "12p"]


class HeaderlessFormat(NamedTuple):
    """How a file without a header holds its samples. `stride` and `offset` are in bytes."""

    width: int
    height: int
    packing: Packing = "16le"
    stride: int | None = None
    offset: int = 0


class BlackLevel(NamedTuple):
    """A (rows, columns, planes) block repeated from the top left, plus offsets for whole lines."""

    block: np.ndarray
    by_row: np.ndarray | None = None
    by_column: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera's 3x3 matrices under one illuminant, with the meanings they have in DNG."""

    illuminant: int  # an EXIF light source; 21 is D65
    color_matrix: np.ndarray  # XYZ to reference camera
    to_this_camera: np.ndarray = field(default_factory=lambda: np.eye(3))
    forward_matrix: np.ndarray | None = None  # balanced reference camera to XYZ D50
    white_xy: np.ndarray | None = None  # of an illuminant that has no EXIF number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SensorProfile:
    """What stays the same from one shot of a sensor to the next. Every field is optional.

    `layout`, `white_response`, `noise`, `black` and `white` take the values of the options
    `--cfa`, `--white-response`, `--noise`, `--black` and `--white`. `calibrate` measures the rest.

    >>> print(SensorProfile(layout="rggb", black=64, white=1023).layout)
    rggb (RG/GB)
    """

    layout: Any = None  # a `Layout`, once the profile is made
    white_response: Any = None
    noise: Any = None  # a `Noise`
    encoding: Encoding | None = None
    headerless: HeaderlessFormat | None = None
    size: tuple[int, int] | None = None  # the width and height that its frames must have

    linearization: np.ndarray | None = None
    black: Any = None  # a `BlackLevel`
    white: Any = None  # one level, or one for each plane
    clips: bool | None = None  # whether samples stop at the white level, as most sensors' do
    value_maps: tuple[SampleMap, ...] | None = None  # applied in order, once the levels are

    gain_maps: tuple[GainMap, ...] | None = None
    defects: np.ndarray | None = None  # (H, W) bool
    calibrations: tuple[Calibration, ...] | None = None

    # What darks and flats show. These are in the units of `black` and `white`, called counts.
    read_noise: np.ndarray | None = None  # (K,) standard deviations
    counts_per_electron: np.ndarray | None = None  # (K,)
    offsets: FixedPattern | None = None  # on top of `black`
    file_levels: tuple[float, float] | None = None  # the black and white that those files stated
    iso: float | None = None  # the gain at which all values in counts hold
    other_gains: "tuple[SensorProfile, ...] | None" = None  # each with an `iso` and such values

    response: FixedPattern | None = None  # how far each site's gain lies from 1
    shading: np.ndarray | None = None  # a grid of gains, with a plane for each filter
    neutral: np.ndarray | None = None  # its RGB response to white, if it knows only one light
    measured: Mapping[str, Any] | None = None  # figures for reports; nothing is computed from them

    # Kept by the resolver. A field that is not listed came from the raw file.
    sources: Mapping[str, Source] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.layout, str):
            object.__setattr__(self, "layout", parse_layout(self.layout))
        if self.noise is not None:
            object.__setattr__(self, "noise", Noise.parse(self.noise))
        if not isinstance(self.black, BlackLevel | None):
            object.__setattr__(self, "black", BlackLevel(np.atleast_3d(self.black)))

    def __repr__(self) -> str:
        known = (name for name, value in vars(self).items() if value is not None)
        return f"<SensorProfile: {', '.join(n for n in known if n != 'sources') or 'empty'}>"

    def replace(self, **changes: Any) -> "SensorProfile":
        return dataclasses.replace(self, **changes)

    def fact(self, name: str) -> Fact:
        return Fact(getattr(self, name), self.sources.get(name, "file"))


@dataclass(frozen=True)
class Exif:
    """Tags that describe a shot, by their EXIF names, in the directories that EXIF has them in."""

    main: Mapping[str, Any] = field(default_factory=dict)
    photo: Mapping[str, Any] = field(default_factory=dict)
    location: Mapping[int, Any] = field(default_factory=dict)  # the GPS directory, by number

    def __bool__(self) -> bool:
        return bool(self.main or self.photo or self.location)

    @property
    def camera(self) -> str | None:
        return self.main.get("Model")

    @property
    def iso(self) -> float | None:
        return self.photo.get("ISOSpeedRatings") or None

    @property
    def maker(self) -> str:
        return self.main.get("Make", "").lower()


@dataclass(frozen=True, eq=False, kw_only=True)
class Shot:
    """What a raw file says about its own exposure, as opposed to the sensor."""

    frames: int = 1
    number: int = 0  # among the frames that are merged
    stack: Stack | None = None  # all the frames, if there are several
    crop: Box | None = None
    orientation: int | None = None
    neutral: np.ndarray | None = None  # the sensor's RGB response to the scene's white
    white_xy: np.ndarray | None = None
    baseline_exposure: float = 0.0
    pixel_aspect: float = 1.0  # a site's width over its height
    after_demosaic: tuple[LateStep, ...] = ()
    gain_table: GainTable | None = None
    exif: Exif = field(default_factory=Exif)
