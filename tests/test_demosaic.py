import functools
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from samples import photo, sense

from rgbw_isp import CFA, InputError, Noise, Pipeline, cpsnr, demosaic, simulate
from rgbw_isp.model.layouts import NAMED_TILES
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import load_network
from rgbw_isp.reconstruct.learned import fit

METHODS = ["dip", "fast", "classic"]


@pytest.mark.parametrize("cfa", ["random", "stratified", *NAMED_TILES])
def test_the_network_beats_classic_on_every_pattern(cfa):
    frame = simulate(photo(), cfa)
    fast, classic = (
        cpsnr(photo(), demosaic(frame.data, frame.cfa, method)) for method in ("fast", "classic")
    )
    assert fast > classic + 0.8 > 27


def test_the_fit_helps_repeats_and_reports_progress(device):
    frame, calls = simulate(photo()), []
    run = functools.partial(demosaic, frame.data, frame.cfa, effort=0.1, device=device)
    state = torch.get_rng_state()
    with torch.inference_mode():
        fitted = run(progress=lambda *call: calls.append(call))
    assert cpsnr(photo(), fitted) > cpsnr(photo(), run(effort=0)) + 0.1
    assert torch.equal(state, torch.get_rng_state())
    assert {job for job, done, total in calls if done == total} == {"fitting", "demosaicing"}
    if device == "cpu":
        assert np.array_equal(fitted, run()) and not np.array_equal(fitted, run(seed=1))


@pytest.mark.parametrize("rate", [0.5, float("nan")])
def test_a_fit_that_goes_wrong_is_dropped(monkeypatch, tmp_path, rate):
    monkeypatch.setattr(fit, "_RATE", rate)
    frame = simulate(photo())
    demosaic(frame.data, frame.cfa, effort=0.2, save_fit=tmp_path / "fit")
    kept, start = (load_network(path).state_dict() for path in (tmp_path / "fit", shipped("dip")))
    assert all(kept[name].equal(start[name]) for name in start)


@pytest.mark.parametrize("version, tolerance", [(1, 1e-4), (2, 2e-3)])
def test_stored_weights_give_the_same_colours(version, tolerance):
    stored = Path(__file__).with_name("stored")
    raw, cfa = sense(photo(16, 24), "kodak"), CFA.tiled("kodak", 16, 24)
    rgb = demosaic(raw, cfa, "fast", noise=0.02, weights=stored / f"weights-v{version}.safetensors")
    assert_allclose(rgb, np.load(stored / f"weights-v{version}-result.npy"), atol=tolerance)


def hard_scene(rng, side=48):
    """Flat rectangles in black, white and saturated primaries, some only a pixel wide."""
    scene = np.zeros((side, side, 3), "f4") + rng.integers(2, size=3)
    for _ in range(rng.integers(1, 14)):
        (top, left), (height, width) = rng.integers(side, size=2), rng.choice([1, 2, 5, 30], 2)
        scene[top : top + height, left : left + width] = rng.integers(2, size=3)
    return scene


@pytest.mark.parametrize("method", ["fast", "dip"])
@pytest.mark.parametrize("cfa", ["random", "rggb", "kodak", "xtrans"])
def test_noise_free_edges_stay_near_the_range_of_the_samples(method, cfa):
    rng = np.random.default_rng(0)
    for scale in rng.choice([1e-4, 1, 1, 1e3], 12):
        frame = simulate(hard_scene(rng) * np.float32(scale), cfa, "none")
        rgb = demosaic(frame.data, frame.cfa, method, noise="none", effort=0) / scale
        assert rgb.min() > -1 and rgb.max() < 2


@pytest.mark.parametrize("method", ["fast", "dip"])
def test_any_finite_samples_give_colours_near_their_range(method):
    rng = np.random.default_rng(1)
    for sparseness in (0, 0.9, 0.999):
        raw = (rng.random((64, 64)) * (rng.random((64, 64)) > sparseness)).astype("f4")
        rgb = demosaic(raw, CFA.random(64, 64), method, noise="none", effort=0)
        assert abs(rgb).max() < 3 * raw.max()


def test_the_fit_does_not_lift_a_black_that_was_cut_off():
    light = photo() ** 2.2 * np.linspace(0, 0.03, 160, dtype="f4")[:, None]
    frame = simulate(light, "kodak", "0.006/0.0005", encoding="linear")
    cut = frame.with_pixels(frame.data.clip(min=0))
    pipelines = (Pipeline().configure(demosaic={"effort": effort}) for effort in (0, 1))
    unfitted, fitted = (cpsnr(light, p.run(cut, until="demosaic").data) for p in pipelines)
    assert fitted > unfitted - 0.2


def test_a_strong_cast_is_balanced_before_the_network():
    cast, light = np.float32([1, 1, 0.3]), photo() ** 2.2
    frame = simulate(light * cast, "kodak", "0.001/0.0003", encoding="linear")
    pipeline = Pipeline().configure(demosaic={"method": "fast"})
    results = (
        pipeline.run(frame.with_shot(neutral=neutral), until="demosaic").data / cast
        for neutral in (np.ones(3), cast, None)
    )
    plain, told, estimated = (cpsnr(photo(), rgb.clip(0) ** (1 / 2.2)) for rgb in results)
    assert told > plain + 0.5 and estimated > plain + 0.3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (2, 3), (8, 8), (37, 21)])
@pytest.mark.parametrize("level", [0.0, 0.4, 1.0])
def test_constant_frames_of_any_size_stay_constant(method, size, level):
    rgb = demosaic(np.full(size, level, "f4"), CFA.random(*size), method)
    assert_allclose(rgb, np.full((*size, 3), level), atol=5e-3)


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_fitting_a_constant_frame_is_harmless(level):
    assert_allclose(
        demosaic(np.full((101, 103), level, "f4"), CFA.random(101, 103), effort=0.05),
        level,
        atol=2e-3,
    )


@pytest.mark.parametrize("method", ["fast", "classic"])
def test_result_scales_with_exposure(method):
    frame = simulate(photo(64, 64))
    bright, dim = (
        demosaic(frame.data * gain, frame.cfa, method, noise=Noise.paper(gain)) / gain
        for gain in (1, 1 / 64)
    )
    assert_allclose(dim, bright, atol=1e-3)


@pytest.mark.parametrize("method", ["fast", "classic"])
def test_missing_sites_are_ignored(method):
    raw, cfa = sense(photo(), "kodak"), CFA.tiled("kodak", 128, 160)
    missing = np.random.default_rng(0).random(raw.shape) < 0.02
    whole = demosaic(raw, cfa, method)
    holed = demosaic(np.where(missing, np.nan, raw), cfa, method, missing=missing)
    assert cpsnr(photo(), holed) > cpsnr(photo(), whole) - 0.7


def test_tensors_keep_their_dtype_device_and_batch(device):
    frames = [simulate(photo(32, 40), seed=seed) for seed in (0, 1)]
    raw = torch.tensor(
        np.stack([frame.data for frame in frames]), dtype=torch.float64, device=device
    )[:, None]
    rgb = demosaic(
        raw, CFA(np.stack([frame.raw.indices for frame in frames])).to(device), "classic"
    )
    assert (rgb.shape, rgb.dtype, rgb.device) == ((2, 3, 32, 40), raw.dtype, raw.device)
    assert_allclose(
        rgb[1].permute(1, 2, 0).cpu(), demosaic(frames[1].data, frames[1].cfa, "classic")
    )


@pytest.mark.parametrize(
    ("raw", "options", "message"),
    [
        (np.zeros((8, 8), "u2"), {}, "must be floats"),
        (np.zeros((1, 3, 8, 8)), {}, r"\(N, 1, H, W\)"),
        (np.zeros((8, 9)), {}, "the CFA is"),
        (np.full((8, 8), np.nan), {}, "NaN"),
        (np.zeros((8, 8)), {"method": "best"}, "unknown method"),
        (np.zeros((8, 8)), {"device": "cuda:63"}, "cannot use cuda:63"),
        (np.zeros((8, 8)), {"weights": __file__}, "not a weights file"),
    ],
)
def test_bad_arguments(raw, options, message):
    with pytest.raises(InputError, match=message):
        demosaic(raw, CFA.random(8, 8), **options)


def test_shipped_weights_are_small():
    assert sum(shipped(name).stat().st_size for name in ("dip", "fast", "best")) < 16e6


def test_grain_is_colourless_and_in_proportion():
    frame = simulate(np.full((64, 64, 3), 0.5), "rggb", 0.02)
    smooth, half, full = (
        demosaic(frame.data, frame.cfa, "fast", grain=grain) for grain in (0, 0.5, 1)
    )
    assert (full - smooth).std() == pytest.approx(0.02, rel=0.1)
    assert_allclose(2 * (half - smooth), np.dstack([(full - smooth)[..., 1]] * 3), atol=2e-3)
