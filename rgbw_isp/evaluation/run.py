"""Simulate, reconstruct and score, keeping each result so that a run can be resumed."""

import hashlib
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rgbw_isp.base.atomic import atomic_write, check_output, make_folder
from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.base.folders import list_files
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.base.version import VERSION
from rgbw_isp.batch.executors import Workers, run_on
from rgbw_isp.evaluation import report
from rgbw_isp.evaluation.result import Result
from rgbw_isp.evaluation.tasks import TASKS, Demosaicing, Method
from rgbw_isp.io.picture_reader import PICTURE_SUFFIXES, read_photo
from rgbw_isp.model.geometry import centre_square

_USUAL_FRAMES = 8


def _label(method: Method) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def _release(weights: Sequence[Path]) -> str:
    """Changes when the built-in methods do, so that an old result is not reused."""
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, weights))).hexdigest()
    return VERSION + digest


@dataclass(frozen=True)
class _Case:
    """One method on one photograph, as plain values that can be sent to another machine."""

    task: Demosaicing
    photo: Path
    crop: int | None
    cfa: str
    noise: str
    label: str
    method: Method
    seed: int
    kept: Path | None  # where its result is kept for later runs

    def run(self) -> dict[str, Any]:
        truth = centre_square(read_photo(self.photo), self.crop)
        try:
            return self.task.run(truth, self.cfa, self.noise, self.method, self.seed)
        except InputError as error:
            raise InputError(f"{self.label} on {self.photo}: {error}") from None


def _run_cases(
    cases: Sequence[_Case], renew: bool, workers: Workers | None, progress: Progress
) -> list[Result]:
    found = {
        number: json.loads(case.kept.read_bytes())
        for number, case in enumerate(cases)
        if case.kept and case.kept.exists() and not renew
    }
    left = [number for number in range(len(cases)) if number not in found]

    def keep(number: int, values: dict[str, Any]) -> None:
        found[number] = values
        if path := cases[number].kept:
            with atomic_write(path) as file:
                file.write(json.dumps(values).encode())
        progress("evaluating", len(found), len(cases))

    progress("evaluating", len(found), len(cases))
    if workers is None:
        for number in left:
            keep(number, cases[number].run())
    else:
        calls = [cases[number].run for number in left]
        run_on(workers, calls, lambda n, future: keep(left[n], future.result()))
    return [
        Result(case.photo.name, case.cfa, case.noise, case.label, **found[number])
        for number, case in enumerate(cases)
    ]


def _prepare_store(output: Path, force: bool) -> Path:
    store = output / "finished"
    make_folder(output)
    for name in report.FILES:
        # The reports in a folder that `evaluate` made are its own to renew.
        check_output(output / name, force=force or store.is_dir())
    make_folder(store)
    return store


def evaluate(
    folder: str | os.PathLike[str],
    methods: Sequence[Method] | Mapping[str, Method] = (),
    cfas: Sequence[str] = (),
    noises: Sequence[str] = (),
    *,
    task: Literal["demosaic", "merge", "upsample"] = "demosaic",
    frames: int | None = None,
    output: str | os.PathLike[str] | None = None,
    crop: int | None = None,
    told: bool = False,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    executor: Workers | None = None,
    progress: Progress = silent,
) -> list[Result]:
    """Score every method on every photograph, for every CFA and noise.

    A method is a name, or a function of `(raw, cfa)`; a mapping gives them labels. `crop`
    keeps a centre square. With `told`, named methods are given the noise. The folder `output`
    gets results.csv, results.json and report.html, and lets a later call skip what is done.
    `frames` is the length of the bursts of the task "merge", which it implies.
    `executor` is a `concurrent.futures.Executor` or a Dask client.

    >>> [(result.image, result.method) for result in evaluate("photos", ["classic"])]
    [('a.png', 'classic')]
    """
    task = "merge" if frames and task == "demosaic" else task
    if frames and task == "upsample":
        raise InputError("the task upsample works on single frames")
    frames = frames or (_USUAL_FRAMES if task == "merge" else 1)
    job = TASKS[check_choice("task", TASKS, task)](told, seed, device, frames)
    methods, cfas, noises = methods or job.methods, cfas or job.cfas, noises or job.noises
    labelled = methods if isinstance(methods, Mapping) else {_label(m): m for m in methods}
    if len(labelled) < len(methods):
        raise InputError("two methods have the same name: label them with a mapping")
    for name in (method for method in labelled.values() if isinstance(method, str)):
        job.check_method(name)
    for cfa, noise in itertools.product(cfas, noises):
        job.check_case(cfa, noise)
    photos, release = list_files([Path(folder)], PICTURE_SUFFIXES), _release(job.weights)
    store = None if output is None else _prepare_store(Path(output), force)

    cases = []
    for photo in photos:
        truth = centre_square(read_photo(photo), crop)
        digest = hashlib.sha256(np.ascontiguousarray(truth).data).hexdigest()
        # From the picture, so that adding others to the folder leaves its noise and CFA alone.
        own_seed = seed + int(digest[:8], 16)
        for cfa, noise in itertools.product(dict.fromkeys(cfas), dict.fromkeys(noises)):
            for label, method in labelled.items():
                kept = None
                # A function may depend on anything, such as a model in training: it always runs.
                if store and isinstance(method, str):
                    key = [
                        task,
                        frames,
                        release,
                        digest,
                        truth.shape,
                        cfa,
                        noise,
                        method,
                        told,
                        seed,
                    ]
                    name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
                    kept = store / f"{name}.json"
                cases.append(
                    _Case(job, photo.absolute(), crop, cfa, noise, label, method, own_seed, kept)
                )
    results = _run_cases(cases, force, executor, progress)
    if store:
        figures = job.figures(truth, list(labelled.values()))
        report.write_files(store.parent, results, job.explanation, figures)
    return results
