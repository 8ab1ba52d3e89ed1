"""Which source a value comes from: an option, a config, a profile, the file or an estimate."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from samples import photo, sense

from rgbw_isp import InputError, Pipeline, SensorProfile, read_raw, simulate, write_raw
from rgbw_isp.calibration.resolver import resolve
from rgbw_isp.cli.options import PANELS
from rgbw_isp.model.facts import Fact
from rgbw_isp.pipeline import Demosaic, Encode, Levels, WhiteBalance

SOURCES = ["option", "config", "profile", "file"]


def test_the_strongest_source_wins_in_any_order_and_nothing_is_estimated_in_vain():
    for count in range(1, 5):
        for order in itertools.permutations(SOURCES[-count:]):
            facts = [Fact(name, name) for name in order] + [Fact(None, "option")]
            assert resolve(*facts, estimate=pytest.fail) == (SOURCES[-count],) * 2
    assert resolve(estimate=lambda: 0, assumed=1) == (0, "estimate")
    assert resolve(estimate=lambda: None, assumed=1) == (1, "assumed")


def test_info_names_each_source(run):
    Path("c.toml").write_text("[levels]\nblack = 1\nwhite = 60000\n[read]\nnoise = 'estimate'")
    facts = json.loads(run("info raw.tiff --config c.toml --white 50000 --json")[1])
    found = [facts[name]["source"] for name in ("white", "black", "cfa", "noise", "color_matrix")]
    assert found == ["option", "config", "file", "estimate", "assumed"]
    assert (facts["white"]["value"], facts["black"]["value"]) == (50000, 1)


def test_a_profile_beats_the_file_and_yields_to_options(run):
    profile = SensorProfile(layout="kodak", black=10, white=50010, noise=0.5)
    frame = read_raw("raw.tiff", profile=profile, noise=0.25)
    assert_allclose(frame.data, (tifffile.imread("raw.tiff") - 10.0) / 50000, atol=1e-6)
    assert frame.facts["cfa"] == ("kodak (WBWG/BWGW/WGWR/GWRW)", "profile")
    assert (frame.noise.read, frame.facts["white_response"].source) == ((0.25,), "file")
    with pytest.raises(InputError, match="unknown keyword 'blak'"):
        read_raw("raw.tiff", blak=1)


def test_facts_only_report(run):
    tifffile.imwrite("w.tif", sense(photo(), "kodak", (0.8, 1, 0.7)) * 0.3)
    write_raw("flat.tiff", simulate(np.full((128, 160, 3), 0.5), "kodak", 0.01))
    pipeline = Pipeline().configure(
        read={"cfa": "kodak"}, lens_shading={"flat": "flat.tiff"}, demosaic={"method": "classic"}
    )
    expected = pipeline.run("w.tif").data
    for _, frame in pipeline.steps("w.tif"):
        assert_array_equal(pipeline.run(frame.replace(facts={})).data, expected)


def test_a_w_response_that_cannot_be_estimated_is_noted(run):
    code, _, errors = run("process plain.tif --cfa rccb --white 4095 --method classic -o a.tif")
    assert code == 0 and "--white-response" in errors


IDENTITY = "1,0,0,0,1,0,0,0,1"
# Two values for each option that differ from the default and from each other.
VALUES = {
    "cfa": ("kodak", "rggb"), "black": ("1", "2"), "white": ("4000", "5000"),
    "linearize": ("a.txt", "b.txt"), "white_response": ("auto", "1,1,1"),
    "noise": ("estimate", "0.1"), "encoding": ("srgb", "linear"), "size": ("8x8", "4x4"),
    "packing": ("8", "16be"), "stride": ("32", "64"), "offset": ("2", "4"), "seed": ("1", "2"),
    "method": ("classic", "fast"), "effort": ("2", "0"), "weights": ("a.st", "b.st"),
    "grain": ("0.5", "0"), "save_fit": ("c.st", "d.st"), "device": ("cuda", "cpu"),
    "steps": ("3", "4"), "repair_defects": ("", ""), "flat": ("a.tif", "b.tif"),
    "crop": ("0,0,4,4", "1,1,2,2"), "orientation": ("3", "6"), "white_balance": ("auto", "2,1,1"),
    "color_matrix": (IDENTITY, "2" + IDENTITY[1:]), "chart": ("0,0,9,0,9,9,0,9", "1,1,9,0,9,9,0,9"),
    "highlights": ("clip", "none"), "exposure": ("auto", "1"), "tone": ("film", "0,0,1,1"),
    "resize": ("9x9", "5x5"), "sharpen": ("1", "2"), "color": ("none", "xyz"),
    "depth": ("float", "8"), "keep_location": ("", ""), "profile": ("a.profile", "b.profile"),
    "iso": ("100", "800"), "infrared": ("keep", "only"),
}  # fmt: skip
OPTIONS = {
    name: option for panel in PANELS.values() for name, option in panel.items() if option.targets
}


def as_changes(name, value):
    targets = (target.split(".") for target in OPTIONS[name].targets.split())
    return {stage: {key: value or True} for stage, key in targets}


@pytest.mark.parametrize("form", ["short", "full"])
@pytest.mark.parametrize("in_config", OPTIONS)
def test_every_option_beats_every_setting_of_a_config(tmp_path, form, in_config):
    changes = as_changes(in_config, VALUES[in_config][0])
    if in_config == "steps":
        changes["demosaic"]["method"] = "dip-paper"
    path = tmp_path / "c.toml"
    Pipeline().configure(**changes).save(path)
    if form == "short":
        tables = (
            f"[{s}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in t.items())
            for s, t in changes.items()
        )
        path.write_text("".join(tables))
    loaded = Pipeline.load(path)
    for name, value in [(key, value) for key in OPTIONS for value in VALUES[key]]:
        wanted = as_changes(name, value)
        if name == "steps":
            if loaded["demosaic"].given("method").source != "config":
                continue  # the default method has no steps, with or without a config
            alone = Pipeline().configure(demosaic={"method": "dip-paper", "steps": value})
        else:
            alone = Pipeline().configure(**wanted)
        result = loaded.configure(**wanted)
        for stage, values in wanted.items():
            for key in values:
                assert result[stage].given(key) == alone[stage].given(key), (name, value)


@pytest.mark.parametrize(
    ("config", "option"),
    [
        ("[resize]\nscale = 0.5", "--resize 40x40"),
        ("[color_matrix]\nchart = [0, 0, 9, 0, 9, 9, 0, 9]", f"--color-matrix {IDENTITY}"),
        ("[encode]\nspace = 'none'", "--color srgb"),
        ("[encode]\nspace = 'none'", "--tone film"),
        ("[demosaic]\nweights = 'absent.safetensors'", ""),
        ("[demosaic]\nmethod = 'dip-paper'\nsteps = 5\nwidth = 16", ""),
        ("[[stage]]\ntype = 'levels'\n[[stage]]\ntype = 'demosaic'", "--color srgb --crop 2,2,9,9"),
    ],
)
def test_the_picture_is_the_one_that_the_option_gives_alone(run, config, option):
    Path("c.toml").write_text(config)
    if "[[stage]]" in config:
        Path("c.toml").write_text(config + "\n[[stage]]\ntype = 'encode'\nspace = 'none'")
    line = f"process raw.tiff --method classic {option}"
    assert run(f"{line} --config c.toml -o a.tif")[0] == run(f"{line} -o b.tif")[0] == 0
    assert_array_equal(tifffile.imread("a.tif"), tifffile.imread("b.tif"))


def test_the_output_format_and_a_shared_fit_beat_a_config(run):
    Path("c.toml").write_text("[encode]\ndepth = 'float'\n[demosaic]\nmethod = 'classic'")
    assert run("process raw.tiff --config c.toml -o out/ --format jpg")[0] == 0
    assert run("process raw.tiff --config c.toml -o a.tif --share-fit --effort 0")[0] == 0
    assert run("process raw.tiff --config c.toml -o b.jpg --depth float")[0] == 1


def test_options_that_contradict_each_other_are_still_refused(run):
    for options in ("--method classic --weights a", "--color none --exposure 1", "--steps 3"):
        assert run(f"process raw.tiff -o a.tif {options}")[0] == 1


def test_a_hand_made_pipeline_gets_no_stage_that_it_does_not_need():
    own = Pipeline([Levels(), Demosaic(), WhiteBalance(), Encode(space="none")])
    changed = own.configure(white_balance={"gains": "auto"}, encode={"depth": 8})
    assert repr(changed) == repr(own) and changed["encode"].space == "none"


@pytest.mark.parametrize("how", ["printed", "saved through a link"])
def test_a_config_finds_its_files_from_any_folder(run, how):
    Path("deep/down").mkdir(parents=True)
    Path("sub").symlink_to("deep/down")
    write_raw("flat.tif", simulate(np.full((128, 160, 3), 0.5), noise="none"))
    if how == "printed":
        Path("sub/p.toml").write_text(run("process --flat flat.tif --print-config")[1])
    else:
        Pipeline().configure(lens_shading={"flat": "flat.tif"}).save("sub/p.toml")
    assert run("process raw.tiff --config sub/p.toml --method classic -o a.tif")[0] == 0
