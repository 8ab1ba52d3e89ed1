"""Spreading NumPy and SciPy work over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rgbw_isp.native import thread_count

Item, Result = TypeVar("Item"), TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if min(len(items), thread_count()) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
