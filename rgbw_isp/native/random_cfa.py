"""Launcher of the random CFA generator, for NumPy arrays and tensors alike."""

import math
from collections.abc import Sequence
from fractions import Fraction

from rgbw_isp.base.errors import InputError
from rgbw_isp.native import MAX_FILTERS, Queue, _core

MAX_CELL_SITES = 4096


def _apportion(sites: int, shares: Sequence[Fraction]) -> list[int]:
    """Whole counts, each within one of its exact share, by largest remainder."""
    exact = [sites * share for share in shares]
    counts = [math.floor(value) for value in exact]
    by_remainder = sorted(range(len(shares)), key=lambda k: counts[k] - exact[k])
    for k in by_remainder[: sites - sum(counts)]:
        counts[k] += 1
    return counts


def _merged(counts: list[int], first: int) -> list[int]:
    """The counts of `clip(index - first, 0, 15)`."""
    last = first + MAX_FILTERS - 1
    merged = [sum(counts[: first + 1]), *counts[first + 1 : last], sum(counts[last:])]
    return merged[: len(counts) - first]


def fill(
    queue: Queue,
    address: int,
    size: tuple[int, int],
    window: tuple[int, int, int, int],
    ratio: Sequence[float | str],
    seed: int,
    stratified: bool,
    first: int = 0,
) -> None:
    """Write `window` (top, left, height, width) of the CFA to the uint8 array at `address`.

    The kernel tells 16 filters apart, so what it writes is `clip(index - first, 0, 15)`. For more
    filters, add up the results for `first` = 0, 15, 30 and so on.
    """
    sites = size[0] * size[1]
    if not window[2] * window[3]:
        return
    parts = [Fraction(str(part)) for part in ratio]
    total = sum(parts)
    shares = [part / total for part in parts]
    cell, band = sites, 1
    if stratified:
        cell = math.lcm(*(share.denominator for share in shares))
        band = math.isqrt(cell)
        if cell > MAX_CELL_SITES:
            raise InputError(
                f"a stratified ratio must be whole numbers that sum to at most {MAX_CELL_SITES}"
            )
    whole, last = (_merged(_apportion(count, shares), first) for count in (cell, sites % cell))
    _core.random_cfa(
        queue,
        indices=address,
        **dict(zip(("top", "left", "rows", "columns"), window, strict=True)),
        height=size[0],
        width=size[1],
        band=band,
        seed=seed % 2**64,
        filters=len(whole),
        whole=whole,
        last=last,
    )
