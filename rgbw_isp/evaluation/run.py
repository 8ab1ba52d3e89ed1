"""Simulate, reconstruct and score, keeping each result so that a run can be resumed."""

import contextlib
import functools
import hashlib
import inspect
import itertools
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.atomic import atomic_write, check_output, make_folder
from rgbw_isp.cfa import CFA
from rgbw_isp.demosaicing.arrays import demosaic
from rgbw_isp.demosaicing.methods import check_method
from rgbw_isp.demosaicing.weights import SHIPPED_WEIGHTS
from rgbw_isp.errors import InputError
from rgbw_isp.evaluation import report
from rgbw_isp.evaluation.result import Result, thumbnails
from rgbw_isp.io.folders import list_files
from rgbw_isp.io.photo import PHOTO_SUFFIXES, read_photo
from rgbw_isp.metrics import compare
from rgbw_isp.noise import Noise
from rgbw_isp.patterns import parse_pattern
from rgbw_isp.progress import Progress, silent
from rgbw_isp.sensor.simulate import simulate

# Takes an (H, W) float32 mosaic and its CFA, and gives (H, W, 3) colours.
Method = Callable[[np.ndarray, CFA], Any]


def _fingerprint(method: str | Method) -> str:
    """Changes when the method does, so that an old result is not reused for new code."""
    if isinstance(method, str):
        return method + hashlib.sha256(SHIPPED_WEIGHTS.read_bytes()).hexdigest()
    with contextlib.suppress(TypeError, OSError):
        if inspect.isfunction(method) and not method.__closure__:
            return Path(inspect.getfile(method)).read_text("utf-8") + inspect.getsource(method)
    # A model or a closure holds state that cannot be seen from here, so it always runs again.
    return os.urandom(16).hex()


def _centre(image: np.ndarray, side: int | None) -> np.ndarray:
    top, left = (max(size - (side or size), 0) // 2 for size in image.shape[:2])
    return image[top:, left:][:side, :side]


def _run_one(truth: np.ndarray, cfa: str, noise: str, method: Method, seed: int) -> dict[str, Any]:
    raw = simulate(truth, cfa, noise, seed=seed)
    start = time.perf_counter()
    rgb = np.asarray(method(raw.data, CFA(*raw.layout)))
    seconds = time.perf_counter() - start
    return {"scores": compare(truth, rgb), "seconds": seconds, "pictures": thumbnails(truth, rgb)}


def evaluate(
    folder: str | os.PathLike[str],
    methods: Sequence[str | Method] | Mapping[str, str | Method] = ("fast", "classic"),
    cfas: Sequence[str] = ("random",),
    noises: Sequence[str] = ("paper",),
    *,
    output: str | os.PathLike[str] | None = None,
    crop: int | None = None,
    told: bool = False,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> list[Result]:
    """Score every method on every photograph, for every CFA and noise.

    A method is a name, or a function `(raw, cfa) -> rgb`; a mapping gives them labels. `crop`
    keeps a centre square. With `told`, named methods are given the noise. The folder `output`
    gets results.csv, results.json and report.html, and lets a later call skip what is done.
    """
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
        name: _fingerprint(check_method(m) if isinstance(m, str) else m)
        for name, m in labelled.items()
    }
    for cfa, noise in itertools.product(cfas, noises):
        Noise.parse(noise).table(parse_pattern(cfa).filters)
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
            key = json.dumps([digest, truth.shape, cfa, noise, fingerprints[label], told, seed])
            kept = store and store / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
            if kept and kept.exists() and not force:
                found = json.loads(kept.read_bytes())
            else:
                method = labelled[label]
                if isinstance(method, str):
                    method = functools.partial(
                        demosaic,
                        method=method,
                        noise=noise if told else "auto",
                        seed=seed,
                        device=device,
                    )
                try:
                    found = _run_one(truth, cfa, noise, method, own_seed)
                except InputError as error:
                    raise InputError(f"{label} on {photo}: {error}") from None
                if kept:
                    with atomic_write(kept) as file:
                        file.write(json.dumps(found).encode())
            results.append(Result(photo.name, cfa, noise, label, **found))
    if store:
        report.write_files(store.parent, results)
    return results
