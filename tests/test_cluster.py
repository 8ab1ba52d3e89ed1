"""A real Dask scheduler and two workers on loopback, each a process of its own."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import photo

from rgbw_isp import SensorProfile, evaluate, simulate, write_profile, write_raw

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client, and a function that brings the workers up to two and gives their processes."""
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def start(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *options]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
        processes.append(subprocess.Popen(command, cwd=folder, env=environment))

    def two_workers():
        while len(alive := [worker for worker in processes[1:] if worker.poll() is None]) < 2:
            start("worker", client.scheduler.address, "--no-nanny", "--nthreads", "1")
        client.wait_for_workers(2, timeout=60)
        return alive

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lambda: [(process.kill(), process.wait()) for process in processes])
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        client = distributed.Client(
            scheduler_file=folder / "scheduler.json", timeout=60, set_as_default=False
        )
        cleanup.callback(client.close)
        yield client, two_workers


def run_and_kill_a_worker(cluster, line, folder):
    """Kills one worker once `folder` has a first result, and both are busy with more."""
    client, two_workers = cluster
    victim = two_workers()[0]
    command = [sys.executable, "-m", "rgbw_isp", *line.split()]
    with subprocess.Popen([*command, "--scheduler", client.scheduler.address]) as process:
        try:
            while not (any(Path(folder).glob("[!.]*")) and all(client.processing().values())):
                assert process.poll() is None, "it ended before a worker could be killed"
                time.sleep(0.005)
            victim.kill()
            victim.wait()
            assert process.wait(120) == 0
        finally:
            process.kill()


def test_process_survives_a_killed_worker(run, cluster):
    Path("in").mkdir()
    for seed in range(16):
        write_raw(f"in/{seed}.tiff", simulate(photo(256, 320), seed=seed))
    write_raw("flat.tiff", simulate(photo(256, 320) * 0 + 0.5, noise="none"))
    write_profile("s.profile", SensorProfile(noise=0.03, defects=np.eye(256, 320, dtype=bool)))
    line = "process in --method fast --flat flat.tiff --profile s.profile -o"
    run_and_kill_a_worker(cluster, f"{line} there", "there")
    assert run(f"{line} here")[0] == 0
    for seed in range(16):
        assert Path(f"there/{seed}.tif").read_bytes() == Path(f"here/{seed}.tif").read_bytes()


def test_evaluate_survives_a_killed_worker(run, cluster):
    Path("photos").mkdir()
    for side in range(96, 112):
        Image.fromarray((photo(side, side) * 255).astype("u1")).save(f"photos/{side}.png")
    run_and_kill_a_worker(cluster, "evaluate photos --method fast -o there", "there/finished")
    there = json.loads(Path("there/results.json").read_text())["images"]
    for theirs, ours in zip(there, evaluate("photos", ["fast"]), strict=True):
        assert theirs["image"] == ours.image
        assert {name: theirs[name] for name in ours.scores} == pytest.approx(ours.scores)


def test_a_client_serves_as_an_executor(run, cluster):
    client, two_workers = cluster
    two_workers()
    results = (evaluate("photo.png", ["classic"], executor=executor) for executor in (client, None))
    assert next(results)[0].scores == pytest.approx(next(results)[0].scores)
