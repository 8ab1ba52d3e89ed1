"""No run loses a file, or passes a broken one for whole."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from samples import contents, counts, photo

from rgbw_isp import InputError, Pipeline, process_batch, simulate, write_raw
from rgbw_isp.nn.weight_files import shipped

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
COMMAND = [sys.executable, "-m", "rgbw_isp"]


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("name", ["out.tif", "out.png", "out.dng"])
def test_of_two_overlapping_runs_exactly_one_wins(run, monkeypatch, name, has_links):
    def no_links(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", no_links)
    both_checked = threading.Barrier(2)

    def attempt(level):
        def fill(rgb):
            both_checked.wait(30)
            return np.full_like(rgb, level)

        CLASSIC.insert_after("demosaic", fill).process("raw.tiff", name)
        return Path(name).read_bytes()

    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(attempt, level) for level in (0.2, 0.6)]
    (winner,), (error,) = (
        [r for r in runs if not r.exception()],
        {r.exception() for r in runs} - {None},
    )
    assert "exists: pass --force" in str(error) and winner.result() == Path(name).read_bytes()
    assert not list(Path().glob(".*.part"))


def test_a_fit_that_appears_during_the_run_is_kept(run):
    def other_run(mosaic):
        Path("fit").write_text("theirs")
        return mosaic

    pipeline = Pipeline().configure(demosaic={"effort": 0, "save_fit": "fit"})
    with pytest.raises(InputError, match="fit exists"):
        pipeline.insert_before("demosaic", other_run).process("raw.tiff", "out.tif")
    assert Path("fit").read_text() == "theirs"


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("output", ["out.tif", "out/"])
def test_a_task_that_is_run_twice_succeeds_twice(run, output, overlapping):
    both_checked = threading.Barrier(1 + overlapping)

    def wait(rgb):
        both_checked.wait(30)
        return rgb

    class Twice(ThreadPoolExecutor):
        def submit(self, call):
            self.first = super().submit(call)
            return super().submit(call)

    with Twice(1 + overlapping) as executor:
        pipeline = CLASSIC.insert_after("demosaic", wait)
        (outcome,) = process_batch("raw.tiff", output, pipeline, executor=executor)
    assert outcome.error is None and executor.first.result().error is None
    assert tifffile.imread(*outcome.files).shape == (128, 160, 3)


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg", "dng"])
def test_a_rerun_remakes_an_output_that_was_cut_short(run, suffix):
    np.save("stack.npy", np.stack([counts(64, 96, seed=seed) for seed in range(3)]))
    line = f"process stack.npy -o out/ --cfa rggb --method classic --format {suffix}"
    output, before = Path(run(line)[1].split()[-1]), contents()
    size = output.stat().st_size
    for length in (size - 1, size * 2 // 3, size // 3, 0):
        os.truncate(output, length)
        assert run(line)[0] == 0 and contents() == before
    assert "skipped" in run(line)[2]


def test_remosaiced_dngs_are_raws_in_their_own_folder(run):
    run("remosaic raw.tiff -o d/ --method classic")
    assert run("process d -o d --method classic")[:2] == (0, "d/raw.tif\n")
    code, _, errors = run("remosaic d -o d --method classic")
    assert code == 1 and "holds only rgbw-isp's own results" in errors


@pytest.mark.parametrize(
    "line",
    [
        "process raw.tiff -o out.tif --config c.tif --save-fit c.tif",
        "process raw.tiff -o out/ --config c.tif --save-fit c.tif --share-fit",
        "process raw.tiff -o c.tif --config c.tif",
        "process c.tiff -o ./ --config c.tif",
        "process raw.tiff -o out.tif --weights w --save-fit w --effort 0",
        "process raw.tiff -o out.tif --weights w --save-fit w --effort 0 --share-fit",
        "process raw.tiff -o out.tif --save-fit raw.tiff --effort 0",
        "process raw.tiff -o c.tiff --flat c.tiff",
        "process raw.tiff d/raw/00-read.tif -o out --dump d --method classic",
    ],
)
def test_no_output_of_any_option_replaces_an_input(run, line):
    Path("c.tif").write_text("[demosaic]\neffort = 0\n")
    Path("d/raw").mkdir(parents=True)
    for name in ("c.tiff", "d/raw/00-read.tif"):
        shutil.copy("raw.tiff", name)
    shutil.copy(shipped("dip"), "w")
    before = contents()
    code, _, errors = run(f"{line} --force")
    assert code == 1 and "never overwritten" in errors
    assert before.items() <= contents().items()


def test_a_replaced_file_keeps_its_permissions(run):
    for name in ("out.tif", "out.dng"):
        Path(name).touch(0o600)
        assert run(f"process raw.tiff --method classic --force -o {name}")[0] == 0
        assert Path(name).stat().st_size and Path(name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_hangup_cleans_up_unless_it_is_ignored(run, under_nohup):
    np.save("stack.npy", np.stack([counts(256, 384, seed=seed) for seed in range(30)]))
    line = "process stack.npy --cfa rggb --white 4095 --method classic -o out.tif"
    action = signal.SIG_IGN if under_nohup else signal.SIG_DFL
    command = [*COMMAND, *line.split()]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGHUP, action)) as job:
        while not any(Path().glob(".*.part")):
            assert job.poll() is None
        job.send_signal(signal.SIGHUP)
    assert job.returncode == (0 if under_nohup else 129)
    assert Path("out.tif").exists() == under_nohup and not any(Path().glob(".*.part"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems insist on Unicode names")
@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_names_that_are_not_utf8(run, encoding):
    name = os.fsdecode(b"caf\xe9 \xc3\xa9")
    write_raw(f"{name}.tiff", simulate(photo() * 0 + 0.5))
    line = ["process", f"{name}.tiff", "--flat", f"{name}.tiff", "--method", "classic", "-o", "o/"]
    printed = subprocess.check_output(
        [*COMMAND, *line], env=os.environ | {"PYTHONIOENCODING": encoding}
    )
    assert printed == b"o/caf\xe9 \xc3\xa9.tif\n"
    Pipeline().save(f"{name}.toml")
    with pytest.raises(InputError, match="not UTF-8"):
        Pipeline().configure(lens_shading={"flat": f"{name}.tiff"}).save("a.toml")
    assert not Path("a.toml").exists()
