import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import camera_dng, photo

from rgbw_isp import (
    CFA,
    InputError,
    Pipeline,
    Sensor,
    evaluate,
    matched_pair,
    read_raw,
    simulate,
    upsample,
    write_raw,
)
from rgbw_isp.nn.upsamplers import StudyNetwork
from rgbw_isp.reconstruct.upsample.methods import METHODS
from rgbw_isp.training.upsampling import train_upsampler
from rgbw_isp.training.upsampling_losses import LOSSES

SCENE = photo(192, 240) ** 2.2


def error(frame, target):
    assert_array_equal(frame.raw.indices, target.raw.indices)
    return np.mean((frame.data - target.data) ** 2)


@pytest.mark.parametrize("cfa", ["grbg", "rggb", "bggr", "gbrg"])
def test_each_method_beats_the_one_before(cfa):
    raw, _, clean = matched_pair(SCENE[:190, :238], Sensor(cfa=cfa), Sensor(cfa=cfa).finer())
    errors = [error(upsample(raw, method), clean) for method in METHODS]
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("method", METHODS)
def test_a_blob_stays_where_it_is(method):
    y, x = np.indices((33, 41)) + 0.5
    blob = 0.1 + 0.5 * np.exp(-((y - 15) ** 2 + (x - 22) ** 2) / 18)
    fine = upsample(
        simulate(blob[..., None] * [0.5, 1, 0.75], "grbg", "none", encoding="linear"), method
    )
    assert fine.data.shape == (66, 82)
    mass = (fine.data / np.array([0.5, 1, 0.75])[fine.raw.indices] - 0.15).clip(min=0)
    assert_allclose(
        ((np.indices(mass.shape) + 0.5) * mass).sum((1, 2)) / mass.sum(), [30, 44], atol=0.15
    )


@pytest.mark.parametrize(
    ("source", "target", "ratio"),
    [
        ("grbg", "kodak", 2),
        ("random", "rggb", 2),
        ("kodak", "random", 1.5),
        ("xtrans", "quad", 3),
        ("rggb", "rggb", 1),
    ],
)
def test_best_takes_any_cfa_and_ratio(source, target, ratio):
    sensor = Sensor(cfa=source, exposure=0.9)
    raw, _, clean = matched_pair(SCENE, sensor, sensor.finer(ratio, cfa=target))
    assert error(upsample(raw, cfa=target, ratio=ratio), clean) < 0.025 * clean.data.var()


def test_noise_is_added_only_when_asked():
    raw = Sensor(exposure=0.8).capture(np.full((96, 96, 3), 0.5))
    green = [
        (frame := upsample(raw, noise=noise)).data[frame.raw.indices == 1].std()
        for noise in ("none", "same")
    ]
    assert green[0] < 0.002 and green[1] == pytest.approx(
        raw.data[raw.raw.indices == 1].std(), rel=0.15
    )


def test_colour_tags_crop_and_orientation_reach_process(tmp_path):
    scene = np.full((40, 48, 3), [0.5, 0.2, 0.1])
    path = camera_dng(
        tmp_path / "a.dng", scene, Orientation=6, DefaultCropOrigin=(1, 1), DefaultCropSize=(40, 30)
    )
    write_raw(tmp_path / "b.tiff", upsample(Pipeline().run(path, until="crop"), "bicubic"))
    assert read_raw(tmp_path / "b.tiff").facts["cfa"].value == "bggr (BG/GR)"
    rgb = (
        Pipeline()
        .configure(demosaic={"method": "classic"})
        .run(tmp_path / "b.tiff", until="color_matrix")
        .data
    )
    assert_allclose(rgb, np.full((80, 60, 3), scene[0, 0]), atol=3e-3)


@pytest.mark.parametrize(
    ("cfa", "method", "options"),
    [
        ("random", "bilinear", {}),
        ("kodak", "cnn", {}),
        ("rggb", "cnn", {"ratio": 3}),
        ("rggb", "nearest", {"cfa": "kodak"}),
    ],
)
def test_a_method_that_cannot_names_one_that_can(cfa, method, options):
    with pytest.raises(InputError, match="best takes"):
        upsample(simulate(photo(16, 16), cfa), method, **options)


def test_the_study_network_has_its_published_size():
    assert sum(parameter.numel() for parameter in StudyNetwork().parameters()) == 15297


def test_the_balanced_loss_counts_each_colour_alike():
    cfa, target = CFA.tiled("grbg", 4, 4), torch.zeros(1, 1, 4, 4)
    wrong = [(cfa.indices == index).float()[None, None] for index in range(3)]
    found = {
        name: [LOSSES[name](raw, target, cfa, torch.eye(3)).item() for raw in wrong]
        for name in ("mse", "balanced")
    }
    assert found == {"mse": [0.25, 0.5, 0.25], "balanced": pytest.approx([1 / 3] * 3)}


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        Image.fromarray((photo(130 + number, 140) * 255).astype("u1")).save(
            tmp_path / f"{number}.png"
        )
    return tmp_path


@pytest.mark.parametrize("loss", LOSSES)
def test_training_on_a_folder_lowers_the_held_out_loss(folder, loss):
    history = train_upsampler(folder / "w", "cnn", 20, loss=loss, data=folder)
    assert history[-1] < history[0]
    assert np.isfinite(
        upsample(simulate(photo(16, 16), "grbg"), "cnn", weights=folder / "w").data
    ).all()


def test_training_stops_early_and_best_starts_from_the_demosaicer(tmp_path, folder, monkeypatch):
    train_upsampler(tmp_path / "w", "best", 1, data=folder)
    raw, _, clean = matched_pair(SCENE, Sensor(), Sensor().finer())
    assert error(upsample(raw, weights=tmp_path / "w"), clean) < error(
        upsample(raw, "bicubic"), clean
    )
    monkeypatch.setattr("rgbw_isp.training.upsampling.Muon._update", lambda *_: None)
    monkeypatch.setattr("rgbw_isp.training.upsampling._PATIENCE", 2)
    assert len(train_upsampler(tmp_path / "w", "cnn", 200, data=folder)) == 3


def test_the_studys_report(folder):
    results = evaluate(
        folder / "0.png", ["bilinear", "cnn"], task="upsample", output=folder / "out"
    )
    assert results[0].scores["mse_noisy"] > results[0].scores["mse"] > results[1].scores["mse"]
    page = (folder / "out" / "report.html").read_text()
    assert all(word in page for word in ("Canny edges", "histogram", "kernels", "activations"))
