"""Interruptions, full disks and files that claim too much."""

import contextlib
import functools
import json
import os
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tifffile
import torch
from samples import contents, counts, photo

from rgbw_isp import InputError, demosaic, simulate
from rgbw_isp.base.limits import MAX_FRAMES
from rgbw_isp.io.raw import open_raw

resource = pytest.importorskip("resource")
COMMAND = [sys.executable, "-m", "rgbw_isp"]


def visible(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_batch_leaves_whole_files_and_resumes(run, stop):
    Path("in").mkdir()
    for seed in range(10):
        np.save(f"in/{seed}.npy", np.stack([counts(256, 384, seed=seed + n) for n in range(3)]))
    line = "process in --cfa rggb --white 4095 --method classic -o"
    run(f"{line} whole")
    whole, old = visible("whole"), {"9.tif": b"an older picture"}
    Path("out").mkdir()
    Path("out/9.tif").write_bytes(old["9.tif"])

    command = [*COMMAND, *line.split(), "out", "--force"]
    # A shell makes its background jobs ignore SIGINT, and their children would inherit that.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=heed, **pipes) as process:
        process.stdout.readline()
        while not any(Path("out").glob(".*.part")):
            assert process.poll() is None
        process.send_signal(stop)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode and b"Traceback" not in errors
    found = visible("out")
    assert 1 < len(found) < 10 and found == {name: (whole | old)[name] for name in found}
    assert stop == signal.SIGKILL or not any(Path("out").glob(".*"))

    Path("out/9.tif").unlink()
    assert run(f"{line} out")[0] == 0 and visible("out") == whole


@pytest.mark.parametrize(
    "line",
    [
        "process raw.tiff --method classic -o old.tif",
        "process raw.tiff --method classic -o old.png",
        "process raw.tiff --method classic -o old.jpg",
        "process raw.tiff --method classic -o old.tif --dump .",
        "process raw.tiff --effort 0 -o old.tif --save-fit old.png",
        "remosaic raw.tiff --method classic -o old.dng",
        "simulate photo.png -o old.tif",
        "upsample raw.tiff -o old.tif",
    ],
)
def test_a_full_disk_gives_one_line_and_keeps_old_files(run, line):
    largest = max(Path(name).stat().st_size for name in run(line)[1].split())
    for suffix in ("tif", "png", "jpg", "dng"):
        Path(f"old.{suffix}").write_bytes(b"an older picture")
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, 5000, largest - 1):
        # Python ignores SIGXFSZ, so writes past the limit fail as they do on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            code, _, errors = run(f"{line} --force")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (code, errors.count("\n")) == (1, 1) and "cannot write" in errors
        assert contents() == before


@pytest.fixture(scope="module")
def oversized(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("oversized")):
        write_oversized_files()
        return Path.cwd()


def write_oversized_files():
    for name in ("wide.tif", "wide.dng"):
        tifffile.imwrite(name, counts(), photometric="cfa" if "dng" in name else None)
        with tifffile.TiffFile(name, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                file.pages[0].tags[tag].overwrite(60000)
    chunk = b"IHDR" + struct.pack(">2I5B", 60000, 60000, 16, 0, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + zlib.crc32(chunk).to_bytes(4)
    Path("wide.png").write_bytes(png)
    Path("wide.pgm").write_bytes(b"P5 60000 60000 255\n")
    os.truncate("wide.pgm", 3_600_000_019)
    np.lib.format.open_memmap("wide.npy", "w+", "u1", (30000, 30000))
    np.lib.format.open_memmap("long.npy", "w+", "u1", (MAX_FRAMES + 1, 8, 8))
    Path("long.raw").write_bytes(bytes(2 * 4 * (MAX_FRAMES + 1)))
    # Copies of the first directory, each pointing at the next.
    tifffile.imwrite("long.tif", counts(), metadata=None)
    data = bytearray(Path("long.tif").read_bytes())
    directory = bytes(data[8 : 10 + 12 * data[8]])
    struct.pack_into("<I", data, 8 + len(directory), len(data))
    for _ in range(MAX_FRAMES):
        data += directory + struct.pack("<I", len(data) + len(directory) + 4)
    Path("long.tif").write_bytes(data + directory + bytes(4))
    Path("long.toml").touch()
    os.truncate("long.toml", 3_000_000_000)


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"wide.{suffix}" for suffix in ("tif", "dng", "png", "pgm", "npy")),
        "long.raw --size 60000x60000",
        "long.raw --size 2x2",
        "long.npy",
        "long.tif",
        "long.npy --config long.toml",
    ],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(oversized, arguments):
    capped = ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh", *COMMAND]
    done = subprocess.run(
        [*capped, "process", *arguments.split(), "--cfa", "rggb", "-o", "out.tif"],
        capture_output=True,
        text=True,
        timeout=60,
        cwd=oversized,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "limit" in done.stderr or "at most" in done.stderr


def test_400_megapixels_pass_the_check(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u2", (17400, 23200))
    assert open_raw(tmp_path / "a.npy").shot.frames == 1


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize(
    "line",
    [
        "process trap.npy --cfa rggb -o out.tif",
        "process plain.tif --cfa trap.npy -o out.tif",
        "process raw.tiff --weights trap.pt -o out.tif",
        "upsample raw.tiff --weights trap.pt -o out.tif",
    ],
)
def test_no_file_is_unpickled(run, line):
    np.save("trap.npy", np.array([[Trap()]]))
    torch.save({"weight": Trap()}, "trap.pt")
    assert run(line)[0] == 1 and not Path("sprung").exists()


@pytest.mark.parametrize("network", [{"width": 10**6}, {"blocks": 10**9}, {"blocks": 0}, [1]])
def test_weights_that_describe_an_impossible_network(tmp_path, network):
    description = {"rgbw_isp": json.dumps({"version": 1, "network": network})}
    safetensors.torch.save_file({"a": torch.zeros(1)}, tmp_path / "w", description)
    raw = simulate(photo(8, 8))
    with pytest.raises(InputError, match="does not hold weights"):
        demosaic(raw.data, raw.cfa, weights=tmp_path / "w")
