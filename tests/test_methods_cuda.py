"""The methods on a GPU. They need no file library, so they run on a bare GPU machine."""

import numpy as np
import pytest
import torch
from conftest import HAS_CUDA

from rgbw_isp import CFA, PaperRecipe, demosaic, mosaic
from rgbw_isp.base import devices

pytestmark = pytest.mark.skipif(not HAS_CUDA, reason="no CUDA device")


def scene_and_raw():
    truth = torch.nn.functional.interpolate(torch.rand(1, 3, 8, 8), 128, mode="bilinear")
    cfa = CFA.random(128, 128)
    return truth, mosaic(truth, cfa) + 0.02 * torch.randn(1, 1, 128, 128), cfa


@pytest.mark.parametrize("method", ["fast", "dip"])
def test_cuda_is_as_good_as_the_cpu(method):
    truth, raw, cfa = scene_and_raw()
    cpu, cuda = (
        (demosaic(raw, cfa, method, effort=0.2, device=device) - truth).square().mean().item()
        for device in ("cpu", "cuda")
    )
    assert cuda == pytest.approx(cpu, rel=0.05)


def test_a_replayed_cuda_graph_learns_as_plain_steps_do(monkeypatch):
    (truth, raw, cfa), curves = scene_and_raw(), []

    def record(step, rgb):
        curves[-1].append(np.mean((rgb - truth[0].permute(1, 2, 0).numpy()) ** 2))

    for warm_up in (devices._WARM_UP_CALLS, 10**9):
        monkeypatch.setattr(devices, "_WARM_UP_CALLS", warm_up)
        curves.append([])
        demosaic(raw, cfa, "dip-paper", paper=PaperRecipe(60, 32, callback=record), device="cuda")
    assert curves[0][-1] < 0.7 * curves[0][0]
    np.testing.assert_allclose(*curves, rtol=0.2)
