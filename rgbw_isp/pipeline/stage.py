"""What a stage is: validated parameters, the kinds of frame it takes and gives, and `apply`."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.parameters import Parameters
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.frame import Frame, Kind

STAGE_TYPES: dict[str, type["Stage"]] = {}


class Stage(Parameters):
    """Subclass it, declare the parameters as fields, and write `apply`.

    The class's name in snake case is its `type` in a config file.
    """

    type: ClassVar[str]
    accepts: ClassVar[tuple[Kind, ...]] = (Kind.SENSOR_RGB, Kind.LINEAR_RGB)
    produces: ClassVar[Kind | None] = None  # None keeps the kind
    # Whether `--color none` leaves this stage out.
    changes_color: ClassVar[bool] = False

    name: str | None = Field(default=None, pattern=r"^[\w-]+$")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.type = cls.title = re.sub(r"(?<=.)([A-Z])", r"_\1", cls.__name__).lower()
        STAGE_TYPES[cls.type] = cls

    def to_config(self, folder: Path | None = None) -> dict[str, Any]:
        return {"type": self.type} | self.model_dump(
            mode="json", exclude_none=True, context={"folder": folder}
        )

    @property
    def label(self) -> str:
        """What the stage is called in its pipeline."""
        return self.name or self.type

    def takes(self) -> tuple[Kind, ...]:
        return self.accepts

    def input_files(self) -> list[Path]:
        return [
            value
            for _, value in self
            if isinstance(value, Path) and value not in self.output_files()
        ]

    def output_files(self) -> list[Path]:
        return []

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        raise NotImplementedError


class Function(Stage):
    """A stage from a plain function of a float32 array: (H, W) for a mosaic, else (H, W, 3)."""

    function: Callable[[np.ndarray], Any] = Field(exclude=True)
    kinds: tuple[Kind, ...] = Field(default=tuple(Kind), exclude=True)

    def takes(self) -> tuple[Kind, ...]:
        return self.kinds

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        result = np.asarray(self.function(frame.array()), np.float32)
        may_resize = frame.kind not in (Kind.SAMPLES, Kind.RAW) and result.shape[2:] == (3,)
        if result.shape != frame.pixels.shape and not (may_resize and result.size):
            raise InputError(
                f"the stage {self.label} turned shape {frame.pixels.shape} into {result.shape}"
            )
        return frame.with_pixels(result)


def as_stage(stage: "Stage | Callable[[np.ndarray], Any]") -> Stage:
    if isinstance(stage, Stage):
        return stage
    if not callable(stage) or inspect.isclass(stage):
        raise InputError(
            f"{stage!r} is neither a stage nor a function (did you leave out the brackets?)"
        )
    name = getattr(stage, "__name__", "")
    return Function(function=stage, name=name if name.isidentifier() else None)
