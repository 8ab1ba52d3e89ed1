from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import counts, photo

from rgbw_isp import InputError, Kind, Pipeline, read_raw, simulate, write_raw
from rgbw_isp.pipeline import (
    Branch,
    ColorMatrix,
    Demosaic,
    Encode,
    Exposure,
    Function,
    Levels,
    Read,
    Resize,
    Stage,
    WhiteBalance,
)

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})


class Lift(Stage):
    amount: float = 0.0

    def apply(self, frame, progress):
        return frame.with_pixels(frame.data + self.amount)


@pytest.fixture
def raw(tmp_path):
    write_raw(tmp_path / "raw.tiff", simulate(photo(32, 48)))
    return tmp_path / "raw.tiff"


def test_editing_makes_new_pipelines(raw):
    def halve(rgb):
        rgb /= 2
        return rgb

    linear = CLASSIC.replace("encode", Encode(space="linear", depth="float")).remove(
        "sharpen", "resize"
    )
    halved = linear.insert_after("color_matrix", halve)
    assert "halve" in halved and "halve" not in linear and "sharpen" in CLASSIC
    assert_allclose(halved.run(raw).data, linear.run(raw).data / 2)
    assert_allclose(
        halved.run(raw).data,
        linear.insert_before("encode", Exposure(stops=-1, name="dim")).run(raw).data,
    )


def test_intermediate_results_can_be_taken_and_resumed(raw):
    steps = dict(CLASSIC.steps(raw))
    assert [
        steps[name].kind for name in ("read", "levels", "demosaic", "exposure", "encode")
    ] == list(Kind)
    assert_array_equal(CLASSIC.run(raw, until="levels").data, read_raw(raw).data)
    for start in (*steps.values(), read_raw(raw)):
        assert_array_equal(CLASSIC.run(start).data, steps["encode"].data)


def test_branches_share_one_demosaic(raw, tmp_path):
    calls = []
    web = Branch(name="web", suffix=".jpg", stages=[Resize(scale=0.5), Encode()])
    pipeline = CLASSIC.insert_before(
        "demosaic", lambda mosaic: calls.append(1) or mosaic
    ).insert_before("encode", web)
    assert pipeline.process(raw, tmp_path / "out.tif") == [
        tmp_path / "out.tif",
        tmp_path / "out.web.jpg",
    ]
    assert calls == [1]
    assert_array_equal(tifffile.imread(tmp_path / "out.tif"), CLASSIC.run(raw).data)
    with Image.open(tmp_path / "out.web.jpg") as image:
        assert image.size == (24, 16)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: CLASSIC.insert_before("demosaic", WhiteBalance(name="early")),
            "early takes sensor RGB, but .* a raw mosaic",
        ),
        (lambda: CLASSIC.remove("demosaic"), "white_balance takes"),
        (lambda: Pipeline([Levels(), Demosaic(), Encode()]), "encode takes linear sRGB"),
        (lambda: Pipeline([Levels(), Read()]), "read must come first"),
        (
            lambda: CLASSIC.insert_after("levels", Branch(name="b", stages=[ColorMatrix()])),
            "color_matrix takes",
        ),
        (
            lambda: CLASSIC.insert_after("levels", Function(function=abs, kinds=[Kind.LINEAR_RGB])),
            "function takes",
        ),
        (lambda: CLASSIC.insert_after("exposure", Exposure()), "two stages are called exposure"),
        (lambda: CLASSIC.insert_after("exposure", Exposure), "brackets"),
        (lambda: CLASSIC.remove("denoise"), "no stage 'denoise'"),
        (lambda: CLASSIC.configure(demosaic={"metod": "fast"}), "no key 'metod'"),
        (
            lambda: CLASSIC.configure(exposure={"stops": 1}, encode={"space": "none"}),
            "leaves out the exposure",
        ),
        (lambda: CLASSIC.insert_after("exposure", abs).to_toml(), "abs is a function"),
        (lambda: Demosaic(metod="fast"), "metod"),
    ],
)
def test_mistakes_are_refused_by_name_before_any_work(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_toml_round_trip_with_paths_branches_and_own_stages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("settings").mkdir()
    np.save("map.npy", counts(top=3))
    np.save("a.npy", counts())
    branches = [Branch(name=name, stages=[Lift(amount=0.1), Encode(depth=8)]) for name in "ab"]
    pipeline = CLASSIC.configure(
        read={"cfa": "map.npy", "noise": (0.1, 0.2, 0.3, 0.4)}, levels={"black": "1,2/3,4"}
    ).insert_after("exposure", *branches)
    pipeline.save("settings/p.toml")
    expected = pipeline.run("a.npy")
    monkeypatch.chdir("settings")
    loaded = Pipeline.load("p.toml").run("../a.npy")
    assert_array_equal(loaded.data, expected.data)
    assert_array_equal(loaded.branches["b"].data, expected.branches["b"].data)


def test_version_1_config_still_opens():
    pipeline = Pipeline.load(Path(__file__).with_name("stored") / "pipeline-v1.toml")
    assert len(pipeline.stages) == 17
    assert (
        pipeline["levels"].black,
        pipeline["demosaic"].method,
        pipeline["web"].stages[0].size,
    ) == (64, "fast", (800, 600))


def test_short_config_as_windows_saves_it(tmp_path):
    (tmp_path / "p.toml").write_bytes('\ufeff[demosaic]\r\nmethod = "Classic"\r\n'.encode())
    assert Pipeline.load(tmp_path / "p.toml") == CLASSIC


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[demosiac]\n", "no stage 'demosiac'"),
        ("[exposure]\nstop = 1\n", "no key 'stop'"),
        ("[exposure]\nstops = 99\n", "exposure stops: should be"),
        ("method = 'fast'\n", "'method' must stand in a stage's table"),
        ("[[stage]]\ntype = 'sharpe'\n", "unknown stage type 'sharpe'"),
        ("[[stage]]\ntype = 'function'\nfunction = 'os.system'\n", "cannot come from a file"),
        ("version = 2\n", "needs a newer"),
        ('version = "1"\n', "must be a number from 1 up, not '1'"),
        ("[demosaic\n", "not TOML"),
    ],
)
def test_bad_configs(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Pipeline.load(tmp_path / "p.toml")


def test_a_stack_becomes_pages_or_numbered_files(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([counts(seed=n) for n in range(3)]), photometric="minisblack"
    )
    pipeline = CLASSIC.configure(read={"cfa": "rggb"})
    pipeline.process(tmp_path / "a.tif", tmp_path / "out.tif")
    assert_array_equal(
        tifffile.imread(tmp_path / "out.tif", key=2), pipeline.run(tmp_path / "a.tif", frame=2).data
    )
    assert [
        p.name for p in pipeline.process(tmp_path / "a.tif", tmp_path / "out.png") if p.exists()
    ] == ["out-001.png", "out-002.png", "out-003.png"]


def test_a_failure_half_way_through_a_stack_leaves_the_old_file(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([np.ones((8, 8)), np.full((8, 8), np.nan)]))
    (tmp_path / "out.tif").write_text("old")
    with pytest.raises(InputError, match="NaN"):
        CLASSIC.configure(read={"cfa": "rggb"}, levels={"white": 1}).process(
            tmp_path / "a.npy", tmp_path / "out.tif", force=True
        )
    assert (tmp_path / "out.tif").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "out.tif"]
