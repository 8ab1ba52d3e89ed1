"""Running work on other threads."""

import contextvars
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def thread_count() -> int:
    """PyTorch's thread count once it is loaded; before that, OMP_NUM_THREADS or every core."""
    # Another thread may be half way through importing it.
    if torch_count := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return torch_count()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return max(int(asked), 1) if asked.isdecimal() else cores or 1


def each_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """The results in order, as they come. If the caller stops, the waiting items are dropped."""
    if min(len(items), thread_count()) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count()) as pool:
        yield from pool.map(function, items)


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Spreads NumPy and SciPy work over the cores."""
    return list(each_in_threads(function, items))


class Background(ThreadPoolExecutor):
    """Runs calls in order, each on a thread that ends with it.

    A thread that has run a kernel keeps its OpenMP team. While there are more of those threads than
    cores, idle or not, every team sleeps between kernels, and a fit takes half as long again.
    """

    def __init__(self) -> None:
        super().__init__(1)

    def submit[Result](
        self, call: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        def on_new_thread() -> Result:
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(call, *args, **kwargs).result()

        return super().submit(on_new_thread)


def read_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The next item is made on another thread while the caller works on this one."""
    context = contextvars.copy_context()  # so that its notes reach the caller

    def following() -> Item | None:
        return context.run(lambda: next(items, None))

    with Background() as reader:
        coming = reader.submit(following)
        while (item := coming.result()) is not None:
            coming = reader.submit(following)
            yield item
