"""The stages from a file to sensor RGB."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.parameters import AnyCase, FilePath, Typed
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.mosaic import with_noise, with_white_response, without_vignetting_gain
from rgbw_isp.correction import shading
from rgbw_isp.correction.levels import apply_levels, linearize
from rgbw_isp.io.raw import (
    MAP_SUFFIXES,
    SensorOptions,
    dump_layout,
    open_raw,
    read_frames,
    read_samples,
)
from rgbw_isp.io.source import reading
from rgbw_isp.model.frame import Fact, Frame, Kind, first_known
from rgbw_isp.model.layouts import parse_pattern
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import Encoding, Packing
from rgbw_isp.native import mosaic_image
from rgbw_isp.pipeline.stage import Stage
from rgbw_isp.reconstruct.methods import check_method, reconstruct
from rgbw_isp.reconstruct.paper.recipe import PaperRecipe
from rgbw_isp.reconstruct.settings import Capture, Settings

_PAPER_KEYS = ("steps", "width", "tile", "schedule", "jitter")


def _noise_text(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value.strip().lower() in ("auto", "estimate")):
        return value
    noise = Noise.parse(value)
    return (
        value
        if isinstance(value, str)
        else "/".join(",".join(map(repr, v)) for v in (noise.read, noise.shot))
    )


class Read(Stage):
    """Load a raw file. These values beat the file's own."""

    accepts = ()
    produces = Kind.SAMPLES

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

    @field_validator("cfa", mode="before")
    @classmethod
    def _pattern_or_path(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower().endswith(MAP_SUFFIXES):
            return Path(value)
        if isinstance(value, str):
            parse_pattern(value)
        return value

    def frames(self, path: Path, only: int | None = None) -> Iterator[Frame]:
        options = SensorOptions(self.cfa, self.seed, self.white_response, self.noise, self.encoding)
        return read_frames(
            path, options, dump_layout(self.size, self.packing, self.stride, self.offset), only
        )

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        return frame


class Linearize(Stage):
    """Undo companding with `table`, or else with the file's. Sample n becomes table[n]."""

    accepts = (Kind.SAMPLES,)

    table: Annotated[tuple[float, ...], Field(min_length=2)] | FilePath | None = Field(
        default=None, description="a list of numbers, or a text file of them"
    )

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        if not isinstance(self.table, Path):
            return linearize(frame, self.table)
        with reading(self.table):
            words = self.table.read_text("utf-8-sig").replace(",", " ").split()
            try:
                table = np.asarray_chkfinite(words, float)
            except ValueError as error:
                raise InputError(f"a table holds only numbers ({error})") from None
            if len(table) < 2 or (np.diff(table) < 0).any():
                raise InputError(
                    "a table is one rising number for each sample value, and nothing else"
                )
        return linearize(frame, table)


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
        return with_white_response(apply_levels(frame, self.black, self.white))


class RepairDefects(Stage):
    """Replace the defective sites that the file lists and, with `detect`, those that stand out."""

    accepts = (Kind.RAW,)

    detect: bool = False
    threshold: float = Field(default=6.0, gt=0)  # in standard deviations of the noise

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        defects = frame.tags.defects
        if not frame.is_mosaic or (defects is None and not self.detect):
            return frame
        if self.detect:
            frame = with_noise(frame)
            found = mosaic_image.find_defects(
                frame.pixels, *frame.layout, frame.noise_table, self.threshold
            )
            defects = found if defects is None else found | defects
        assert defects is not None
        unusable = defects if frame.missing is None else defects | frame.missing
        filled = mosaic_image.fill_sites(frame.pixels, *frame.layout, unusable)
        repaired = frame.with_pixels(np.where(defects, filled, frame.pixels)).retag(defects=None)
        return repaired.noting(
            defects=Fact(int(defects.sum()), "estimate" if self.detect else "file")
        )


class LensShading(Stage):
    """Even out the light with `flat`, a raw of a uniform field, or else the file's gain maps."""

    accepts = (Kind.RAW,)

    flat: FilePath | None = None

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        if self.flat:
            gains, source = self._flat_gains(frame, self.flat), Fact("flat frame", "option")
        elif frame.tags.gain_maps:
            gains = shading.gains_from_maps(frame.tags.gain_maps, frame.pixels.shape)
            source = Fact("gain map", "file")
        else:
            return frame
        return shading.apply_gains(frame, gains).retag(gain_maps=()).noting(lens_shading=source)

    @staticmethod
    def _flat_gains(frame: Frame, path: Path) -> np.ndarray:
        file = open_raw(path, frame.tags.dump)
        samples = read_samples(path, file)
        if samples.shape != frame.pixels.shape:
            raise InputError(
                f"the flat frame {path} is {samples.shape}, but the raw is {frame.pixels.shape}"
            )
        flat = linearize(frame.with_pixels(samples))
        # Shot at another gain, a flat has levels of its own; the user's still beat them.
        if frame.facts["black"].source == "file" and file.tags.black is not None:
            flat = flat.retag(black=file.tags.black, white=file.tags.white)
        return shading.gains_from_flat(apply_levels(flat))


class Crop(Stage):
    """Keep `box` (left, top, width, height, before any turning), or else the file's crop."""

    accepts = (Kind.RAW, Kind.SENSOR_RGB, Kind.LINEAR_RGB, Kind.ENCODED)

    box: Annotated[
        tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None, Typed
    ] = Field(default=None, description="LEFT,TOP,WIDTH,HEIGHT")

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        box = first_known(self.box, frame.tags.crop)
        if box.value is None:
            return frame
        left, top, width, height = box.value
        rows, columns = frame.pixels.shape[:2]
        if left + width > columns or top + height > rows:
            raise InputError(
                f"the crop {left},{top},{width},{height} runs outside the {columns}x{rows} frame"
            )
        planes = {
            name: getattr(frame, name) for name in ("pixels", "indices", "missing", "vignetting")
        }
        cropped = {
            name: plane[top : top + height, left : left + width]
            for name, plane in planes.items()
            if plane is not None
        }
        return frame.replace(**cropped).retag(crop=None).noting(crop=box)


class Demosaic(Stage):
    """Reconstruct and denoise the colours. A raw that already has three planes passes through."""

    accepts = (Kind.RAW,)
    produces = Kind.SENSOR_RGB

    method: Annotated[str, AnyCase, AfterValidator(check_method)] = "dip"
    effort: float = Field(default=1.0, ge=0, le=1000)
    grain: float = Field(default=0.0, ge=0, le=1)
    seed: int = 0
    device: Annotated[str, AnyCase] = "auto"
    weights: FilePath | None = None
    save_fit: FilePath | None = None
    # Of dip-paper.
    steps: int | None = None
    width: int | None = None
    tile: int | None = None
    jitter: float | None = None
    schedule: tuple[tuple[float, ...], ...] | None = None

    @model_validator(mode="after")
    def _settings_suit_the_method(self) -> Self:
        used_by = dict.fromkeys(_PAPER_KEYS, ("dip-paper",)) | {
            "weights": ("dip", "fast"),
            "save_fit": ("dip",),
        }
        for key, methods in used_by.items():
            if getattr(self, key) is not None and self.method not in methods:
                raise InputError(
                    f"{key} is a setting of {' and '.join(methods)}, not of {self.method}"
                )
        self._recipe()
        return self

    def _recipe(self) -> PaperRecipe:
        return PaperRecipe(
            **{key: value for key, value in self if key in _PAPER_KEYS and value is not None}
        )

    def output_files(self) -> list[Path]:
        return [self.save_fit] if self.save_fit else []

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        if not frame.is_mosaic:
            return frame.replace(kind=Kind.SENSOR_RGB)
        frame = with_noise(frame)
        capture = Capture(
            without_vignetting_gain(frame).pixels, *frame.layout, frame.noise_table, frame.missing
        )
        shared = {
            key: getattr(self, key)
            for key in ("effort", "grain", "seed", "device", "weights", "save_fit")
        }
        settings = Settings(**shared, paper=self._recipe(), progress=progress)
        rgb = reconstruct(self.method, capture, settings)
        if frame.vignetting is not None:
            rgb *= frame.vignetting
        mosaic_only = dict.fromkeys(("indices", "responses", "missing", "vignetting"))
        return frame.with_pixels(np.moveaxis(rgb, 0, -1), kind=Kind.SENSOR_RGB, **mosaic_only)
