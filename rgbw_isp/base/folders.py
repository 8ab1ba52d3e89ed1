"""Finding the inputs in folders, and naming their outputs."""

import collections
import hashlib
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rgbw_isp.base.errors import InputError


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


def _longer_stems(raw: Path) -> Iterator[str]:
    yield raw.stem
    parts = raw.absolute().parts[1:]
    for count in range(1, len(parts) + 1):
        yield "_".join(parts[-count:])
    yield f"{raw.name}.{hashlib.sha256(os.fsencode(raw.absolute())).hexdigest()[:16]}"


def output_names(
    raws: Sequence[Path], suffix: str, branches: Sequence[str] = (), numbered: bool = False
) -> list[str]:
    """Each input's stem with the new suffix, lengthened by its own suffix and folders if need be.

    No name is that of another's branch or, if stacks are `numbered`, of one of its frames.
    """

    def origins(key: str) -> set[str]:
        """The other stems whose outputs could have this one."""
        found = {key, re.sub(r"-\d{3,}$", "", key) if numbered else key}
        found |= {stem.removesuffix(f".{name.casefold()}") for stem in found for name in branches}
        return found - {key}

    choices = [_longer_stems(raw) for raw in raws]
    stems = [next(choice) for choice in choices]
    while True:
        # Many file systems ignore case and Unicode normalisation.
        keys = [unicodedata.normalize("NFC", stem).casefold() for stem in stems]
        counts = collections.Counter(keys)
        clashing = [
            n
            for n, key in enumerate(keys)
            if counts[key] > 1 or any(o in counts for o in origins(key))
        ]
        if not clashing:
            return [stem + suffix for stem in stems]
        for n in clashing:
            stems[n] = next(choices[n])
