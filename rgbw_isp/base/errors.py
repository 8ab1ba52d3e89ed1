"""The error that means "the input is wrong", as opposed to "the program is"."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path


class InputError(ValueError):
    """A file, option or value cannot be used. The message is one line that names the cause."""


def check_choice(what: str, choices: Collection[str], name: str) -> str:
    if name not in choices:
        raise InputError(f"unknown {what} {name!r}: give one of {', '.join(choices)}")
    return name


def check_version(what: str, latest: int, version: object) -> None:
    """Refuse a stored format that this release cannot read."""
    if isinstance(version, int | float) and version > latest:
        raise InputError(f"{what} format version {version} needs a newer rgbw-isp")
    if version not in range(1, latest + 1):
        raise InputError(f"{what} format version must be a number from 1 up, not {version!r}")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while decoding `path` into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # decoders raise every type there is on a damaged file
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror.lower()}") from None
        text = error.args[0] if len(error.args) == 1 else error
        text = text.decode(errors="replace") if isinstance(text, bytes) else error  # as LibRaw's is
        detail = " ".join(str(text).split())[:120] or type(error).__name__
        raise InputError(f"{path}: the file is truncated or damaged ({detail})") from error
