"""Messages and progress bars, on standard error."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting, note
from rgbw_isp.base.progress import Progress, silent

# These keep a line of their own, beside that of the work on one frame.
_OVERALL_JOBS = ("files", "frames")


def say(message: str) -> None:
    """One line, even if a file's name holds a line break."""
    print(" ".join(message.splitlines()), file=sys.stderr)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"note: {record.getMessage()}")


@contextlib.contextmanager
def notes() -> Iterator[None]:
    """Hold the library's notes until a job has worked, so that a failure is one line."""
    messages: list[str] = []
    with collecting(messages):
        yield
    for message in messages:
        note(message)


def explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this frame"
    return str(error) if isinstance(error, InputError | OSError) else repr(error)


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        lines = {"": bar.add_task("starting", total=None)}

        def show(job: str, done: int, total: int) -> None:
            line = job if job in _OVERALL_JOBS else ""
            if line not in lines:
                lines[line] = bar.add_task(job)
            task = lines[line]
            if done == 0:
                bar.reset(task)
            bar.update(task, description=job, completed=done, total=total)

        yield show
