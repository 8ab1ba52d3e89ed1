"""The value that flows through a pipeline."""

import dataclasses
import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import Encoding, Tags
from rgbw_isp.native.develop import PixelStep, develop

if TYPE_CHECKING:
    from rgbw_isp.ops.cfa import CFA

Source = Literal["option", "file", "estimate", "assumed"]
Depth = Literal["8", "16", "float"]
DEPTH_TYPES: dict[str, DTypeLike] = {"8": np.uint8, "16": np.uint16, "float": np.float32}


class Kind(enum.StrEnum):
    """What the numbers in a frame mean."""

    SAMPLES = "file samples"
    RAW = "a raw mosaic"
    SENSOR_RGB = "sensor RGB"
    LINEAR_RGB = "linear sRGB"
    ENCODED = "an encoded image"


class Fact(NamedTuple):
    value: Any
    source: Source


def first_known(option: Any, from_file: Any, default: Any = None) -> Fact:
    """An option beats the file, which beats a default."""
    if option is not None:
        return Fact(option, "option")
    return Fact(default, "assumed") if from_file is None else Fact(from_file, "file")


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """An image and what is known about it. Stages return changed copies.

    Per-pixel colour stages only add to `pending`; reading `data` runs them all in one pass.
    """

    kind: Kind
    pixels: np.ndarray
    tags: Tags = field(default_factory=Tags)
    pending: tuple[PixelStep, ...] = ()
    facts: Mapping[str, Fact] = field(default_factory=dict)
    history: tuple[str, ...] = ()
    branches: Mapping[str, "Frame"] = field(default_factory=dict)
    encoding: Encoding = "linear"

    # Of a mosaic.
    indices: np.ndarray | None = None
    responses: np.ndarray | None = None
    noise: Noise | None = None
    missing: np.ndarray | None = None  # sites whose samples say nothing: clipped W, defects
    vignetting: np.ndarray | None = None  # the gain that lens shading gave to all filters alike

    # Of a colour image.
    gains: np.ndarray = field(default_factory=lambda: np.ones(3))
    matrix: np.ndarray = field(default_factory=lambda: np.eye(3))  # balanced sensor RGB to sRGB
    space: str = "none"
    depth: Depth | None = None

    def array(self, dtype: DTypeLike = np.float32) -> np.ndarray:
        """A new array of the pixels. In an integer type, colours span 0..1."""
        return (
            develop(self.pixels, self.pending, dtype)
            if self.pixels.ndim == 3
            else self.pixels.astype(dtype)
        )

    @functools.cached_property
    def data(self) -> np.ndarray:
        """(H, W) for a mosaic and (H, W, 3) for colours: float32, until `Encode` sets a depth."""
        if self.kind in (Kind.SAMPLES, Kind.RAW):
            return self.pixels
        return self.array(
            DEPTH_TYPES[(self.depth or "16") if self.kind == Kind.ENCODED else "float"]
        )

    @property
    def is_mosaic(self) -> bool:
        return self.pixels.ndim == 2

    @property
    def layout(self) -> tuple[np.ndarray, np.ndarray]:
        """The CFA as NumPy arrays: (H, W) indices and (K, 3) responses."""
        if self.indices is None or self.responses is None:
            raise InputError(
                "the file does not say its colour filter pattern: give it with --cfa (cfa= in "
                "Python), for example --cfa rggb"
            )
        return self.indices, self.responses

    @property
    def noise_table(self) -> np.ndarray:
        """`Noise.table` for this CFA; zero if the noise is not known."""
        indices, responses = self.layout
        return (self.noise or Noise()).table(len(responses), int(indices.max()) + 1)

    @functools.cached_property
    def cfa(self) -> "CFA | None":
        """The CFA as tensors; None if the frame has none, or none that is known."""
        from rgbw_isp.ops.cfa import CFA

        return None if self.indices is None else CFA(*self.layout)

    def replace(self, **changes: Any) -> "Frame":
        return dataclasses.replace(self, **changes)

    def retag(self, **changes: Any) -> "Frame":
        return self.replace(tags=dataclasses.replace(self.tags, **changes))

    def with_pixels(self, pixels: np.ndarray, **changes: Any) -> "Frame":
        """New pixels, in which the pending steps are taken as done."""
        return self.replace(pixels=pixels, pending=(), **changes)

    def then(self, *steps: PixelStep, **changes: Any) -> "Frame":
        return self.replace(pending=self.pending + steps, **changes)

    def noting(self, **facts: Fact) -> "Frame":
        """Record values with their sources, as plain numbers and text."""
        plain = {name: Fact(_plain(value), source) for name, (value, source) in facts.items()}
        return self.replace(facts={**self.facts, **plain})

    def __repr__(self) -> str:
        return f"<Frame: {self.kind}, {self.pixels.shape[1]}x{self.pixels.shape[0]}>"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | tuple | list):
        values = np.squeeze(np.asarray(value, float))
        return [_plain(part) for part in values] if values.ndim else _plain(values.item())
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    return value if value is None or isinstance(value, int | str) else str(value)
