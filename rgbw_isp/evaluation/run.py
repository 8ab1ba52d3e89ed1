"""Simulate, reconstruct and score, keeping each result so that a run can be resumed."""

import functools
import hashlib
import importlib.metadata
import itertools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rgbw_isp.atomic import atomic_write, check_output, make_folder
from rgbw_isp.errors import InputError
from rgbw_isp.evaluation import report
from rgbw_isp.evaluation.result import Result
from rgbw_isp.evaluation.tasks import TASKS, Method
from rgbw_isp.io.folders import list_files
from rgbw_isp.io.photo import PHOTO_SUFFIXES, read_photo
from rgbw_isp.progress import Progress, silent


def _label(method: Method) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def _release(weights: Sequence[Path]) -> str:
    """Changes when the built-in methods do, so that an old result is not reused."""
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, weights))).hexdigest()
    return importlib.metadata.version("rgbw-isp") + digest


def _remembered(
    path: Path | None, renew: bool, run: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    if path and path.exists() and not renew:
        return json.loads(path.read_bytes())
    found = run()
    if path:
        with atomic_write(path) as file:
            file.write(json.dumps(found).encode())
    return found


def _prepare_store(output: Path, force: bool) -> Path:
    store = output / "finished"
    make_folder(output)
    for name in report.FILES:
        # The reports in a folder that `evaluate` made are its own to renew.
        check_output(output / name, force=force or store.is_dir())
    make_folder(store)
    return store


def _centre(image: np.ndarray, side: int | None) -> np.ndarray:
    top, left = (max(size - (side or size), 0) // 2 for size in image.shape[:2])
    return image[top:, left:][:side, :side]


def evaluate(
    folder: str | os.PathLike[str],
    methods: Sequence[Method] | Mapping[str, Method] = (),
    cfas: Sequence[str] = (),
    noises: Sequence[str] = (),
    *,
    task: Literal["demosaic", "upsample"] = "demosaic",
    output: str | os.PathLike[str] | None = None,
    crop: int | None = None,
    told: bool = False,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> list[Result]:
    """Score every method on every photograph, for every CFA and noise.

    A method is a name, or a function of `(raw, cfa)`; a mapping gives them labels. `crop`
    keeps a centre square. With `told`, named methods are given the noise. The folder `output`
    gets results.csv, results.json and report.html, and lets a later call skip what is done.
    """
    if task not in TASKS:
        raise InputError(f"unknown task {task!r}: give one of {', '.join(TASKS)}")
    job = TASKS[task](told, seed, device)
    methods, cfas, noises = methods or job.methods, cfas or job.cfas, noises or job.noises
    labelled = methods if isinstance(methods, Mapping) else {_label(m): m for m in methods}
    if len(labelled) < len(methods):
        raise InputError("two methods have the same name: label them with a mapping")
    for name in (method for method in labelled.values() if isinstance(method, str)):
        job.check_method(name)
    for cfa, noise in itertools.product(cfas, noises):
        job.check_case(cfa, noise)
    photos, release = list_files([Path(folder)], PHOTO_SUFFIXES), _release(job.weights)
    store = None if output is None else _prepare_store(Path(output), force)

    cases = list(itertools.product(dict.fromkeys(cfas), dict.fromkeys(noises), labelled))
    results: list[Result] = []
    for photo in photos:
        truth = _centre(read_photo(photo), crop)
        digest = hashlib.sha256(np.ascontiguousarray(truth).data).hexdigest()
        # From the picture, so that adding others to the folder leaves its noise and CFA alone.
        own_seed = seed + int(digest[:8], 16)
        for cfa, noise, label in cases:
            progress("evaluating", len(results), len(photos) * len(cases))
            method, kept = labelled[label], None
            # A function may depend on anything, such as a model in training, so it always runs.
            if store and isinstance(method, str):
                key = json.dumps(
                    [task, release, digest, truth.shape, cfa, noise, method, told, seed]
                )
                kept = store / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
            try:
                found = _remembered(
                    kept, force, functools.partial(job.run, truth, cfa, noise, method, own_seed)
                )
            except InputError as error:
                raise InputError(f"{label} on {photo}: {error}") from None
            results.append(Result(photo.name, cfa, noise, label, **found))
    if store:
        figures = job.figures(truth, list(labelled.values()))
        report.write_files(store.parent, results, job.explanation, figures)
    return results
