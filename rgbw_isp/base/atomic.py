"""Output files that are either whole or absent."""

import contextlib
import io
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from rgbw_isp.base.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, an output that cannot or must not be written."""
    if path.exists():
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input, and inputs are never overwritten")
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is not an ordinary file")
        if not force:
            raise InputError(f"{path} exists: pass --force to replace it")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"cannot write in the folder {path.parent}: {error.strerror}") from None


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None


class _CheckedWriter(io.BufferedWriter):
    """Given a descriptor, Pillow and NumPy write to it themselves and can miss a full disk."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    target = path.resolve()
    partial = target.with_name(f".rgbw-isp-{secrets.token_hex(6)}.part")
    try:
        with io.FileIO(partial, "x") as raw, _CheckedWriter(raw) as file:
            yield file
            file.flush()
            os.fsync(raw.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)
