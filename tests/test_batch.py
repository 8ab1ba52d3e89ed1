import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors
import tifffile
from samples import contents, counts, photo

from rgbw_isp import Pipeline, cpsnr, process_batch, read_photo, simulate, write_raw
from rgbw_isp.base.folders import output_names
from rgbw_isp.base.threads import Background
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.pipeline import Branch, Encode, outputs
from rgbw_isp.reconstruct.learned import fit as learned

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})


@pytest.fixture
def raws(run):
    Path("in").mkdir()
    for seed, name in enumerate(["a.tiff", "b é.TIF", "c.tiff"]):
        write_raw(Path("in", name), simulate(photo(), seed=seed))
    return sorted(Path("in").iterdir())


def test_a_batch_equals_its_files_one_by_one(raws):
    seen = []
    outcomes = process_batch("in", "out", CLASSIC, progress=lambda *call: seen.append(call))
    assert [outcome.source for outcome in outcomes] == raws
    assert seen == [("files", done, 3) for done in range(4)]
    for outcome in outcomes:
        assert np.array_equal(tifffile.imread(*outcome.files), CLASSIC.run(outcome.source).data)


def test_failures_are_listed_last_and_notes_name_their_file(run, raws):
    Path("in/a0.tif").write_text("a shopping list")
    shutil.copy("plain.tif", "in")
    code, output, errors = run("process in --method classic --cfa rggb -o out")
    assert (code, len(output.splitlines())) == (1, 4)
    note, *_, failure, total = errors.splitlines()
    assert note.startswith("note: in/plain.tif: the file states no white level")
    assert failure.startswith("error: in/a0.tif: not an image")
    assert total == "error: 1 of 5 files failed"


def test_an_exception_in_a_users_stage_fails_only_that_file(raws):
    calls = iter([1, 0, 1])
    pipeline = CLASSIC.insert_after("demosaic", lambda image: image * (1 / next(calls)))
    errors = [type(outcome.error) for outcome in process_batch("in", "out", pipeline)]
    assert errors == [type(None), ZeroDivisionError, type(None)]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.tif", "c.tif"]


@pytest.mark.parametrize("suffix", ["tif", "PNG", ".jpg", "dng"])
def test_a_rerun_skips_only_what_is_complete(run, raws, suffix):
    line = f"process in -o out --method classic --format {suffix}"
    first, second, third = map(Path, run(line)[1].splitlines())
    before, written = contents(), first.stat().st_mtime_ns
    second.unlink()
    assert run(line)[:2] == (0, f"{second}\n")
    assert contents() == before and first.stat().st_mtime_ns == written

    write_raw(raws[2], simulate(photo(), seed=9), force=True)
    code, _, errors = run(line)
    assert code == 1 and f"{third} exists" in errors and "1 of 3" in errors
    assert "3 of 3" in run(f"{line} --grain 0.5")[2]
    assert all(path.read_bytes() == before[path] for path in (first, second, third))
    assert run(f"{line} --force")[:2] == (0, f"{first}\n{second}\n{third}\n")


def test_a_changed_flat_frame_is_a_changed_setting(raws):
    pipeline = CLASSIC.configure(lens_shading={"flat": "flat.tiff"})
    for level, expected in ((0.5, [False, False]), (0.5, [True, False]), (0.6, [False, True])):
        write_raw("flat.tiff", simulate(np.full((128, 160, 3), level), noise="none"), force=True)
        (outcome,) = process_batch(raws[0], "out/", pipeline)
        assert [outcome.skipped, bool(outcome.error)] == expected


def test_half_of_a_stacks_files_are_completed_without_force(run):
    np.save("stack.npy", np.stack([counts(seed=seed) for seed in range(3)]))
    line = "process stack.npy -o out/ --cfa rggb --method classic --format png --dump stages"
    assert run(line)[0] == 0
    before = contents()
    Path("out/stack-003.png").unlink()
    assert run(line)[0] == 0 and contents() == before


def test_pictures_beside_their_raws_are_not_taken_for_raws(run, raws):
    raws[1].unlink()
    assert run("process in -o in --method classic")[:2] == (0, "in/a.tif\nin/c.tif\n")
    assert run("process in -o in --method classic")[:2] == (0, "")


def test_no_output_replaces_another_input(run):
    shutil.copy("raw.tiff", "a.tif")
    Path("out").mkdir()
    Path("out/raw.tif").symlink_to("../a.tif")
    before = Path("a.tif").read_bytes()
    code, _, errors = run("process raw.tiff a.tif -o out --method classic --force")
    assert code == 1 and "never overwritten" in errors and Path("a.tif").read_bytes() == before


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a.dng b.tif", "a b"),
        ("a.dng A.tif", "a.dng A.tif"),
        ("x/a.dng y/a.dng y/b.dng", "x_a.dng y_a.dng b"),
        ("x/a.dng x/a.tif x/a.dng.raw", "x_a.dng a.tif a.dng.raw"),
        (
            "a.tif a-001.tif a.web.tif a.web-002.tif b-001.tif",
            "a a-001.tif a.web.tif a.web-002.tif b-001",
        ),
    ],
)
def test_output_names(paths, names):
    found = output_names(list(map(Path, paths.split())), ".png", ["web"], numbered=True)
    assert found == [f"{name}.png" for name in names.split()]


def test_stacks_branches_and_shared_stems_never_collide(run):
    rng = np.random.default_rng(0)
    pipeline = CLASSIC.configure(read={"cfa": "rggb"}, levels={"white": 4095})
    pipeline = pipeline.insert_before("encode", Branch(name="w", stages=[Encode()]))
    folders, stems = ["x", "y", "x/y", "x_y"], ["a", "A", "a-001", "a.w", "a.w-001", "y_a", "a.npy"]
    raws = {Path(rng.choice(folders), f"{rng.choice(stems)}.npy") for _ in range(25)}
    for raw in raws:
        raw.parent.mkdir(parents=True, exist_ok=True)
        np.save(raw, np.stack([counts(8, 8)] * rng.integers(1, 3)))
    outcomes = process_batch(sorted(raws), "out", pipeline, suffix="png")
    names = [file.name.casefold() for outcome in outcomes for file in outcome.files]
    assert not any(outcome.error for outcome in outcomes) and len(set(names)) == len(names)


def test_writing_overlaps_the_next_frames_work(raws, monkeypatch):
    write, second_began, overlapped, count = outputs.Outputs.write, threading.Event(), [], []

    def slow_write(*arguments):
        overlapped.append(second_began.wait(20))
        write(*arguments)

    def signal(image):
        count.append(1)
        if len(count) == 2:
            second_began.set()
        return image

    monkeypatch.setattr(outputs.Outputs, "write", slow_write)
    process_batch("in", "out", CLASSIC.insert_after("demosaic", signal))
    assert overlapped == [True] * 3


def test_the_weights_are_read_once(raws, monkeypatch):
    reads, read = [], safetensors.safe_open
    monkeypatch.setattr(safetensors, "safe_open", lambda *how: reads.append(how) or read(*how))
    shutil.copy(shipped("fast"), "mine.safetensors")
    settings = {"method": "fast", "weights": "mine.safetensors"}
    outcomes = process_batch("in", "out", Pipeline().configure(demosaic=settings))
    assert len(reads) == 1 and all(outcome.files for outcome in outcomes)


def test_one_fit_serves_a_sequence(run, raws, monkeypatch):
    fits, fit = [], learned.fit

    def counted_fit(*arguments):
        fits.append(fit(*arguments))
        return fits[-1]

    monkeypatch.setattr(learned, "fit", counted_fit)
    Path("in/0.tif").touch()
    assert "1 of 4" in run("process in -o out --share-fit --effort 0.7")[2]
    assert len(fits) == 1 and len(list(Path("out").iterdir())) == 3
    run("process in/c.tiff -o unfitted.tif --effort 0")
    shared, unfitted = (cpsnr(photo(), read_photo(name)) for name in ("out/c.tif", "unfitted.tif"))
    assert shared > unfitted + 0.02


def test_a_shared_fit_stays_in_memory_and_equals_the_saved_one(run, raws):
    seen = set()

    def look(image):
        seen.update(path.name for path in Path("out").iterdir())
        return image

    pipeline = Pipeline().configure(demosaic={"effort": 0.05}).insert_after("demosaic", look)
    process_batch(raws[:1], "out/", pipeline, share_fit=True)
    assert not seen
    run("process in/a.tiff -o other.tif --effort 0.05 --share-fit --save-fit fit")
    run("process in/a.tiff -o saved.tif --method fast --weights fit")
    assert np.array_equal(tifffile.imread("out/a.tif"), tifffile.imread("saved.tif"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--share-fit --method fast", "only the method dip"),
        ("--save-fit fit.safetensors", "needs --share-fit"),
        ("--format gif", "unknown format"),
        ("--format jpg --depth 16", "cannot hold depth 16"),
        ("--scheduler nonsense://", "cannot reach a Dask scheduler"),
    ],
)
def test_bad_options_stop_a_batch_before_it_starts(run, raws, options, cause):
    code, output, errors = run(f"process in -o out {options}")
    assert (code, output, errors.count("\n")) == (1, "", 1) and cause in errors


def test_any_executor_gives_the_same_files(raws):
    here = process_batch("in", "here", CLASSIC)
    with ThreadPoolExecutor(2) as executor:
        there = process_batch("in", "there", CLASSIC, executor=executor)
    for ours, theirs in zip(here, there, strict=True):
        assert ours.files[0].read_bytes() == theirs.files[0].read_bytes()


def test_background_calls_run_in_order_and_leave_no_thread_to_hold_an_openmp_team():
    threads = []
    with Background() as background:
        futures = [
            background.submit(lambda n: threads.append((n, threading.current_thread())), n)
            for n in range(4)
        ]
        futures[-1].result()
        assert [(n, thread.is_alive()) for n, thread in threads] == [(n, False) for n in range(4)]
