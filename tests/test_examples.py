import runpy
import sys
from pathlib import Path

import pytest
from samples import photo

from rgbw_isp import read_photo, simulate, write_raw

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    write_raw("raw.tiff", simulate(photo(48, 64)))

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_train_demosaicer(example):
    lines = example("train_demosaicer.py", "--steps", "40")
    first, last = (float(line.split()[-2]) for line in (lines[0], lines[-1]))
    assert last > first + 3


def test_learn_filters(example):
    *_, moved = example("learn_filters.py", "--steps", "20")
    assert float(moved.split()[-1]) > 0.002


def test_custom_pipeline(example):
    example("custom_pipeline.py", "raw.tiff", "out.tif")
    assert read_photo("out.tif").shape == (48, 64, 3)
    assert "vignette" in Path("out.toml").read_text()


def test_several_outputs(example):
    example("several_outputs.py", "raw.tiff", "out.tif")
    assert {path.name for path in Path().glob("out*")} == {
        "out.tif",
        "out.web.jpg",
        "out.linear.dng",
    }


def test_train_through_camera(example):
    lines = example("train_through_camera.py", "--steps", "20")
    clean, through = (float(line.split()[-1]) for line in lines)
    assert through < clean


def test_learn_tile(example):
    before, after = (line.split() for line in example("learn_tile.py", "--steps", "40"))
    assert "W" in after[2] and "W" not in before[2]


def test_deepinv_physics(example):
    pytest.importorskip("deepinv")
    adjoint, *scores = example("deepinv_physics.py")
    least_squares, total_variation, ours = (float(line.split()[-2]) for line in scores)
    assert float(adjoint.split()[-1]) < 1e-3 and least_squares + 10 < total_variation < ours
