"""Warnings for the user: logged, or collected so that they can be told with their file's name."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator

logger = logging.getLogger("rgbw_isp")
_collected: contextvars.ContextVar[list[str]] = contextvars.ContextVar("notes")


def note(message: str) -> None:
    notes = _collected.get(None)
    if notes is None:
        logger.warning(message)
    elif message not in notes:
        notes.append(message)


@contextlib.contextmanager
def collecting(notes: list[str]) -> Iterator[None]:
    """Add this thread's notes to a list, in place of logging them."""
    token = _collected.set(notes)
    try:
        yield
    finally:
        _collected.reset(token)
