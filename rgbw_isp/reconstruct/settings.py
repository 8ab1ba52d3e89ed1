"""What every method can be told. Each method's own settings class adds to it.

`demosaic`, the `demosaic` stage and the command line all take their keys from these classes.
They import nothing heavy, because `--help` reads them.
"""

import dataclasses
from typing import Any, NamedTuple

from rgbw_isp.base.errors import InputError


class About(NamedTuple):
    """How a setting shows in the stage and on the command line."""

    help: str
    metavar: str | None = None  # None keeps it off the command line
    least: float | None = None
    most: float = float("inf")
    exclusive: bool = True  # whether the stage refuses it for a method that does not have it


def setting(default: Any, about: About) -> Any:
    return dataclasses.field(default=default, metadata={"about": about})


def described(kind: type["Settings"]) -> dict[str, tuple[dataclasses.Field[Any], About]]:
    """The settings that a config file can hold, by name."""
    return {f.name: (f, f.metadata["about"]) for f in dataclasses.fields(kind) if f.metadata}


_GRAIN = About("The share of the noise to keep, as colourless grain.", "0..1", 0, 1, False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    grain: float = setting(0.0, _GRAIN)
    seed: int = setting(0, About("Seeds the fit.", exclusive=False))
    device: str = setting(
        "auto", About("auto (default), cpu or cuda:N.", "DEVICE", exclusive=False)
    )

    def __post_init__(self) -> None:
        for name, (_, about) in described(type(self)).items():
            if about.least is not None and not about.least <= getattr(self, name) <= about.most:
                raise InputError(f"{name} must lie between {about.least} and {about.most}")
