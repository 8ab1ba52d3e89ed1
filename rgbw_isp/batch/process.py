"""Many raws through one pipeline, here or on a cluster."""

import bisect
import dataclasses
import functools
import hashlib
import json
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

from rgbw_isp.base.atomic import Claim, PathLike, check_output, make_folder
from rgbw_isp.base.errors import InputError, check_choice, reading
from rgbw_isp.base.folders import list_files, output_names
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.batch.executors import Workers, run_on
from rgbw_isp.batch.shared_fit import with_shared_fit
from rgbw_isp.io.picture_writer import OUTPUT_SUFFIXES, TIFF_SUFFIXES
from rgbw_isp.io.raw import RAW_SUFFIXES
from rgbw_isp.pipeline.job import Job, Outcome, file_digest, run_job, run_jobs
from rgbw_isp.pipeline.outputs import PICTURE_MARK, is_dng, is_marked, pictures_of
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.pipeline.stage import Function, flattened


def _find_raws(sources: Sequence[Path], output: Path, writes_dng: bool) -> list[Path]:
    """A folder that is also the output holds earlier runs' pictures, which are not inputs.

    A DNG is a raw whoever made it, except to a run that would go on making DNGs of its own DNGs.
    """
    named, folder = set(sources), output.resolve()

    def is_result(file: Path) -> bool:
        could_be = file not in named and (writes_dng or not is_dng(file))
        return could_be and file.parent.resolve() == folder and is_marked(file, PICTURE_MARK)

    raws = [file for file in list_files(sources, RAW_SUFFIXES) if not is_result(file)]
    if sources and not raws:
        raise InputError(
            f"the folder {output} holds only rgbw-isp's own results: name the files to process, "
            "or give another folder for -o"
        )
    return raws


def _recipe(job: Job, files: Sequence[Path]) -> str:
    """A digest of all that decides a picture besides its raw."""
    digest = hashlib.sha256(json.dumps([job.description, job.bayer]).encode())
    for path in files:
        with reading(path):
            digest.update(file_digest(path).encode())
    # A function may depend on anything, so only this run's own pictures count as complete.
    if any(isinstance(stage, Function) for stage in flattened(job.stages)):
        digest.update(secrets.token_bytes(16))
    return digest.hexdigest()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _jobs_into(folder: Path, template: Job, raws: Sequence[Path], many: bool) -> Iterator[Job]:
    pictures = pictures_of(template.output, template.stages)
    numbered = any(path.suffix not in TIFF_SUFFIXES for path in pictures.values())
    names = output_names(raws, template.output.suffix, list(filter(None, pictures)), numbered)
    # Each job guards only the inputs that it could reach, or a batch would take quadratic time.
    inputs = {_identity(raw) for raw in raws if raw.exists()}

    def inputs_in(place: Path | None) -> list[Path]:
        files = place.iterdir() if place and place.is_dir() else ()
        return [path for path in files if path.exists() and _identity(path) in inputs]

    exposed = sorted((path.name.casefold(), path) for path in inputs_in(folder))
    for raw, name in zip(raws, names, strict=True):
        stem = Path(name).stem
        first, last = (bisect.bisect(exposed, (stem.casefold() + end,)) for end in ("-", "/"))
        snapshots = template.snapshots and template.snapshots / (stem if many else "")
        within_reach = [path for _, path in exposed[first:last]] + inputs_in(snapshots)
        yield dataclasses.replace(
            template,
            source=raw,
            output=folder / name,
            snapshots=snapshots,
            protect=[*template.protect, *within_reach],
        )


def _run_elsewhere(
    jobs: Sequence[Job], workers: Workers, report: Callable[[Outcome], None]
) -> None:
    def portable(job: Job) -> Job:
        """A worker has a working folder of its own."""
        assert isinstance(job.source, Path)
        return dataclasses.replace(
            job,
            stages=[stage.with_absolute_paths() for stage in job.stages],
            source=job.source.absolute(),
            output=job.output.absolute(),
            snapshots=job.snapshots and job.snapshots.absolute(),
            protect=[path.absolute() for path in job.protect],
            # A task may be run twice, and must then know its first try's files.
            recipe=job.recipe or secrets.token_hex(),
        )

    def take(number: int, future: Future[Outcome]) -> None:
        job = jobs[number]
        assert isinstance(job.source, Path)
        try:
            outcome = future.result()
        except Exception as error:  # such as a file that ends every worker it is given to
            outcome = Outcome(None, error=error)
        report(dataclasses.replace(outcome, source=job.source))

    run_on(workers, [functools.partial(run_job, portable(job)) for job in jobs], take)


def process_batch(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    pipeline: Pipeline | None = None,
    *,
    suffix: str | None = None,
    force: bool = False,
    bayer: bool = False,
    dump: PathLike | None = None,
    share_fit: bool = False,
    executor: Workers | None = None,
    report: Callable[[Outcome], None] = lambda outcome: None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Process raws and folders of them as `rgbw-isp process` does, and return each one's outcome.

    `output` is a folder, or a file for one raw. A raw that fails does not stop the rest. In a
    folder, pictures that are complete for the same raw and settings are skipped. `executor` is a
    `concurrent.futures.Executor` or a Dask client. `report` gets each outcome when it is known.

    >>> classic = Pipeline().configure(demosaic={"method": "classic"})
    >>> [outcome.files[0].name for outcome in process_batch("raws", "pictures", classic)]
    ['raw.tif']
    """
    given = [Path(p) for p in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    target, pipeline = Path(output), pipeline or Pipeline()
    many = len(given) != 1 or given[0].is_dir()
    into_folder = many or target.is_dir() or os.fspath(output).endswith("/")
    suffix = suffix and "." + suffix.lower().removeprefix(".")
    if into_folder:
        if target.suffix.lower() in OUTPUT_SUFFIXES and not target.is_dir():
            raise InputError(f"there are several inputs, so -o must be a folder, not {output}")
        suffix = check_choice("format", OUTPUT_SUFFIXES, suffix or (".dng" if bayer else ".tif"))
        target = target / f"picture{suffix}"
    elif suffix not in (None, target.suffix.lower()):
        raise InputError(f"the format {suffix} does not match the output {output}")
    writes_dng = any(map(is_dng, pictures_of(target, pipeline.stages).values()))
    raws = _find_raws(given, Path(output), writes_dng)
    if len(raws) > 1 and not share_fit and any(stage.output_files() for stage in pipeline):
        raise InputError("with several inputs, --save-fit needs --share-fit")
    if not raws:
        return []
    if share_fit and "demosaic" in pipeline and pipeline["demosaic"].given("method")[1] == "config":
        pipeline = pipeline.configure(demosaic={"method": "dip"})  # the only one with a fit
    template = Job.planned(pipeline.stages, raws[0], target, force, bayer, dump)
    template = dataclasses.replace(template, protect=pipeline.input_files())
    outcomes: dict[Path | None, Outcome] = {}

    def finished(outcome: Outcome) -> None:
        outcomes[outcome.source] = outcome
        report(outcome)
        if many:
            progress("files", len(outcomes), len(raws))

    if into_folder:
        make_folder(target.parent)
    else:
        check_output(target, force=force, inputs=[*raws, *template.protect])
    if share_fit:
        fits = [path for stage in pipeline for path in stage.output_files()]
        with Claim(fits, force=force, inputs=[*raws, *template.protect]).held():
            template = with_shared_fit(template, raws, progress)
        template = dataclasses.replace(template, protect=[*template.protect, *fits])
    jobs = [template]
    if into_folder:
        files = [path for stage in pipeline for path in stage.input_files()]
        template = dataclasses.replace(template, recipe=_recipe(template, files))
        jobs = list(_jobs_into(target.parent, template, raws, many))
    if many:
        progress("files", 0, len(raws))
    if executor is None:
        run_jobs(jobs, finished, progress)
    else:
        _run_elsewhere(jobs, executor, finished)
    return [outcomes[raw] for raw in raws]
