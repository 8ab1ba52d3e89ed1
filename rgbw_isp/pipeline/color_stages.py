"""The stages from sensor RGB to a finished picture."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.base.parameters import AnyCase, Typed
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration import balance
from rgbw_isp.color import camera, chart, spaces, tone
from rgbw_isp.io.source import check_size
from rgbw_isp.model import geometry
from rgbw_isp.model.frame import Depth, Fact, Frame, Kind, first_known
from rgbw_isp.native.develop import clip_step, curve_step, highlights_step, matrix_step
from rgbw_isp.pipeline.stage import Stage

_COLOR_KINDS = (Kind.SENSOR_RGB, Kind.LINEAR_RGB, Kind.ENCODED)


class Orient(Stage):
    """Turn the picture upright by `orientation` (TIFF's 1 to 8), or else by the file's."""

    accepts = _COLOR_KINDS

    orientation: int | None = Field(default=None, ge=1, le=8)

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        chosen = first_known(self.orientation, frame.tags.orientation, 1)
        turned = frame.replace(pixels=geometry.orient(frame.pixels, chosen.value))
        # The file's crop is in the coordinates that have just gone.
        return turned.retag(
            orientation=None, crop=frame.tags.crop if chosen.value == 1 else None
        ).noting(orientation=chosen)


def shot_gains(frame: Frame) -> np.ndarray | None:
    """The white balance that the file gives."""
    tags, neutral = frame.tags, frame.tags.neutral
    if neutral is None and tags.white_xy is not None and tags.calibrations:
        neutral = camera.neutral_for(tags.calibrations, tags.white_xy)
    if neutral is None and frame.encoding == "srgb":
        neutral = np.ones(3)
    return None if neutral is None else neutral.max() / neutral


class WhiteBalance(Stage):
    """Multiply R, G and B by `gains`. "shot" takes the file's, or estimates them."""

    accepts = (Kind.SENSOR_RGB,)
    changes_color = True

    gains: Annotated[
        tuple[PositiveFloat, PositiveFloat, PositiveFloat] | Literal["shot", "auto", "none"], Typed
    ] = Field(default="shot", description="shot, auto, none, or three positive gains (R,G,B)")

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        stated, frame = shot_gains(frame), spaces.linear_light(frame)
        if self.gains == "shot" and stated is not None:
            chosen = Fact(stated, "file")
        elif self.gains in ("shot", "auto"):
            chosen = Fact(1 / balance.estimate_neutral(frame), "estimate")
        else:
            chosen = Fact(np.ones(3) if self.gains == "none" else np.array(self.gains), "option")
        # With no gain under 1, a fully clipped pixel stays white.
        gains = chosen.value / chosen.value.min()
        check_magnitude("the white balance's gains, over the least of them,", gains)
        return frame.then(matrix_step(np.diag(gains)), gains=frame.gains * gains).noting(
            white_balance=Fact(gains, chosen.source)
        )


class Highlights(Stage):
    """Keep clipped colours from turning pink: "rebuild" them from the other channels, or "clip"."""

    accepts = (Kind.SENSOR_RGB,)
    changes_color = True

    mode: Annotated[Literal["rebuild", "clip", "none"], AnyCase] = "rebuild"

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        frame = spaces.linear_light(frame)
        if self.mode == "clip":
            return frame.then(clip_step(frame.gains.min()))
        # Channels that clip at one level are white together already.
        if self.mode == "none" or not frame.tags.clips or np.ptp(frame.gains) == 0:
            return frame
        return frame.then(highlights_step(frame.gains))


class ColorMatrix(Stage):
    """Convert to linear sRGB by `matrix`, by one fitted to a `chart`, or else by the file's."""

    accepts = (Kind.SENSOR_RGB,)
    produces = Kind.LINEAR_RGB
    changes_color = True

    matrix: Annotated[
        Annotated[tuple[float, ...], Field(min_length=9, max_length=9)] | None, Typed
    ] = Field(default=None, description="nine numbers, row by row")
    chart: Annotated[
        Annotated[tuple[float, ...], Field(min_length=8, max_length=8)] | None, Typed
    ] = Field(default=None, description="x,y of four corners")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.matrix and self.chart:
            raise InputError("give a matrix or a chart, not both")
        if self.matrix and np.linalg.matrix_rank(np.reshape(self.matrix, (3, 3))) < 3:
            raise InputError("the matrix is singular")
        return self

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        frame = spaces.linear_light(frame)
        if self.chart:
            matrix, error = chart.fit_matrix(
                frame.data, np.reshape(self.chart, (4, 2)), frame.gains
            )
            chosen = Fact(matrix, "estimate")
            frame = frame.noting(chart_delta_e=Fact(error, "estimate"))
        elif self.matrix:
            chosen = Fact(np.reshape(self.matrix, (3, 3)), "option")
        elif frame.tags.calibrations:
            chosen = Fact(camera.balanced_to_srgb(frame.tags.calibrations, 1 / frame.gains), "file")
        else:
            chosen = Fact(np.eye(3), "assumed")
        check_magnitude("the colour matrix", chosen.value)
        if chosen.source != "file":
            frame = frame.retag(calibrations=())
        return frame.then(
            matrix_step(chosen.value), kind=Kind.LINEAR_RGB, matrix=chosen.value
        ).noting(color_matrix=chosen)


class Exposure(Stage):
    """Brighten by `stops`, on top of the file's baseline exposure."""

    changes_color = True

    stops: Annotated[Annotated[float, Field(ge=-20, le=20)] | Literal["auto"], AnyCase] = Field(
        default=0.0, description="auto, or a number from -20 to 20"
    )

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        frame = spaces.linear_light(frame)
        if self.stops == "auto":
            chosen = Fact(balance.estimate_exposure(frame), "estimate")
        else:
            source = first_known(self.stops or None, frame.tags.baseline_exposure or None).source
            chosen = Fact(self.stops + frame.tags.baseline_exposure, source)
        brighter = frame.then(matrix_step(np.eye(3) * 2.0**chosen.value)) if chosen.value else frame
        return brighter.retag(baseline_exposure=0.0).noting(exposure=chosen)


class ToneCurve(Stage):
    """Map linear values: "none", "film", or straight lines through (input, output) points."""

    accepts = (Kind.LINEAR_RGB,)
    changes_color = True

    curve: Annotated[Literal["none", "film"] | tuple[float, ...], Typed] = Field(
        default="none", description="none, film, or points IN,OUT,IN,OUT,..."
    )

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if isinstance(self.curve, tuple):
            inputs = np.array(self.curve[::2])
            if (
                len(self.curve) % 2
                or len(inputs) < 2
                or inputs[0] < 0
                or (np.diff(inputs) <= 0).any()
            ):
                raise InputError(
                    "the curve needs two or more points whose inputs rise from 0 or above"
                )
        return self

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        if isinstance(self.curve, tuple):
            inputs, outputs = self.curve[::2], self.curve[1::2]
            return frame.then(curve_step(lambda x: np.interp(x, inputs, outputs), inputs[-1]))
        return frame if self.curve == "none" else frame.then(curve_step(tone.film, tone.FILM_WHITE))


class Resize(Stage):
    """Scale to fit inside `size` (width, height), keeping the shape, or by a factor `scale`."""

    accepts = _COLOR_KINDS

    size: Annotated[tuple[PositiveInt, PositiveInt] | None, Typed] = Field(
        default=None, description="WxH"
    )
    scale: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if self.size and self.scale:
            raise InputError("give a size or a scale, not both")
        return self

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        height, width = frame.pixels.shape[:2]
        scale = min(self.size[0] / width, self.size[1] / height) if self.size else self.scale or 1
        if scale == 1:
            return frame
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        check_size(*size)
        return frame.with_pixels(geometry.resize(frame.array(), *size))


class Sharpen(Stage):
    """An unsharp mask on brightness, of strength `amount` and Gaussian `radius` in pixels."""

    amount: float = Field(default=0.0, ge=0, le=10)
    radius: float = Field(default=0.8, gt=0, le=50)

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        return (
            frame.with_pixels(tone.sharpen(frame.array(), self.amount, self.radius))
            if self.amount
            else frame
        )


class Encode(Stage):
    """Convert to the output colour `space`. `depth` defaults to 16, or what the file can hold."""

    produces = Kind.ENCODED

    space: Annotated[spaces.Space, AnyCase] = "srgb"
    depth: Annotated[Depth | None, AnyCase] = None

    def takes(self) -> tuple[Kind, ...]:
        return self.accepts if self.space == "none" else (Kind.LINEAR_RGB,)

    @property
    def effective_depth(self) -> Depth | None:
        # White's Z is 1.089, which integers would clip.
        return self.depth or ("float" if self.space == "xyz" else None)

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        steps = () if self.space == "none" else spaces.encoding_steps(self.space)
        return frame.then(*steps, kind=Kind.ENCODED, space=self.space, depth=self.effective_depth)
