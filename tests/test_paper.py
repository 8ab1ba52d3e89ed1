import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import photo
from torch.testing import assert_close

from rgbw_isp import InputError, PaperRecipe, Pipeline, cpsnr, demosaic, simulate
from rgbw_isp.nn.paper import PaperNetwork
from rgbw_isp.reconstruct.paper import run as paper


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(paper.platformdirs, "user_cache_path", lambda _: tmp_path)
    return tmp_path


def test_the_folded_network_equals_the_plain_one():
    twin = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "plain_paper.py")
    folded, plain = PaperNetwork(16), twin["plain_network"](16)
    pairs = list(twin["same_parameters"](folded, plain))
    assert len(pairs) == len(list(folded.parameters()))
    for first, second in pairs:
        second.data.copy_(first.data.add_(0.05 * torch.randn_like(first)))

    noise, results = torch.rand(1, 32, 64, 96, dtype=torch.float64), []
    for network, parameters in zip((folded, plain), zip(*pairs, strict=True), strict=True):
        rgb = network.double()(noise)
        results.append((rgb, torch.autograd.grad(rgb.square().sum(), parameters)))
    assert_close(*results, rtol=1e-6, atol=1e-6)


def test_the_float32_kernels_agree_with_the_double_network():
    network, noise, results = PaperNetwork(16), torch.rand(1, 64, 96, 32).permute(0, 3, 1, 2), []
    for dtype in (torch.float32, torch.float64):
        rgb = network.to(dtype)(noise.to(dtype))
        gradients = torch.autograd.grad(rgb.square().sum(), list(network.parameters()))
        results.append((rgb.double(), torch.cat([part.flatten() for part in gradients]).double()))
    for got, want in zip(*results, strict=True):
        assert (got - want).norm() < 0.01 * want.norm()


def test_the_schedule_is_equation_15_and_scales():
    red, green, blue, last = [1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 1], [0.5, 0.5, 0.5, 1.5]
    assert [PaperRecipe().weights(t, 4) for t in (0, 499, 500, 999, 1000, 1499, 1500, 2099)] == [
        red,
        red,
        green,
        green,
        blue,
        blue,
        last,
        last,
    ]
    assert [PaperRecipe(steps=21).weights(t, 4) for t in (4, 5, 14, 15)] == [red, green, blue, last]
    assert PaperRecipe().weights(2000, 7)[4:] == [1.5] * 3


def test_it_fits_an_odd_frame_and_shows_every_step(device):
    truth, scores = photo(45, 50), []
    raw = simulate(truth)
    recipe = PaperRecipe(
        steps=120, width=32, callback=lambda step, rgb: scores.append(cpsnr(truth, rgb))
    )
    rgb = demosaic(raw.data, raw.cfa, "dip-paper", paper=recipe, device=device)
    assert len(scores) == 120 and cpsnr(truth, rgb) > scores[0] + 2


def test_an_interrupted_tiled_run_resumes_to_the_same_result(cache, monkeypatch):
    monkeypatch.setattr(paper, "_CHECKPOINT_SECONDS", -1)
    raw, seen = simulate(photo(40, 160)), []

    def run(callback=None):
        return demosaic(
            raw.data,
            raw.cfa,
            "dip-paper",
            paper=PaperRecipe(4, 16, tile=128, callback=callback),
            device="cpu",
        )

    def interrupt(step, rgb):
        seen.append(step)
        if len(seen) == 6:
            raise KeyboardInterrupt

    whole = run()
    with pytest.raises(KeyboardInterrupt):
        run(interrupt)
    assert np.array_equal(run(interrupt), whole)
    assert seen == [1, 2, 3, 4] * 2 and not list(cache.iterdir())


def test_settings_come_from_a_config_file(tmp_path):
    (tmp_path / "p.toml").write_text(
        '[demosaic]\nmethod = "dip-paper"\nsteps = 2\nwidth = 16\nschedule = [[1, 1, 1, 1, 1]]\n'
        "jitter = 1.0\n"
    )
    raw = simulate(photo(20, 20))
    expected = demosaic(
        raw.data, raw.cfa, "dip-paper", paper=PaperRecipe(2, 16, ((1, 1, 1, 1, 1),), jitter=1)
    )
    usual = demosaic(raw.data, raw.cfa, "dip-paper", paper=PaperRecipe(2, 16, ((1, 1, 1, 1, 1),)))
    assert np.abs(usual - expected).max() > 0.02
    np.testing.assert_allclose(
        Pipeline.load(tmp_path / "p.toml").run(raw, until="demosaic").data, expected, atol=1e-2
    )
    with pytest.raises(InputError, match="steps is a setting of dip-paper, not of dip"):
        Pipeline().configure(demosaic={"steps": 5})
