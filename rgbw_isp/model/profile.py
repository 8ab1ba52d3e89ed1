"""What a raw file says about its samples. None means that it does not say."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rgbw_isp.model.layouts import Pattern
from rgbw_isp.model.noise import Noise

Encoding = Literal["linear", "srgb"]
Packing = Literal["8", "16le", "16be", "raw10", "raw12"]
Box = tuple[int, int, int, int]  # left, top, width, height


@dataclass(frozen=True)
class DumpLayout:
    """The geometry of a headerless file. `stride` and `offset` are in bytes."""

    width: int
    height: int
    packing: Packing = "16le"
    stride: int | None = None
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera's 3x3 matrices under one illuminant, with the meanings they have in DNG."""

    illuminant: int  # an EXIF light source; 21 is D65
    color_matrix: np.ndarray  # XYZ to reference camera
    to_this_camera: np.ndarray = field(default_factory=lambda: np.eye(3))
    forward_matrix: np.ndarray | None = None  # balanced reference camera to XYZ D50


@dataclass(frozen=True)
class Region:
    """The samples that a correction applies to."""

    rows: slice
    columns: slice
    planes: slice


@dataclass(frozen=True, eq=False)
class GainMap:
    """Gains on a (rows, columns, planes) grid, placed in fractions of the frame's size."""

    region: Region
    origin: tuple[float, float]
    spacing: tuple[float, float]
    gains: np.ndarray


@dataclass(frozen=True, eq=False)
class ValueMap:
    """A curve, sampled evenly over 0..1, that makes levelled samples linear."""

    region: Region
    curve: np.ndarray


@dataclass(frozen=True, eq=False)
class Tags:
    format: str = "array"
    camera: str | None = None
    frames: int = 1
    dump: DumpLayout | None = None

    pattern: Pattern | None = None
    white_response: tuple[float, ...] | None = None
    noise: Noise | None = None
    encoding: Encoding | None = None

    linearization: np.ndarray | None = None
    black: np.ndarray | None = None  # (rows, columns, planes), repeated from the top left
    black_by_row: np.ndarray | None = None
    black_by_column: np.ndarray | None = None
    white: np.ndarray | None = None  # one value, or one for each plane
    peak: float | None = None  # of a whole stack, so that its frames get one white level
    clips: bool = True  # whether samples stop at the white level
    value_maps: tuple[ValueMap, ...] = ()
    gain_maps: tuple[GainMap, ...] = ()
    defects: np.ndarray | None = None  # (H, W) bool
    ignored: tuple[str, ...] = ()  # corrections that the file asks for and that are not made

    crop: Box | None = None
    orientation: int | None = None
    calibrations: tuple[Calibration, ...] = ()
    neutral: np.ndarray | None = None  # the sensor's RGB response to white, as shot
    white_xy: np.ndarray | None = None
    baseline_exposure: float = 0.0
