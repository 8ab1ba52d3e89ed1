"""The stages that crop, turn and resize."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_size
from rgbw_isp.base.parameters import Typed
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.resolver import resolve
from rgbw_isp.correction.lens import now_or_later
from rgbw_isp.model import geometry
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.maps import LateCrop
from rgbw_isp.pipeline.stage import Stage

_COLOR_KINDS = (Kind.SENSOR_RGB, Kind.LINEAR_RGB, Kind.ENCODED)


class Crop(Stage):
    """Keep `box` (left, top, width, height, before any turning), or else the file's crop."""

    accepts = (Kind.RAW, *_COLOR_KINDS)

    box: Annotated[
        tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None, Typed
    ] = Field(default=None, description="LEFT,TOP,WIDTH,HEIGHT")

    def chosen(self, frame: Frame) -> Fact:
        """As users write it, across before down."""
        box = frame.shot.crop
        stated = box and (box.left, box.top, box.width, box.height)
        return resolve(self.given("box"), Fact(stated, "file"), assumed="none")

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        chosen = self.chosen(frame)
        if chosen.value == "none":
            return frame
        (left, top, width, height), (rows, columns) = chosen.value, frame.pixels.shape[:2]
        if not (0 <= left < left + width <= columns and 0 <= top < top + height <= rows):
            raise InputError(
                f"the crop {left},{top},{width},{height} runs outside the {columns}x{rows} frame"
            )
        crop = LateCrop(geometry.Box(top, left, height, width), frame.pixels.shape)
        return now_or_later(frame, crop).noting(crop=chosen)


class Orient(Stage):
    """Turn the picture upright by `orientation` (TIFF's 1 to 8), or else by the file's."""

    accepts = Crop.accepts

    orientation: int | None = Field(default=None, ge=1, le=8)

    def chosen(self, frame: Frame) -> Fact:
        return resolve(self.given("orientation"), Fact(frame.shot.orientation, "file"), assumed=1)

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        chosen = self.chosen(frame)
        return now_or_later(frame, int(chosen.value)).noting(orientation=chosen)


class Resize(Stage):
    """Scale to fit inside `size` (width, height), keeping the shape, or by a factor `scale`."""

    accepts = _COLOR_KINDS
    one_of = ("size", "scale")

    size: Annotated[tuple[PositiveInt, PositiveInt] | None, Typed] = Field(
        default=None, description="WxH"
    )
    scale: PositiveFloat | None = None

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        height, width = frame.pixels.shape[:2]
        scale = min(self.size[0] / width, self.size[1] / height) if self.size else self.scale or 1
        if scale == 1:
            return frame
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        check_size(*size)
        return frame.with_pixels(geometry.resize(frame.array(), *size))
