"""Validated parameters that may come from Python, a config file or the command line."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, PlainSerializer

from rgbw_isp.base.errors import InputError


def _split_numbers(value: Any) -> Any:
    """Lists may be nested in rows, or typed as on a command line: "1,2,3" or "640x480"."""
    if isinstance(value, list | tuple | np.ndarray):
        return np.ravel(np.array(value, object)).tolist()
    if isinstance(value, str) and re.match(r"\s*[-+.\d]", value):
        return re.split(r"[\s,xX\u00d7]+", value.strip())
    return value.strip().lower() if isinstance(value, str) else value


def _beside_config(path: Path, info: pydantic.ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def relative_to_config(path: Path, info: pydantic.SerializationInfo) -> str:
    folder = (info.context or {}).get("folder")
    if folder is None or path.is_absolute():
        return str(path)
    # Through the real folders, since ".." from a symbolic link does not lead back.
    return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())


Typed = BeforeValidator(_split_numbers)
AnyCase = BeforeValidator(lambda value: None if value is None else str(value).strip().lower())
FilePath = Annotated[Path, AfterValidator(_beside_config), PlainSerializer(relative_to_config)]


def _explain(owner: type["Parameters"], error: pydantic.ValidationError) -> InputError:
    problems = error.errors()
    problems = [p for p in problems if p["loc"][:1] == problems[0]["loc"][:1]]
    problem = next((p for p in problems if p["type"] == "value_error"), problems[0])
    key = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        keys = ", ".join(name for name in owner.model_fields if name != "name") or "none"
        return InputError(f"{owner.title} has no key {key!r} (it has: {keys})")
    if problem["type"] == "value_error":
        return InputError(f"{owner.title} {key}".strip() + f": {problem['ctx']['error']}")
    wanted = owner.model_fields[key].description
    reason = f"should be {wanted}" if wanted else problem["msg"].removeprefix("Input ").lower()
    return InputError(f"{owner.title} {key}: {reason}")


class Parameters(pydantic.BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    title: ClassVar[str]  # what messages call it
    one_of: ClassVar[tuple[str, ...]] = ()  # keys that are different ways to say one thing

    @classmethod
    def from_config(cls, values: dict[str, Any], folder: Path | None = None) -> Self:
        """Paths in `values` are relative to `folder`."""
        try:
            return cls.model_validate(values, context={"folder": folder or Path()})
        except pydantic.ValidationError as error:
            raise _explain(cls, error) from None

    def changed(self, values: Mapping[str, Any], folder: Path | None = None) -> Self:
        """A copy with new values. Paths among them are relative to `folder`."""
        kept = self._kept_beside(values)
        if folder:
            kept = {k: v.absolute() if isinstance(v, Path) else v for k, v in kept.items()}
        return self.from_config(kept | dict(values), folder)

    def _kept_beside(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values set so far, less those that the new `values` contradict."""
        contradicted = any(values.get(key) is not None for key in self.one_of)
        keys = self.model_fields_set - set(self.one_of if contradicted else ())
        return {key: getattr(self, key) for key in keys}

    @pydantic.model_validator(mode="after")
    def _at_most_one(self) -> Self:
        if sum(getattr(self, key) is not None for key in self.one_of) > 1:
            raise InputError(f"give a {' or a '.join(self.one_of)}, not both")
        return self
