"""The stages from sensor RGB to a finished picture."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.base.notes import note
from rgbw_isp.base.parameters import AnyCase, Typed
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.resolver import resolve
from rgbw_isp.color import camera, chart, spaces, tone
from rgbw_isp.correction.white_balance import estimate_gains, estimate_stops
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Depth, Frame, Kind
from rgbw_isp.native.develop import (
    clip_step,
    curve_step,
    gain_table_step,
    highlights_step,
    matrix_step,
)
from rgbw_isp.pipeline.stage import Stage


def shot_gains(frame: Frame) -> np.ndarray | None:
    """The white balance that the file gives."""
    neutral, calibrations = frame.shot.neutral, frame.sensor.calibrations
    if neutral is None and frame.shot.white_xy is not None and calibrations:
        neutral = camera.neutral_for(calibrations, frame.shot.white_xy)
    if neutral is None and frame.encoding == "srgb":
        neutral = np.ones(3)
    return None if neutral is None else neutral.max() / neutral


def _note_other_light(ratios: np.ndarray) -> None:
    if ratios.max() > 1.2 * ratios.min():
        note(
            "the profile's white balance is used, but the file states another. If this shot had "
            "another light than the chart, pass --white-balance file"
        )


class WhiteBalance(Stage):
    """Multiply R, G and B by `gains`. "shot" takes the profile's, else the file's, else "auto"."""

    accepts = (Kind.SENSOR_RGB,)
    changes_color = True

    gains: Annotated[
        tuple[PositiveFloat, PositiveFloat, PositiveFloat]
        | Literal["shot", "file", "auto", "none"],
        Typed,
    ] = Field("shot", description="shot, file, auto, none, or three positive gains (R,G,B)")

    def chosen(self, frame: Frame, estimate: Callable[[], Any]) -> Fact:
        gains, source = self.given("gains")
        told = {"shot": None, "file": None, "auto": None, "none": (1, 1, 1)}.get(gains, gains)
        from_file = shot_gains(frame) if gains in ("shot", "file") else None
        neutral = frame.sensor.neutral if gains == "shot" else None
        from_profile = None if neutral is None else neutral.max() / neutral
        if from_file is not None and from_profile is not None:
            _note_other_light(from_file / from_profile)
        return resolve(
            Fact(told, source),
            Fact(from_profile, "profile"),
            Fact(from_file, "file"),
            estimate=estimate,
            assumed=(1, 1, 1),
        )

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        chosen = self.chosen(frame, lambda: estimate_gains(frame))
        return _balanced(spaces.linear_light(frame), chosen)


def _balanced(frame: Frame, chosen: Fact) -> Frame:
    # With no gain under 1, a fully clipped pixel stays white.
    gains = np.divide(chosen.value, min(chosen.value))
    check_magnitude("the white balance's gains, over the least of them,", gains)
    total = frame.gains * gains
    return frame.then(matrix_step(np.diag(gains)), gains=total).noting(
        white_balance=Fact(total, chosen.source)
    )


def _with_highlights(frame: Frame) -> Frame:
    levels = frame.gains * frame.saturation
    if frame.highlights == "clip":
        return frame.then(clip_step(levels, frame.shading))
    # Channels that clip at one level are white together already.
    is_even = np.ptp(levels) == 0 and frame.shading is None
    if frame.highlights == "none" or not frame.clips or is_even:
        return frame
    return frame.then(highlights_step(levels, frame.shading))


def _rebalanced(frame: Frame, gains: np.ndarray) -> Frame:
    """What clipped is white under the old balance, and must be under the new one too."""
    if frame.highlights == "clip":
        level = frame.gains.min() * frame.saturation
        return _balanced(frame, Fact(gains, "estimate")).then(
            clip_step(np.full(3, level), frame.shading)
        )
    # As bright as if this balance had been the only one.
    total = frame.gains * gains / (frame.gains * gains).min()
    frame = frame.then(matrix_step(np.diag(total / frame.gains)), gains=total)
    return _with_highlights(frame.noting(white_balance=Fact(total, "estimate")))


class Highlights(Stage):
    """Keep clipped colours from turning pink: "rebuild" them from the other channels, or "clip"."""

    accepts = (Kind.SENSOR_RGB,)
    changes_color = True

    mode: Annotated[Literal["rebuild", "clip", "none"], AnyCase] = "rebuild"

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        return _with_highlights(spaces.linear_light(frame).replace(highlights=self.mode))


def chart_corners(chart: Any, image: np.ndarray) -> np.ndarray:
    """The (4, 2) corners that a value of `--chart` stands for in a linear image."""
    if chart != "auto":
        return np.reshape(chart, (4, 2))
    from rgbw_isp.calibration.chart_finder import find_chart  # SciPy is slow to import

    return find_chart(image)


class ColorMatrix(Stage):
    """Convert to linear sRGB by `matrix`, by one fitted to a `chart`, or else by the file's."""

    accepts = (Kind.SENSOR_RGB,)
    produces = Kind.LINEAR_RGB
    one_of = ("matrix", "chart")
    changes_color = True

    matrix: Annotated[
        Annotated[tuple[float, ...], Field(min_length=9, max_length=9)] | None, Typed
    ] = Field(default=None, description="nine numbers, row by row")
    chart: Annotated[
        Annotated[tuple[float, ...], Field(min_length=8, max_length=8)] | Literal["auto"] | None,
        Typed,
    ] = Field(default=None, description="auto, or x,y of four corners")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.matrix and np.linalg.matrix_rank(np.reshape(self.matrix, (3, 3))) < 3:
            raise InputError("the matrix is singular")
        return self

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        frame = spaces.linear_light(frame)
        calibrations, source = frame.sensor.fact("calibrations")
        if self.chart:
            corners, levels = chart_corners(self.chart, frame.data), frame.gains * frame.saturation
            fit = chart.fit_matrix(frame.data, corners, levels)
            frame = _rebalanced(frame, fit.gains).noting(chart_delta_e=Fact(fit.error, "estimate"))
            if self.chart == "auto":
                frame = frame.noting(chart=Fact(corners.round(1).ravel(), "estimate"))
            chosen = Fact(fit.matrix, "estimate")
        elif calibrations and not self.matrix:
            chosen = Fact(camera.balanced_to_srgb(calibrations, 1 / frame.gains), source)
        else:
            chosen = resolve(self.given("matrix"), assumed=np.eye(3))
        chosen = chosen._replace(value=np.reshape(chosen.value, (3, 3)))
        check_magnitude("the colour matrix", chosen.value)
        if self.chart or self.matrix:
            frame = frame.with_sensor(calibrations=None)
        return frame.then(
            matrix_step(chosen.value), kind=Kind.LINEAR_RGB, matrix=chosen.value
        ).noting(color_matrix=chosen)


def _with_gain_table(frame: Frame) -> Frame:
    table = frame.shot.gain_table
    if table is None or frame.kind != Kind.LINEAR_RGB:
        return frame
    # The table is made for the picture at its baseline exposure.
    weights = np.multiply(table.weights, 2.0**frame.shot.baseline_exposure)
    steps = (
        matrix_step(spaces.to_prophoto()),
        gain_table_step(table.gains, weights, table.gamma),
        matrix_step(np.linalg.inv(spaces.to_prophoto())),
    )
    return frame.then(*steps).with_shot(gain_table=None).noting(tone_map=Fact("gain table", "file"))


class Exposure(Stage):
    """Brighten by `stops`, on top of the file's baseline exposure and its gain table."""

    changes_color = True

    stops: Annotated[Annotated[float, Field(ge=-20, le=20)] | Literal["auto"], AnyCase] = Field(
        default=0.0, description="auto, or a number from -20 to 20"
    )

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        frame = _with_gain_table(spaces.linear_light(frame))
        if self.stops == "auto":
            chosen = Fact(estimate_stops(frame), "estimate")
        else:
            baseline = frame.shot.baseline_exposure
            told = Fact(self.stops or None, self.given("stops").source)
            chosen = Fact(
                self.stops + baseline, resolve(told, Fact(baseline or None, "file")).source
            )
        brighter = frame.then(matrix_step(np.eye(3) * 2.0**chosen.value)) if chosen.value else frame
        brighter = brighter.replace(peak=frame.peak * 2.0**chosen.value)
        return brighter.with_shot(baseline_exposure=0.0).noting(exposure=chosen)


def _with_peak_at(frame: Frame, white: float) -> Frame:
    """Bend the highlights of a merged bracket, so that they do not clip at `white`."""
    if frame.peak <= white:
        return frame
    return frame.then(curve_step(lambda x: tone.shoulder(x, frame.peak, white), frame.peak), peak=0)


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
            tone.check_points(self.curve)
        return self

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        if isinstance(self.curve, tuple):
            inputs, outputs = self.curve[::2], self.curve[1::2]
            return frame.then(
                curve_step(lambda x: np.interp(x, inputs, outputs), inputs[-1]), peak=0
            )
        if self.curve == "none":
            return frame
        return _with_peak_at(frame, tone.FILM_WHITE).then(
            curve_step(tone.film, tone.FILM_WHITE), peak=0
        )


class Sharpen(Stage):
    """An unsharp mask on brightness, of strength `amount` and Gaussian `radius` in pixels."""

    amount: float = Field(default=0.0, ge=0, le=10)
    radius: float = Field(default=0.8, gt=0, le=50)

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        if not self.amount:
            return frame
        return frame.with_pixels(tone.sharpen(frame.array(), self.amount, self.radius))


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
        if self.effective_depth != "float":
            frame = _with_peak_at(frame, 1)
        steps = () if self.space == "none" else spaces.encoding_steps(self.space)
        return frame.then(*steps, kind=Kind.ENCODED, space=self.space, depth=self.effective_depth)
