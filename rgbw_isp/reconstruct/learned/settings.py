"""The settings of `fast` and `dip`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rgbw_isp.reconstruct.settings import About, Settings, setting


@dataclass(frozen=True, kw_only=True)
class FastSettings(Settings):
    # A file, or a network that is in memory already.
    weights: Any = setting(
        None, About("From --save-fit or `rgbw-isp train`, in place of the shipped ones.", "FILE")
    )


@dataclass(frozen=True, kw_only=True)
class DipSettings(FastSettings):
    effort: float = setting(
        1.0, About("Scales the time that dip spends. Default: 1.", "FACTOR", 0, 1000, False)
    )
    save_fit: Path | None = setting(
        None, About("Save dip's fitted weights, for --method fast --weights FILE.", "FILE")
    )
