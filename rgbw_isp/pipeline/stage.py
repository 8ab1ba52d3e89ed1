"""What a stage is: validated parameters, the kinds of frame it takes and gives, and `apply`."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainSerializer

from rgbw_isp.errors import InputError
from rgbw_isp.frame import Frame, Kind
from rgbw_isp.progress import Progress

STAGE_TYPES: dict[str, type["Stage"]] = {}


def _split_numbers(value: Any) -> Any:
    """Lists may be nested in rows, or typed as on a command line: "1,2,3" or "640x480"."""
    if isinstance(value, list | tuple | np.ndarray):
        return np.ravel(np.array(value, object)).tolist()
    if isinstance(value, str) and re.match(r"\s*[-+.\d]", value):
        return re.split(r"[\s,xX\u00d7]+", value.strip())
    return value.strip().lower() if isinstance(value, str) else value


def _beside_config(path: Path, info: pydantic.ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def _relative_to_config(path: Path, info: pydantic.SerializationInfo) -> str:
    folder = (info.context or {}).get("folder")
    return os.path.relpath(path, folder) if folder and not path.is_absolute() else str(path)


Typed = BeforeValidator(_split_numbers)
AnyCase = BeforeValidator(lambda value: None if value is None else str(value).strip().lower())
FilePath = Annotated[Path, AfterValidator(_beside_config), PlainSerializer(_relative_to_config)]


def _explain(owner: type["Stage"], error: pydantic.ValidationError) -> InputError:
    problems = error.errors()
    problems = [p for p in problems if p["loc"][:1] == problems[0]["loc"][:1]]
    problem = next((p for p in problems if p["type"] == "value_error"), problems[0])
    key = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        keys = ", ".join(name for name in owner.model_fields if name != "name") or "none"
        return InputError(f"the {owner.type} stage has no key {key!r} (it has: {keys})")
    if problem["type"] == "value_error":
        return InputError(f"{owner.type} {key}".strip() + f": {problem['ctx']['error']}")
    wanted = owner.model_fields[key].description
    reason = f"should be {wanted}" if wanted else problem["msg"].removeprefix("Input ").lower()
    return InputError(f"{owner.type} {key}: {reason}")


class Stage(pydantic.BaseModel):
    """Subclass it, declare the parameters as fields, and write `apply`.

    The class's name in snake case is its `type` in a config file.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    type: ClassVar[str]
    accepts: ClassVar[tuple[Kind, ...]] = (Kind.SENSOR_RGB, Kind.LINEAR_RGB)
    produces: ClassVar[Kind | None] = None  # None keeps the kind
    # Whether `--color none` leaves this stage out.
    changes_color: ClassVar[bool] = False

    name: str | None = Field(default=None, pattern=r"^[\w-]+$")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.type = re.sub(r"(?<=.)([A-Z])", r"_\1", cls.__name__).lower()
        STAGE_TYPES[cls.type] = cls

    @classmethod
    def from_config(cls, values: dict[str, Any], folder: Path | None = None) -> Self:
        """Paths in `values` are relative to `folder`."""
        try:
            return cls.model_validate(values, context={"folder": folder or Path()})
        except pydantic.ValidationError as error:
            raise _explain(cls, error) from None

    def changed(self, values: Mapping[str, Any], folder: Path | None = None) -> Self:
        """A copy with new values. Paths among them are relative to `folder`."""
        kept = {key: getattr(self, key) for key in self.model_fields_set}
        if folder:
            kept = {k: v.absolute() if isinstance(v, Path) else v for k, v in kept.items()}
        return self.from_config(kept | dict(values), folder)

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
