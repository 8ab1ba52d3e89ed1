"""Output files that are either whole or absent."""

import contextlib
import contextvars
import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from rgbw_isp.base.errors import InputError

PathLike = str | os.PathLike[str]
_held: contextvars.ContextVar["Claim"] = contextvars.ContextVar("claim")


def _taken(path: Path) -> InputError:
    return InputError(f"{path} exists: pass --force to replace it")


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, an output that cannot or must not be written."""
    if path.exists():
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input, and inputs are never overwritten")
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is not an ordinary file")
        if not force:
            raise _taken(path)
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"cannot write in the folder {path.parent}: {error.strerror}") from None


class Claim:
    """A run's outputs, checked before its work starts, and again as each takes its place.

    Another run may make one of them in between. Without `force`, `atomic_write` then leaves that
    file alone, unless `is_own` knows it for an earlier try at this very run.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        force: bool,
        inputs: Sequence[Path] = (),
        is_own: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        for path in paths:
            check_output(path, force=force or is_own(path), inputs=inputs)
        self._unwritten, self._is_own = set(() if force else paths), is_own

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Makes it hold for the writes that this thread begins."""
        token = _held.set(self)
        try:
            yield
        finally:
            _held.reset(token)

    def place(self, partial: Path, path: Path) -> None:
        if path not in self._unwritten:
            partial.replace(path.resolve())
            return
        try:
            _place_if_absent(partial, path.resolve())
        except FileExistsError:
            if not self._is_own(path):
                raise _taken(path) from None
            partial.replace(path.resolve())
        self._unwritten.remove(path)


def _place_if_absent(partial: Path, target: Path) -> None:
    try:
        target.hardlink_to(partial)
    except FileExistsError:
        raise
    except OSError:  # memory cards have no links, so there the name is taken first
        target.touch(exist_ok=False)
        partial.replace(target)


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
    """A file that takes the place of `path` only once it is complete, with its permissions."""
    target, claim = path.resolve(), _held.get(Claim([], force=True))
    partial = target.with_name(f".rgbw-isp-{secrets.token_hex(6)}.part")
    try:
        with io.FileIO(partial, "x") as raw, _CheckedWriter(raw) as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(raw.fileno())
        claim.place(partial, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)
