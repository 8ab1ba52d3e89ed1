"""Saturated W sites, sensors without three colours, infrared, and a CFA that is stated wrongly."""

import numpy as np
import pytest
from flawed import CAST, WHITE_RESPONSE, corrected, developed, lit_photo, shoot, through_lens
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageFont
from samples import photo

from rgbw_isp import InputError, cpsnr, simulate
from rgbw_isp.base.notes import collecting
from rgbw_isp.calibration.noise import measure_noise
from rgbw_isp.model.layouts import NAMED_TILES, Tile
from rgbw_isp.simulation.flaws import Flaws

METHODS = pytest.mark.parametrize("method", ["classic", "fast"])


def page(paper=0.75):
    image, font = Image.new("L", (640, 512), 255), ImageFont.load_default(52)
    for line in range(7):
        words = "Five quacking zephyrs jolt my wax bed, and more"[line:]
        ImageDraw.Draw(image).text((0, 73 * line), words, 12, font)
    return through_lens(paper * np.asarray(image.reduce(4)) / 255)


@METHODS
@pytest.mark.parametrize("cfa", ["kodak", "sony", "random"])
def test_text_on_paper_that_saturates_white_has_no_rainbows(cfa, method):
    frame = shoot(page(), cfa, electrons=3000)
    found, rgb = corrected(frame), developed(frame, method)
    assert found.facts["white_response"].source == "estimate"
    assert found.raw.responses[3] @ CAST == pytest.approx(WHITE_RESPONSE @ CAST, rel=0.05)
    assert np.sqrt(found.raw.noise_table[1] @ [1, 0.75]) == pytest.approx(0.0158, rel=0.3)
    assert cpsnr(page(), rgb) > 26


@METHODS
def test_a_white_that_is_saturated_everywhere_changes_no_colour(method):
    light = through_lens(np.full((64, 64), 0.7))
    assert_allclose(developed(shoot(light, "kodak", electrons=1e5), method), light, atol=0.015)


def test_white_is_saturated_where_the_sensor_clips_early_and_not_where_it_passes_white():
    early = corrected(shoot(3 * lit_photo(), "kodak", "saturation=0.85"))
    assert ((early.raw.bounds > 0) == (early.raw.indices == 3))[early.data > 0.849].all()
    unclipped = simulate(0.5 + photo() / 2, "random", "paper").replace(clips=True)
    assert corrected(unclipped).raw.bounds is None


@pytest.mark.parametrize("border", [0.0, 0.06, "masked"])
def test_noise_is_measured_inside_bars_and_masked_borders(border):
    raw = corrected(shoot(lit_photo(), "rggb", electrons=500)).raw
    framed = np.random.default_rng(0).normal(0, 0.001, (456, 400)).astype("f4")
    framed[:] = framed if border == "masked" else border
    framed[100:356, 40:360] = raw.samples
    found = measure_noise(raw.under(raw.layout, framed)).value
    assert found.table(4)[1] @ [1, 0.1] == pytest.approx(raw.noise_table[1] @ [1, 0.1], rel=0.2)


def test_noise_that_cannot_be_measured_is_said_to_be_assumed():
    with collecting(messages := []):
        frame = corrected(shoot(np.full((32, 32, 3), 2.0), "rggb"))
    assert frame.facts["noise"].source == "assumed" and "--noise" in messages[0]


@METHODS
def test_monochrome_is_a_denoised_grey(method):
    truth = lit_photo() @ WHITE_RESPONSE
    frame = shoot(lit_photo(), "mono", electrons=200)
    rgb = developed(frame, method)
    assert np.ptp(rgb, 2).max() < 1e-5
    assert np.std(rgb[..., 0] - truth) < 0.7 * np.std(corrected(frame).data - truth)


@METHODS
@pytest.mark.parametrize("cfa", ["rccc", "rccb"])
def test_clear_filters_keep_grey_neutral_and_red_red(cfa, method):
    light = np.ones((96, 128, 3), "f4") * np.linspace(0.1, 0.3, 128, dtype="f4")[:, None]
    light[32:64, 32:64] = 0.3, 0.03, 0.03
    rgb = developed(shoot(light, cfa, electrons=10000, white_response=(1, 1, 1)), method)
    assert_allclose(rgb[:24].mean(0), light[0], atol=0.01)
    assert_allclose(rgb[40:56, 40:56].mean((0, 1)), light[48, 48], atol=0.01)


@METHODS
@pytest.mark.parametrize("cfa", ["rgbir", "RG/IB", "BGRG/GIGI/RGBG/GIGI"])
def test_infrared_is_taken_out_of_the_colours_and_given_by_itself(cfa, method):
    light, frame = lit_photo(), shoot(lit_photo(), cfa, "infrared")
    removed, kept, alone = (
        developed(frame, method, correct_filters={"infrared": mode})
        for mode in ("remove", "keep", "only")
    )
    infrared = Flaws.parse("infrared").infrared_light(light)
    assert_allclose(removed.mean((0, 1)), light.mean((0, 1)), atol=0.003)
    assert_allclose(kept.mean((0, 1)), light.mean((0, 1)) + infrared.mean(), atol=0.003)
    assert cpsnr(light, removed) > 37
    assert np.ptp(alone, 2).max() < 1e-5 and np.std(alone[..., 0] - infrared) < 0.5 * infrared.std()


def test_only_a_sensor_with_infrared_sites_has_an_infrared_picture():
    with pytest.raises(InputError, match="I sites"):
        corrected(shoot(lit_photo(), "rggb"), correct_filters={"infrared": "only"})


@pytest.mark.parametrize(
    ("true", "stated"),
    [("grbg", "rggb"), ("quad", "rggb"), ("kodak", "rggb"), ("rggb", "kodak"), ("xtrans", "bggr"),
     ("BWGW/WGWB/GWRW/WRWG", "kodak")],
)  # fmt: skip
def test_a_cfa_that_the_samples_contradict_is_noted_with_the_one_that_fits(true, stated):
    frame, wrong = shoot(lit_photo(), true), shoot(lit_photo(), stated)
    with collecting(messages := []):
        assert "cfa_that_fits" not in corrected(frame).facts
        found = corrected(wrong.with_pixels(frame.pixels))
    assert str(Tile(NAMED_TILES.get(true, true))) in found.facts["cfa_that_fits"].value
    assert sum("contradict" in message for message in messages) == 1
