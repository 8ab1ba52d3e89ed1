"""What a stage is: validated parameters, the kinds of frame it takes and gives, and `apply`."""

import collections
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.parameters import Parameters
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind

STAGE_TYPES: dict[str, type["Stage"]] = {}


class Stage(Parameters):
    """Subclass it, declare the parameters as fields, and write `apply`.

    The class's name in snake case is its `type` in a config file.

    >>> class Dim(Stage):
    ...     share: float = 0.5
    ...
    ...     def apply(self, frame, progress):
    ...         return frame.with_pixels(frame.data * self.share)
    >>> Pipeline().insert_after("demosaic", Dim())["dim"].to_config()
    {'type': 'dim', 'share': 0.5}
    """

    type: ClassVar[str]
    accepts: ClassVar[tuple[Kind, ...]] = (Kind.SENSOR_RGB, Kind.LINEAR_RGB)
    produces: ClassVar[Kind | None] = None  # None keeps the kind
    # Whether `--color none` leaves this stage out.
    changes_color: ClassVar[bool] = False

    name: str | None = Field(default=None, pattern=r"^[\w-]+$")
    _keys_from_config: frozenset[str] = PrivateAttr(frozenset())

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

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

    def given(self, key: str) -> Fact:
        """A parameter for the resolver: its value, and whether an option or a config gave it."""
        return Fact(getattr(self, key), "config" if key in self._keys_from_config else "option")

    def overridden(self, values: Mapping[str, Any], config: Path | None) -> Self:
        """A copy with new values, from a file in the folder `config`, or else from options."""
        stage, keys = self.changed(values, config), self._keys_from_config
        stage._keys_from_config = keys.union(values) if config else keys.difference(values)
        return stage

    def inner_stages(self) -> tuple["Stage", ...]:
        """The stages that make its `side_output`."""
        return ()

    def side_output(self, main: Path) -> Path | None:
        """The picture that it adds beside the main one."""
        return None

    def with_absolute_paths(self) -> Self:
        """A copy that means the same in any working folder."""
        paths = {key: value.absolute() for key, value in self if isinstance(value, Path)}
        return self.model_copy(update=paths)

    def input_files(self) -> list[Path]:
        paths = (value for stage in flattened([self]) for _, value in stage)
        named = collections.Counter(path for path in paths if isinstance(path, Path))
        # By count, since one file may be named both as an input and as an output.
        return list(named - collections.Counter(self.output_files()))

    def output_files(self) -> list[Path]:
        return [path for stage in self.inner_stages() for path in stage.output_files()]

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


def flattened(stages: Sequence[Stage]) -> list[Stage]:
    """The stages, with those inside each branch in its place."""
    return [part for stage in stages for part in stage.inner_stages() or [stage]]


def stage_from_config(table: dict[str, Any], folder: Path | None) -> Stage:
    values = dict(table)
    name = str(values.pop("type", ""))
    if name == Function.type:
        raise InputError("a stage made from a function cannot come from a file")
    if name not in STAGE_TYPES:
        known = ", ".join(known for known in STAGE_TYPES if known != Function.type)
        raise InputError(f"unknown stage type {name!r} (there are: {known})")
    stage = STAGE_TYPES[name].from_config(values, folder)
    stage._keys_from_config = frozenset(values)
    return stage
