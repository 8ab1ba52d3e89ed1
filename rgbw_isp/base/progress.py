"""How long jobs report progress without knowing who is listening."""

from collections.abc import Callable

# Called with the job's name, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]


def silent(job: str, done: int, total: int) -> None:
    """The listener that ignores everything."""
