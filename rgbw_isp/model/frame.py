"""The value that flows through a pipeline."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.geometry import Box, orient
from rgbw_isp.model.maps import GainMap, cropped_grid, gains_from_maps
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import Encoding, SensorProfile, Shot
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.develop import PixelStep, develop

if TYPE_CHECKING:
    from rgbw_isp.ops.cfa import CFA

# Sensors level off a little under their nominal white.
CLIP_LEVEL = 0.99
Depth = Literal["8", "16", "float"]
DEPTH_TYPES: dict[str, DTypeLike] = {"8": np.uint8, "16": np.uint16, "float": np.float32}


class Kind(enum.StrEnum):
    """What the numbers in a frame mean."""

    SAMPLES = "file samples"
    RAW = "a raw mosaic"
    SENSOR_RGB = "sensor RGB"
    LINEAR_RGB = "linear sRGB"
    ENCODED = "an encoded image"


class Companion(NamedTuple):
    """Another frame of a burst, which is read only when it is merged."""

    number: int
    exposure: float  # roughly, over the reference's
    load: Callable[["Frame"], "Frame"]  # given the reference, so as to be treated alike


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """An image and what is known about it. Stages return changed copies.

    Per-pixel colour stages only add to `pending`; reading `data` runs them all in one pass.

    >>> frame = Frame(Kind.LINEAR_RGB, np.full((2, 3, 3), 0.5, np.float32))
    >>> frame, frame.array(np.uint8)[0, 0].tolist()
    (<Frame: linear sRGB, 3x2>, [128, 128, 128])
    """

    kind: Kind
    image: RawImage | np.ndarray  # an array if it has colours, or if its layout is not known
    # What the sources have stated. A stage removes a correction from them once it is made.
    sensor: SensorProfile = field(default_factory=SensorProfile)
    shot: Shot = field(default_factory=Shot)
    pending: tuple[PixelStep, ...] = ()
    facts: Mapping[str, Fact] = field(default_factory=dict)  # only reported, never computed with
    history: tuple[str, ...] = ()
    branches: Mapping[str, "Frame"] = field(default_factory=dict)
    encoding: Encoding = "linear"
    clips: bool = True  # whether the samples stopped at white
    saturation: float = 1.0  # the level at which they did, which some sensors have under white
    shading: np.ndarray | None = None  # a grid of the gains that R, G and B have had since then
    companions: tuple[Companion, ...] = ()

    # Of a colour image.
    peak: float = 0.0  # of a merged bracket: the brightest value, which a display must still show
    gains: np.ndarray = field(default_factory=lambda: np.ones(3))
    matrix: np.ndarray = field(default_factory=lambda: np.eye(3))  # balanced sensor RGB to sRGB
    highlights: str = "none"  # the mode in which clipped colours have been treated
    space: str = "none"
    depth: Depth | None = None

    @property
    def pixels(self) -> np.ndarray:
        """The numbers as they are held, before the pending steps."""
        return self.image.samples if isinstance(self.image, RawImage) else self.image

    def array(self, dtype: DTypeLike = np.float32) -> np.ndarray:
        """A new array of the pixels. In an integer type, colours span 0..1."""
        pixels = self.pixels
        return pixels.astype(dtype) if self.is_mosaic else develop(pixels, self.pending, dtype)

    @functools.cached_property
    def data(self) -> np.ndarray:
        """(H, W) for a mosaic and (H, W, 3) for colours: float32, until `Encode` sets a depth."""
        if self.kind in (Kind.SAMPLES, Kind.RAW):
            return self.pixels
        depth = (self.depth or "16") if self.kind == Kind.ENCODED else "float"
        return self.array(DEPTH_TYPES[depth])

    @property
    def is_mosaic(self) -> bool:
        return self.pixels.ndim == 2

    @property
    def ceiling(self) -> float:
        """The level from which its samples are clipped."""
        return CLIP_LEVEL * self.saturation if self.clips else np.inf

    @property
    def has_layout(self) -> bool:
        return isinstance(self.image, RawImage)

    @property
    def raw(self) -> RawImage:
        if not isinstance(self.image, RawImage):
            raise InputError(
                "the file does not say its colour filter pattern: give it with --cfa (cfa= in "
                "Python), for example --cfa rggb"
            )
        return self.image

    @property
    def noise(self) -> Noise | None:
        return self.raw.noise if self.has_layout else self.sensor.noise

    @property
    def missing(self) -> np.ndarray | None:
        """The sites whose samples are no measurement: those that say nothing, and saturated W."""
        if not self.has_layout:
            return None
        raw = self.raw
        return raw.missing if raw.bounds is None else raw.with_missing(raw.bounds > 0).missing

    @functools.cached_property
    def cfa(self) -> "CFA | None":
        """The layout as tensors; None if the frame has none, or none that is known."""
        from rgbw_isp.ops.cfa import CFA

        return CFA(self.raw.indices, self.raw.responses) if self.has_layout else None

    def replace(self, **changes: Any) -> "Frame":
        return dataclasses.replace(self, **changes)

    def with_raw(self, **changes: Any) -> "Frame":
        return self.replace(image=self.raw.replace(**changes))

    def with_sensor(self, **changes: Any) -> "Frame":
        return self.replace(sensor=dataclasses.replace(self.sensor, **changes))

    def with_shot(self, **changes: Any) -> "Frame":
        return self.replace(shot=dataclasses.replace(self.shot, **changes))

    def with_pixels(self, pixels: np.ndarray, **changes: Any) -> "Frame":
        """New pixels, in which the pending steps are taken as done. A mosaic keeps its layout."""
        stays_mosaic = self.has_layout and pixels.ndim == 2
        if stays_mosaic and pixels.shape != self.pixels.shape:
            raise InputError("a mosaic changes its size only by a crop, which moves its layout too")
        image = self.raw.replace(samples=pixels) if stays_mosaic else pixels
        return self.replace(image=image, pending=(), **changes)

    def then(self, *steps: PixelStep, **changes: Any) -> "Frame":
        return self.replace(pending=self.pending + steps, **changes)

    def noting(self, **facts: Fact) -> "Frame":
        """Record values with their sources, as plain numbers and text."""
        return self.replace(facts={**self.facts, **{k: fact.plain() for k, fact in facts.items()}})

    def cropped(self, box: Box) -> "Frame":
        frame = self._with_grids_moved(lambda grid: cropped_grid(grid, box, self.pixels.shape))
        image = frame.raw.cropped(box) if frame.has_layout else box.of(frame.pixels)
        return frame._with_maps_moved(box.of).replace(image=image).with_shot(crop=None)

    def turned(self, orientation: int) -> "Frame":
        move = functools.partial(orient, orientation=orientation)
        frame, aspect = self._with_grids_moved(move), self.shot.pixel_aspect
        image = frame.raw.turned(orientation) if frame.has_layout else move(frame.pixels)
        crop = self.shot.crop and self.shot.crop.turned(orientation, self.pixels.shape)
        moved = frame._with_maps_moved(move).replace(image=image)
        aspect = 1 / aspect if orientation > 4 else aspect
        return moved.with_shot(crop=crop, orientation=None, pixel_aspect=aspect)

    def _with_grids_moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Frame":
        frame, table = self, self.shot.gain_table
        if any(step.varies_over_the_frame for step in self.pending):
            frame = frame.with_pixels(self.array())
        if self.sensor.shading is not None:
            frame = frame.with_sensor(shading=move(self.sensor.shading))
        if table:
            frame = frame.with_shot(gain_table=table._replace(gains=move(table.gains)))
        return frame if self.shading is None else frame.replace(shading=move(self.shading))

    def _with_maps_moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Frame":
        """Corrections that are still to come must follow their sites."""
        frame, maps = self, self.sensor.gain_maps
        if self.kind == Kind.RAW and self.sensor.defects is not None:
            frame = frame.with_sensor(defects=move(self.sensor.defects))
        if self.kind == Kind.RAW and maps:
            gains = move(gains_from_maps(maps, self.pixels.shape))
            frame = frame.with_sensor(gain_maps=(GainMap.sampling(gains),))
        return frame

    def __repr__(self) -> str:
        return f"<Frame: {self.kind}, {self.pixels.shape[1]}x{self.pixels.shape[0]}>"
