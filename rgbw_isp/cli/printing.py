"""Messages and progress bars, on standard error."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from rgbw_isp.progress import Progress, silent


def say(message: str) -> None:
    """One line, even if a file's name holds a line break."""
    print(" ".join(message.splitlines()), file=sys.stderr)


class Notes(logging.Handler):
    """Holds the library's warnings until a job has worked, so that a failure is one line."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "at_once", False):
            say(f"note: {record.getMessage()}")
        else:
            self.messages[record.getMessage()] = None


@contextlib.contextmanager
def notes(prefix: str = "") -> Iterator[None]:
    handler, logger = Notes(), logging.getLogger("rgbw_isp")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    for message in handler.messages:
        say(f"note: {prefix}{message}")


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def show(job: str, done: int, total: int) -> None:
            if done == 0:
                bar.reset(task)
            bar.update(task, description=job, completed=done, total=total)

        yield show
