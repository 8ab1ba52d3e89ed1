"""The scale, the balance and the exposure that are found when nothing states them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from samples import SRGB_TO_CAMERA, counts, photo, sense, write_dng

from rgbw_isp import Frame, InputError, Kind, Pipeline, process_batch, read_raw
from rgbw_isp.color.chart import reference_colors
from rgbw_isp.color.spaces import decode_srgb
from rgbw_isp.pipeline import ColorMatrix, Exposure, Highlights, WhiteBalance

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
GREY_SCENE = photo().mean(2, keepdims=True) ** 2.2


def saved(tmp_path, samples):
    np.save(tmp_path / "a.npy", samples)
    return tmp_path / "a.npy"


def test_one_bright_frame_sets_the_white_level_of_a_long_stack(tmp_path):
    stack = np.stack([counts(8, 8, 400, seed) for seed in range(100)])
    stack[37] *= 7
    for number in (0, 37):
        frame = read_raw(saved(tmp_path, stack), frame=number)
        assert_allclose(frame.data, stack[number] / 4095, atol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(frame)).data, frame.data)


@pytest.mark.parametrize("top", [20, 281, 3000])
def test_counts_get_one_scale_as_floats_and_as_integers(tmp_path, top):
    whites = {
        read_raw(saved(tmp_path, counts(top=top).astype(dtype))).facts["white"].value
        for dtype in ("u2", "i4", "f4")
    }
    assert whites == {4095 if top > 1023 else 1023}


@pytest.mark.parametrize(("bits", "top"), [(10, 200), (12, 900), (12, 4000), (14, 6000)])
def test_bits_at_the_top_of_16(tmp_path, caplog, bits, top):
    samples, white = counts(top=top) + 16, 2**bits - 1
    path = saved(tmp_path, samples << 16 - bits)
    assert_allclose(read_raw(path).data, samples / white, atol=1e-6)
    assert f"{bits} bits at the top of 16" in caplog.text
    for levels in ((16, white), (16 << 16 - bits, white << 16 - bits)):
        frame = read_raw(path, black=levels[0], white=levels[1])
        assert_allclose(frame.data, (samples - 16) / (white - 16), atol=1e-6)


@pytest.mark.parametrize(
    "samples", [counts(top=255) * 16, counts(top=900) * 4, counts(top=40) * 100]
)
def test_round_numbers_are_not_taken_for_shifted_bits(tmp_path, samples):
    assert read_raw(saved(tmp_path, samples)).facts["white"].value == 4095


def test_levels_in_doubt_are_noted(tmp_path, caplog):
    read_raw(saved(tmp_path, counts()), black=0, white=4095)
    assert not caplog.text
    read_raw(saved(tmp_path, counts()), white=1023)
    read_raw(saved(tmp_path, counts(top=200) * 16), white=4095)
    assert "pass --white 65520" in caplog.text
    assert "no black level" in caplog.text and "far above the white level" in caplog.text


def test_a_table_must_cover_the_samples(tmp_path):
    pipeline = Pipeline().configure(linearize={"table": (np.arange(1024) ** 2).tolist()})
    samples = counts(top=1023)
    for shift in (0, 6):
        frame = pipeline.run(saved(tmp_path, samples << shift), until="linearize")
        assert_allclose(frame.data, samples.astype(float) ** 2)
    with pytest.raises(InputError, match="1024 entries, but the samples reach 40"):
        pipeline.run(saved(tmp_path, counts()), until="linearize")


@pytest.mark.parametrize("cfa", ["rggb", "xtrans", "kodak"])
@pytest.mark.parametrize("saturation", [0.62, 0.8, 0.95, 1])
def test_highlights_are_neutral_wherever_the_sensor_saturates(tmp_path, cfa, saturation):
    rng, neutral = np.random.default_rng(0), (0.5, 1, 0.65)
    light = np.linspace(0.1, 2.5, 120)[None, :, None] * np.full((60, 1, 3), neutral)
    values = rng.normal(sense(light, cfa), 0.004).clip(0, rng.normal(saturation, 3e-4, (60, 120)))
    path = write_dng(tmp_path / "a.dng", (values * 4095).astype("u2"), cfa, AsShotNeutral=neutral)
    picture = CLASSIC.run(path, until="highlights").data
    assert_allclose(picture[:, 108:] / picture[:, 108:, 1:2], 1, atol=0.01)
    assert_allclose(picture[:, 8].mean(0), light[0, 8, 1], rtol=0.02)


@pytest.mark.parametrize("noise", [0, 0.002, 0.02])
def test_a_bright_surface_is_not_taken_for_saturation(tmp_path, noise):
    scene = np.where(np.arange(96)[:, None] < 48, 0.1, np.full((96, 96, 3), [0.6, 0.8, 0.7]))
    for light in (scene, GREY_SCENE * [0.4, 0.8, 0.5]):
        samples = np.random.default_rng(0).normal(sense(light, "rggb"), noise)
        assert read_raw(saved(tmp_path, samples), cfa="rggb").saturation == 1


@pytest.mark.parametrize(
    "gains", [(1, 1, 1), (2, 1, 1.5), (4, 1, 4), (1, 1, 4), (4, 1, 1.2), (1, 2, 4)]
)
def test_automatic_balance_finds_gains_up_to_4(gains):
    scene = np.repeat(GREY_SCENE, 3, 2)
    scene[:30, :40], scene[-30:, :40] = (0.3, 0.05, 0.04), (0.03, 0.08, 0.3)
    frame = WhiteBalance().apply(Frame(Kind.SENSOR_RGB, (scene / gains).astype("f4")), None)
    assert_allclose(frame.gains, gains, rtol=0.03)


def test_a_frame_without_any_grey_is_left_alone_and_says_so(caplog):
    red = np.full((16, 16, 3), [0.6, 0.05, 0.02], "f4")
    frame = WhiteBalance().apply(Frame(Kind.SENSOR_RGB, red), None)
    assert frame.facts["white_balance"] == ([1, 1, 1], "assumed") and "grey" in caplog.text


@pytest.mark.parametrize("cfa", ["rggb", "kodak"])
def test_automatic_balance_holds_through_a_stack(tmp_path, cfa):
    scenes = np.stack([np.repeat(GREY_SCENE, 3, 2)] * 6)
    scenes[0] = 0
    scenes[3, :, 40:] = (0.5, 0.35, 0.25)
    stack = [sense(scene * [0.4, 0.8, 0.5], cfa) * 4095 for scene in scenes]
    path, pipeline = saved(tmp_path, np.array(stack, "u2")), CLASSIC.configure(read={"cfa": cfa})
    gains = {tuple(pipeline.run(path, until="white_balance", frame=n).gains) for n in (0, 3, 5)}
    assert len(gains) == 1
    assert_allclose(*gains, [2, 1, 1.6], rtol=0.06)


def auto_stops(light):
    frame = Frame(Kind.LINEAR_RGB, np.asarray(light, "f4"))
    return Exposure(stops="auto").apply(frame, None).facts["exposure"].value


@pytest.mark.parametrize("level", [0.01, 0.18, 0.7])
def test_automatic_exposure_makes_an_even_scene_middle_grey(level):
    wall = np.random.default_rng(0).normal(level, level / 5, (64, 64, 3))
    assert level * 2 ** auto_stops(wall) == pytest.approx(0.18, rel=0.05)


@pytest.mark.parametrize("name", ["astronaut", "coffee", "rocket"])
def test_automatic_exposure_keeps_a_good_photograph_and_lifts_a_dark_one(name):
    light = decode_srgb(getattr(skimage.data, name)() / 255)
    assert abs(auto_stops(light)) < 0.5
    assert auto_stops(light / 16) == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize("cfa", ["rggb", "kodak", "mono"])
def test_automatic_exposure_holds_through_a_stack(tmp_path, cfa):
    scene = np.repeat(GREY_SCENE, 3, 2) * ([1] if cfa == "mono" else [0.5, 1, 0.6])
    mosaic = scene[..., 0] if cfa == "mono" else sense(scene, cfa)
    stack = np.array([mosaic * light for light in (0, 0.1, 0.1, 0.25, 0.1)], "f4")
    pipeline = CLASSIC.configure(read={"cfa": cfa}, exposure={"stops": "auto"})

    def stops(samples, frame=0):
        return pipeline.run(saved(tmp_path, samples), frame=frame).facts["exposure"].value

    assert stops(stack, 0) == stops(stack, 3) == pytest.approx(stops(stack[1]), abs=0.3)


def test_automatic_exposure_leaves_paper_white():
    page = np.full((128, 128, 3), 0.85)
    page[::16], page[60:68, 20:100] = 0.6, 0.04
    assert abs(auto_stops(page)) < 0.5


def test_automatic_exposure_leaves_night_dark():
    night = photo() ** 2.2 / 40
    night[20:28, 20:28] = 1
    assert abs(auto_stops(night)) < 0.5


@pytest.mark.parametrize("mode", ["rebuild", "clip"])
def test_a_chart_gives_the_balance_and_a_matrix_that_keeps_highlights_white(mode):
    scene = np.full((50, 70, 3), 9.0)
    scene[5:45, 5:65] = 0.7 * reference_colors().reshape(4, 6, 3).repeat(10, 0).repeat(10, 1)
    stages = [
        WhiteBalance(gains=(1.1, 1, 2.6)),
        Highlights(mode=mode),
        ColorMatrix(chart=[(5, 5), (65, 5), (65, 45), (5, 45)]),
    ]
    camera = (scene @ SRGB_TO_CAMERA.T).clip(max=1).astype("f4")
    frame = Pipeline(stages).run(Frame(Kind.SENSOR_RGB, camera))
    assert_allclose(frame.matrix.sum(1), 1)
    assert mode == "clip" or frame.gains.min() == 1
    assert_allclose(frame.gains / frame.gains[1], 1 / SRGB_TO_CAMERA.sum(1), rtol=0.01)
    assert_allclose(frame.data[0, 0] / frame.data[0, 0, 1], 1, atol=1e-4)


@pytest.mark.parametrize("as_stack", [False, True])
def test_a_shared_fit_skips_dark_and_blown_frames(run, monkeypatch, as_stack):
    from rgbw_isp.reconstruct.learned import run as learned

    mosaic = sense(photo(48, 48), "rggb")
    frames = [mosaic / 200, np.ones_like(mosaic), mosaic, mosaic * 0.9]
    Path("in").mkdir()
    for number, samples in enumerate([frames] if as_stack else frames):
        np.save(f"in/{number}.npy", samples)
    fitted, fit = [], learned.fitted_network
    monkeypatch.setattr(learned, "fitted_network", lambda *a: fitted.append(a[0]) or fit(*a))
    pipeline = Pipeline().configure(read={"cfa": "rggb"}, demosaic={"effort": 0})
    process_batch("in", "out", pipeline, share_fit=True)
    assert fitted[0].samples.mean() == pytest.approx(mosaic.mean(), rel=0.01)
