"""Simulate, reconstruct and score, keeping each result so that a run can be resumed."""

import contextlib
import hashlib
import inspect
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from rgbw_isp.atomic import atomic_write, check_output, make_folder
from rgbw_isp.errors import InputError
from rgbw_isp.evaluation import report
from rgbw_isp.evaluation.result import Result
from rgbw_isp.evaluation.tasks import TASKS, Method
from rgbw_isp.io.folders import list_files
from rgbw_isp.io.photo import PHOTO_SUFFIXES, read_photo
from rgbw_isp.progress import Progress, silent


def _fingerprint(method: Method, weights: Sequence[Path]) -> str:
    """Changes when the method does, so that an old result is not reused for new code."""
    if isinstance(method, str):
        return method + hashlib.sha256(b"".join(map(Path.read_bytes, weights))).hexdigest()
    with contextlib.suppress(TypeError, OSError):
        if inspect.isfunction(method) and not method.__closure__:
            return Path(inspect.getfile(method)).read_text("utf-8") + inspect.getsource(method)
    # A model or a closure holds state that cannot be seen from here, so it always runs again.
    return os.urandom(16).hex()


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
    labelled = (
        methods
        if isinstance(methods, Mapping)
        else {
            m if isinstance(m, str) else getattr(m, "__name__", type(m).__name__): m
            for m in methods
        }
    )
    if len(labelled) < len(methods):
        raise InputError("two methods have the same name: label them with a mapping")
    fingerprints = {
        name: _fingerprint(job.check_method(m) if isinstance(m, str) else m, job.weights)
        for name, m in labelled.items()
    }
    for cfa, noise in itertools.product(cfas, noises):
        job.check_case(cfa, noise)
    photos, store = (
        list_files([Path(folder)], PHOTO_SUFFIXES),
        None if output is None else Path(output, "finished"),
    )
    if store:
        # The reports in a folder that this function made are its own to renew.
        ours = store.is_dir()
        make_folder(store.parent)
        for name in report.FILES:
            check_output(store.parent / name, force=force or ours)
        make_folder(store)

    cases = list(itertools.product(dict.fromkeys(cfas), dict.fromkeys(noises), labelled))
    results: list[Result] = []
    for photo in photos:
        truth = _centre(read_photo(photo), crop)
        digest = hashlib.sha256(np.ascontiguousarray(truth).data).hexdigest()
        # From the picture, so that adding others to the folder leaves its noise and CFA alone.
        own_seed = seed + int(digest[:8], 16)
        for cfa, noise, label in cases:
            progress("evaluating", len(results), len(photos) * len(cases))
            key = json.dumps(
                [task, digest, truth.shape, cfa, noise, fingerprints[label], told, seed]
            )
            kept = store and store / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
            if kept and kept.exists() and not force:
                found = json.loads(kept.read_bytes())
            else:
                try:
                    found = job.run(truth, cfa, noise, labelled[label], own_seed)
                except InputError as error:
                    raise InputError(f"{label} on {photo}: {error}") from None
                if kept:
                    with atomic_write(kept) as file:
                        file.write(json.dumps(found).encode())
            results.append(Result(photo.name, cfa, noise, label, **found))
    if store:
        figures = job.figures(truth, list(labelled.values()))
        report.write_files(store.parent, results, job.explanation, figures)
    return results
