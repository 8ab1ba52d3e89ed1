"""Finding the inputs in folders, and naming their outputs."""

import collections
from collections.abc import Collection, Sequence
from pathlib import Path

from rgbw_isp.errors import InputError


def list_files(sources: Sequence[Path], suffixes: Collection[str]) -> list[Path]:
    """The given files, and those with one of the suffixes in the given folders, each once."""
    found: dict[Path, Path] = {}
    for source in sources:
        files = [source]
        if source.is_dir():
            files = sorted(
                f
                for f in source.iterdir()
                if f.suffix.lower() in suffixes and f.is_file() and not f.name.startswith(".")
            )
            if not files:
                raise InputError(f"the folder {source} holds no file of a type that can be read")
        found |= {file.resolve(): file for file in files}
    return list(found.values())


def output_names(raws: Sequence[Path], suffix: str) -> list[str]:
    """Each input's stem with the new suffix. Those that share a stem keep their own suffix too."""
    stems = collections.Counter(raw.stem.casefold() for raw in raws)
    names = [(raw.stem if stems[raw.stem.casefold()] == 1 else raw.name) + suffix for raw in raws]
    for name, count in collections.Counter(name.casefold() for name in names).items():
        if count > 1:
            raise InputError(f"{count} inputs would all be written to {name}: process them apart")
    return names
