"""Running calls on other processes or machines."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from typing import Protocol

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import logger

_CONNECT_SECONDS = 10


class DaskClient(Protocol):
    def get_executor(self, *, pure: bool) -> Executor: ...


Workers = Executor | DaskClient


def run_on[Value](
    workers: Workers,
    calls: Sequence[Callable[[], Value]],
    take: Callable[[int, Future[Value]], None],
) -> None:
    """Give `take` each call's number and future as it ends. An exception cancels the rest."""
    # Not pure, or Dask would answer a repeated call from its cache although files have changed.
    executor = workers if isinstance(workers, Executor) else workers.get_executor(pure=False)
    waiting = {executor.submit(call): number for number, call in enumerate(calls)}
    try:
        for future in as_completed(list(waiting)):
            take(waiting.pop(future), future)
    finally:
        for future in waiting:
            future.cancel()


@contextlib.contextmanager
def connected(scheduler: str | None) -> Iterator[Workers | None]:
    """A client of the Dask scheduler at this address, if there is an address."""
    if scheduler is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: install rgbw-isp's `dask` extra") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            logger.warning("the scheduler has no workers yet; waiting for one")
        yield client
