"""Each flaw of a sensor is found and undone by default, and a sound sensor is left alone."""

import json
from pathlib import Path

import numpy as np
import pytest
from flawed import CORRECTIONS, corrected, developed, lit_photo, shoot, smooth_light, through_lens
from numpy.testing import assert_allclose, assert_array_equal
from samples import photo

from rgbw_isp import InputError, Pipeline, cpsnr, read_raw, simulate, write_raw
from rgbw_isp.simulation.flaws import Flaws

LAYOUTS = pytest.mark.parametrize("cfa", ["rggb", "kodak", "random"])


@pytest.mark.parametrize("electrons", [200, 3000])
@pytest.mark.parametrize("cfa", ["rggb", "kodak", "random", "quad", "xtrans"])
def test_a_sound_sensor_loses_nothing(cfa, electrons):
    frame = shoot(lit_photo(), cfa, electrons=electrons)
    plain = cpsnr(lit_photo(), developed(frame, "classic", *CORRECTIONS))
    assert cpsnr(lit_photo(), developed(frame)) > plain - 0.05


@pytest.mark.parametrize("cfa", ["rggb", "kodak", "random", "quad", "xtrans", "mono"])
def test_hot_sites_and_pairs_and_bad_columns_are_found(cfa):
    frame = shoot(smooth_light(), cfa, "bad_columns=2,dead_sites=2e-4")
    columns = Flaws(bad_columns=2).defects(frame.pixels.shape)
    hot = np.zeros_like(columns)
    for row, (down, right) in enumerate([(0, 0), (0, 1), (1, 1), (0, 2), (2, 0)]):
        hot[20 + 40 * row, 9::31] = hot[20 + 40 * row + down, 9 + right :: 31] = True
    found = corrected(frame.with_pixels(np.where(hot, np.uint16(3500), frame.pixels)))
    true = Flaws(bad_columns=2, dead_sites=2e-4).defects(hot.shape) | hot
    assert found.facts["bad_lines"].value == 2 and found.raw.missing[columns].all()
    assert found.raw.missing[true & ~columns].mean() > 0.93
    assert not (found.raw.missing & ~true).any()


@LAYOUTS
@pytest.mark.parametrize("flaws", ["", "defects"])
def test_stars_are_kept(cfa, flaws):
    rng = np.random.default_rng(0)
    places = np.indices((12, 12)).reshape(2, -1) * 16 + rng.uniform(5, 11, (2, 144))
    down, across = np.exp(-0.5 * ((np.arange(192) - places[..., None]) / 0.65) ** 2)
    sky = 0.005 + (down.T * np.geomspace(0.02, 0.95, 144)) @ across
    frame = corrected(shoot(np.dstack([0.6 * sky, sky, 0.7 * sky]), cfa, flaws))
    sound = ~Flaws.parse("defects").defects(sky.shape)
    repaired = np.zeros_like(sound) | (frame.raw.missing is not None and frame.raw.missing)
    assert repaired[sound].sum() <= 1 and (repaired[~sound].mean() > 0.6) == bool(flaws)
    assert frame.facts["row_banding"].value in (0, "cannot tell")


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_lines_in_a_scene_are_no_bad_columns(width, turned):
    scene = np.full((256, 256), 0.02)
    scene[:, 60 : 60 + width] = scene[:, 101 : 101 + width] = scene[:, 2] = scene[:, 200:] = 0.35
    scene = scene.T if turned else scene
    drawn = simulate(np.dstack([scene] * 3), "rggb", "none")
    for frame in (drawn, shoot(through_lens(scene), "rggb"), shoot(through_lens(scene), "kodak")):
        assert corrected(frame).facts["defects"].value == 0


@LAYOUTS
def test_the_grooves_of_a_fence_are_neither_banding_nor_bad_columns(cfa):
    scene = np.full((256, 320), 0.25)
    for left in range(11, 310, 23):
        scene[40:230, left : left + 3] = 0.3, 0.1, 0.12
    facts = corrected(shoot(through_lens(scene), cfa, electrons=200)).facts
    assert (facts["column_banding"].value, facts["defects"].value) == (0, 0)


@LAYOUTS
def test_stripes_of_brightness_in_every_row_are_not_banding(cfa):
    grain = 1 + 0.04 * np.random.default_rng(0).standard_normal((256, 1, 1))
    scene = np.broadcast_to(grain * [0.1, 0.25, 0.15], (256, 320, 3)).astype("f4")
    assert corrected(shoot(scene, cfa, electrons=1000)).facts["row_banding"].value == 0


@LAYOUTS
def test_banding_is_measured_and_mostly_removed(cfa):
    sound, banded = (
        shoot(smooth_light(), cfa, flaws, 200) for flaws in ("", "row_noise=0.8,column_noise=0.5")
    )
    before, found, truth = (
        Pipeline().run(frame, until=until)
        for frame, until in ((banded, "levels"), (banded, "correct_readout"), (sound, "levels"))
    )
    sigmas = [found.facts[f"{lines}_banding"].value for lines in ("row", "column")]
    assert_allclose(sigmas, [0.8 * 0.015, 0.5 * 0.015], rtol=0.25)
    assert np.var(found.data - truth.data) < 0.3 * np.var(before.data - truth.data)


@pytest.mark.parametrize("cfa", ["rggb", "gbrg"])
@pytest.mark.parametrize("gain", [-0.03, 0.01, 0.06])
def test_unequal_greens_are_made_equal(cfa, gain):
    frame = corrected(shoot(smooth_light(), cfa, f"odd_row_gain={gain}"))
    first, second = (frame.data[n::2][frame.raw.indices[n::2] == 1].mean() for n in (0, 1))
    assert first / second == pytest.approx(1, abs=0.003)
    assert frame.facts["site_gains"].value == pytest.approx(abs(gain), rel=0.2)


@pytest.mark.parametrize("cfa", ["random", "quad"])
def test_crosstalk_is_measured_and_undone(cfa):
    sound, mixed = (shoot(smooth_light(), cfa, flaws, 1e5) for flaws in ("", "crosstalk=0.03"))
    found, off = corrected(mixed), corrected(mixed, correct_readout={"crosstalk": False})
    if cfa == "random":
        assert found.facts["crosstalk"].value == pytest.approx(0.03, rel=0.15)
        truth = corrected(sound).data
        assert np.std(found.data - truth) < 0.5 * np.std(off.data - truth)
    else:  # all four sites of a quad have the same neighbours
        assert found.facts["crosstalk"].value == "cannot tell"


@pytest.mark.parametrize("method", ["classic", "fast"])
def test_noise_that_is_cut_off_at_black_is_measured_and_leaves_black_dark(method):
    light = np.ones((128, 1, 3), "f4") * np.linspace(0, 1, 192, dtype="f4")[:, None] ** 4 * 0.1
    frame = shoot(light, "rggb", "cut_at_black=true", 200)
    found = corrected(frame)
    assert_allclose(found.noise.read[:3], 0.015, rtol=0.2)
    assert found.facts["black_cut"].value == pytest.approx(np.mean(found.data <= 0), abs=0.01)
    # Without the correction it would be 0.4 of the noise, which is 0.006.
    assert abs(np.mean((developed(frame, method) - light)[:, :48])) < 0.002


@pytest.mark.parametrize("cfa", ["kodak", "random", "sony"])
@pytest.mark.parametrize("flaw", ["infrared", "white_error=0.2", "white_offset=0.05"])
def test_colour_does_not_suffer_from_a_white_that_is_no_mix(cfa, flaw):
    def error(flaws, *without):
        rgb = developed(shoot(lit_photo(), cfa, flaws), "fast", *without)
        return np.mean((np.sqrt(rgb.clip(0)) - np.sqrt(lit_photo())) ** 2)

    assert error(flaw) < min(1.35 * error(""), error(flaw, "correct_filters"))


def test_a_large_sound_frame_shows_no_mismatch_in_white():
    light = np.pad(smooth_light(), ((0, 900), (0, 900), (0, 0)), "symmetric")
    assert corrected(shoot(light, "kodak")).facts["white_mismatch"].value == 0


def test_an_offset_in_white_is_measured_and_none_is_seen_in_an_even_dark_frame():
    found = corrected(shoot(lit_photo(), "kodak", "white_offset=0.05"))
    assert found.facts["white_offset"].value == pytest.approx(0.05, abs=0.003)
    dark = shoot(np.full((256, 256, 3), 0.006, "f4"), "random", electrons=200)
    assert "white_offset" not in corrected(dark).facts


def test_info_shows_each_flaw_and_each_correction_can_be_turned_off(run):
    write_raw(
        "flawed.tiff", Pipeline().run(shoot(smooth_light(), "random", "all", 500), until="levels")
    )
    names = "defects", "black_cut", "site_gains", "crosstalk", "banding", "white_mismatch"
    facts = json.loads(run("info flawed.tiff --json")[1])
    for name in ("defects", "site_gains", "crosstalk", "row_banding", "white_mismatch"):
        assert facts[name]["source"] == "estimate" and facts[name]["value"] > 0
    for name in names:
        facts = json.loads(run(f"info flawed.tiff --json --uncorrected {name}")[1])
        assert [key for key, fact in facts.items() if fact["value"] == "off"] == [name]
    run("process flawed.tiff -o out.tif --method classic --uncorrected all --dump stages")
    stages = [next(Path("stages").glob(f"*-{name}.tif")) for name in ("levels", "crop")]
    assert_array_equal(*(read_raw(path, cfa="rggb", white=1).data for path in stages))
    code, _, errors = run("info flawed.tiff --uncorrected bandin")
    assert code == 1 and "banding" in errors


def test_a_full_config_from_before_the_corrections_still_makes_none(run):
    config = Path(__file__).parent / "stored" / "pipeline-v1.toml"
    stored = Pipeline.load(config)
    assert "correct_readout" not in stored and "correct_filters" not in stored
    for option, source in (("", "config"), ("--repair-defects", "estimate")):
        facts = json.loads(
            run(f"info plain.tif --cfa rggb --json {option} --config", str(config))[1]
        )
        assert facts["defects"]["source"] == source


def test_simulated_flaws_are_fixed_or_new_in_each_shot_as_a_sensors_are(run):
    grey = np.full((64, 64, 3), 0.5)
    sound, rows, columns = (
        [simulate(grey, "rggb", 0.01, seed=seed, flaws=flaws).data for seed in (0, 1)]
        for flaws in (None, "row_noise=1", "column_noise=1")
    )
    rows, columns = np.subtract(rows, sound), np.subtract(columns, sound)
    assert_allclose(columns[0], columns[1], atol=1e-6)
    assert (
        np.std(rows[0] - rows[1]) == pytest.approx(0.014, rel=0.3) and np.ptp(rows, 2).max() < 1e-6
    )
    for more in ("", "--sensor default"):
        assert run(f"simulate photo.png -o a.tiff --force --flaws hot_sites=0.003 {more}")[0] == 0
        assert json.loads(run("info a.tiff --json")[1])["defects"]["value"] > 5
    for words in ("dust", "hot_sites=2", "hot=0.1"):
        with pytest.raises(InputError):
            simulate(photo(), flaws=words)
