"""The error that means "the input is wrong", as opposed to "the program is"."""

from collections.abc import Collection


class InputError(ValueError):
    """A file, option or value cannot be used. The message is one line that names the cause."""


def check_choice(what: str, choices: Collection[str], name: str) -> str:
    if name not in choices:
        raise InputError(f"unknown {what} {name!r}: give one of {', '.join(choices)}")
    return name


def check_version(what: str, known: int, version: object) -> None:
    """Refuses a stored format that this release cannot read."""
    if not isinstance(version, int | float) or version < known:
        raise InputError(f"{what} format version must be the number {known}, not {version!r}")
    if version != known:
        raise InputError(f"{what} format version {version} needs a newer rgbw-isp")
