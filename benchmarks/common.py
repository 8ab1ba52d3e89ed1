"""Timing, tables and test pictures for the benchmarks."""

import argparse
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import rgbw_isp
from rgbw_isp import native


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds kodak/, mcmaster/ and raw/")
    return parser


def photographs(data: Path, name: str) -> dict[str, np.ndarray]:
    return {
        f"{name}/{path.stem}": rgbw_isp.read_photo(path) for path in sorted((data / name).iterdir())
    }


def print_machine() -> None:
    import torch

    print(
        f"{native.cpu_queue()[1]} threads, {native.instruction_set()}, torch {torch.__version__}\n"
    )


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def race(
    calls: Sequence[Callable[[], object]],
    seconds: float = 0.25,
    rounds: int = 3,
    wait: Callable[[], None] = lambda: None,
) -> list[float]:
    """Each call's median time in seconds. They take turns, so that drift touches them alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, found in zip(calls, times, strict=True):
            call()
            wait()
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                call()
                wait()
                found.append(time.perf_counter() - start)
    return [statistics.median(found) for found in times]


def one_thread_each() -> ProcessPoolExecutor:
    """A process for each core, which gets through many images faster than threads on one do."""
    os.environ["OMP_NUM_THREADS"] = "1"
    return ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn"))


def gigabytes(field: str) -> float:
    """VmRSS is this process's memory now, and VmHWM its peak. Linux only."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e9


def _with_peak(function: Callable[..., float], *arguments: object) -> tuple[float, float]:
    return function(*arguments), gigabytes("VmHWM")


def in_new_process(function: Callable[..., float], *arguments: object) -> tuple[float, float]:
    """The function's result and its process's peak gigabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def pyplot():
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot

    return matplotlib.pyplot


def run_command(arguments: Iterable[object], checkout: Path | None = None) -> tuple[float, float]:
    """The seconds and peak gigabytes of one `rgbw-isp` command, start-up included.

    `checkout` holds another release, with its extension built in place.
    """
    # Started from a small process, or the peak would count the memory of this one at the fork.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [
        sys.executable,
        "-c",
        launcher,
        sys.executable,
        "-m",
        "rgbw_isp",
        *map(str, arguments),
    ]
    seconds, kibibytes = map(float, subprocess.check_output(command, cwd=checkout).split())
    return seconds, kibibytes * 1024 / 1e9
