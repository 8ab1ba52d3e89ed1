"""Every sample in the README, the manual and the docstrings runs as written."""

import contextlib
import doctest
import importlib
import json
import pkgutil
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from samples import photo

import rgbw_isp
from rgbw_isp import Pipeline, simulate, write_raw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALK_THROUGH = ROOT / "docs" / "new-sensor.md"  # its samples need each other's files
SAMPLES = [
    pytest.param(*sample, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, sample in enumerate(
        re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S)
    )
    # The API reference repeats the docstrings, and .ci/run does the installing.
    if page.name not in ("api.md", WALK_THROUGH.name) and "pip install" not in sample[1]
]
DOCSTRINGS = [
    pytest.param(test, id=test.name)
    for module in pkgutil.walk_packages(rgbw_isp.__path__, "rgbw_isp.")
    for test in doctest.DocTestFinder().find(importlib.import_module(module.name))
    if test.examples
]
GENERATOR = runpy.run_path(ROOT / "tools" / "generate_docs.py")


@pytest.fixture
def files(run):
    write_raw("raw.tiff", simulate(photo(48, 64)), force=True)
    for folder in ("photos", "raws"):
        Path(folder).mkdir()
    shutil.copy("raw.tiff", "raws")
    for name in ("photo.png", "photo.jpg", "photos/a.png"):
        Image.fromarray((photo(48, 64) * 255).astype("u1")).save(name)


def with_a_free_port(text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        return text.replace("8786", str(server.getsockname()[1]))


def stop(process):
    for member in [*psutil.Process(process.pid).children(recursive=True), process]:
        member.kill()
    process.wait()


def run_commands(run, text):
    with contextlib.ExitStack() as cleanup:
        for line in with_a_free_port(text).replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "dask":
                server = subprocess.Popen([sys.executable, "-m", "dask", *arguments[:-1]])
                cleanup.callback(stop, server)
                continue
            assert program == "rgbw-isp"
            if arguments[0] == "train":
                arguments += ["--steps", "2", *(["--batch", "2"] if "--batch" in arguments else [])]
            if arguments[0] == "simulate":
                Path(arguments[arguments.index("-o") + 1]).unlink(missing_ok=True)
            assert run("", *arguments)[0] == 0, line


@pytest.mark.parametrize(("language", "text"), SAMPLES)
def test_sample(run, files, language, text):
    if language == "sh":
        run_commands(run, text)
    elif language == "toml":
        Path("p.toml").write_text(text)
        assert Pipeline.load("p.toml").run("raw.tiff").data.shape == (48, 64, 3)
    else:
        assert language == "python"
        exec(text, {})
        assert all(Path(name).exists() for name in re.findall(r'"([\w.]+\.tiff?)"', text))


def test_the_walk_through_runs_in_order(run):
    for language, text in re.findall(r"```(\w*)\n(.*?)```", WALK_THROUGH.read_text("utf-8"), re.S):
        run_commands(run, text) if language == "sh" else exec(text, {})
    found = json.loads(run("info sensor.profile --json")[1])
    assert (round(found["black"]), found["white"]) == (256, 3956)
    assert found["electrons_per_count"] == pytest.approx(2.7, rel=0.02) and found["delta_e"] < 1
    assert all(Path(name).exists() for name in ("sensor.html", "scene.png", "chart.png"))


@pytest.mark.parametrize("test", DOCSTRINGS)
def test_docstring(files, test):
    test.globs |= {"np": np, "torch": torch} | {n: getattr(rgbw_isp, n) for n in rgbw_isp.__all__}
    assert not doctest.DocTestRunner().run(test).failed


def test_every_public_function_has_an_example():
    for _, values in GENERATOR["public_names"]():
        functions = [value for value in values.values() if not isinstance(value, type)]
        assert [value.__name__ for value in functions if ">>>" not in value.__doc__] == []


@pytest.mark.parametrize("name", GENERATOR["FILES"])
def test_generated_pages_are_up_to_date(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == GENERATOR["FILES"][name]()


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]
