"""Pipelines as TOML. docs/pipeline.md specifies it; every version written must stay readable."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rgbw_isp.base.errors import InputError, check_version
from rgbw_isp.pipeline.stage import Stage, stage_from_config

FORMAT_VERSION = 1
MAX_CONFIG_BYTES = 4_000_000


def describe(stages: Sequence[Stage], folder: Path | None = None) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, "stage": [stage.to_config(folder) for stage in stages]}


def to_toml(stages: Sequence[Stage], folder: Path | None) -> str:
    import tomli_w

    # Stage by stage, or short ones would be written as inline tables.
    tables = (tomli_w.dumps({"stage": stage.to_config(folder)}) for stage in stages)
    text = "\n".join(
        [f"version = {FORMAT_VERSION}\n", *(t.replace("[stage]", "[[stage]]", 1) for t in tables)]
    )
    # Python holds each byte of a name that is not UTF-8 as a lone surrogate.
    if line := re.search(".*[\ud800-\udfff].*", text):
        raise InputError(f"a config cannot hold a file name that is not UTF-8: {line[0]!a}")
    return text


def read_config(path: Path) -> tuple[list[Stage] | None, dict[str, dict[str, Any]]]:
    """The file's list of stages, if it has one, and its tables of changes by stage name."""
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"a config file is at most {MAX_CONFIG_BYTES // 10**6} MB")
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"not TOML in UTF-8: {error}") from None
    version, listed = tables.pop("version", FORMAT_VERSION), tables.pop("stage", None)
    check_version("config", FORMAT_VERSION, version)
    for key, value in tables.items():
        if not isinstance(value, dict):
            raise InputError(f"the key {key!r} must stand in a stage's table, such as [demosaic]")
    if listed is None:
        return None, tables
    if not isinstance(listed, list) or not all(isinstance(table, dict) for table in listed):
        raise InputError("write each stage under a line [[stage]]")
    return [stage_from_config(table, path.parent) for table in listed], tables
