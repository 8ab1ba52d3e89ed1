"""The kernels that gather a burst's evidence, beside their plain twin."""

import cv2
import numpy as np
import pytest
import torch

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.evidence import BLOCK, Comparison
from rgbw_isp.ops.evidence import frame_evidence, warp
from rgbw_isp.ops.sites import Sites
from rgbw_isp.reconstruct.learned.engine import site_codes, site_table

CPU = torch.device("cpu")


def case(height, width, seed):
    rng = np.random.default_rng(seed)
    samples, estimate = np.split(rng.random((4, height, width), np.float32), [1])
    raw = RawImage.under(parse_layout("random", seed), samples[0], noise=Noise(0.02, 0.001))
    bounds = rng.choice(np.int8([-1, 0, 1]), (height, width), p=[0.05, 0.9, 0.05])
    raw = raw.replace(bounds=bounds, white_doubt=0.05).with_missing(rng.random(raw.shape) < 0.05)
    box = Box(0, 0, height, width)
    return raw, estimate, (site_codes(raw, box), site_table(raw)), Sites.of(raw, box, CPU)


def at_every_pixel(motion, shape):
    planes = [cv2.resize(grid, None, fx=BLOCK, fy=BLOCK)[: shape[0], : shape[1]] for grid in motion]
    return torch.from_numpy(np.stack(planes))[None]


@pytest.mark.parametrize("height, width", [(40, 64), (37, 53), (9, 7)])
@pytest.mark.parametrize("shift", [(0, 0), (0.3, -0.45), (-0.2, 0.1)])
def test_the_sums_match_the_twin(instruction_set, height, width, shift):
    raw, estimate, tables, sites = case(height, width, 1)
    comparison, sums = Comparison(raw.shape), np.zeros((9, height, width), np.float32)
    motion = np.float32(shift)[:, None, None] * np.ones(comparison.grid, np.float32)
    comparison.compare(raw.samples, *tables, np.inf, estimate, -motion)
    comparison.gather(*tables, motion, np.full(comparison.grid, 0.5), sums)
    moved = torch.tensor(shift, dtype=torch.float32).view(1, 2, 1, 1)
    wanted = frame_evidence(torch.from_numpy(estimate)[None], sites, moved)[0].numpy()
    np.testing.assert_allclose(2 * sums, wanted, atol=2e-4 * abs(wanted).max())


@pytest.mark.parametrize("seed", range(3))
def test_a_wild_motion_is_followed_site_by_site(instruction_set, seed):
    raw, estimate, tables, sites = case(48, 72, seed)
    comparison, sites = Comparison(raw.shape), sites.unsaturated()
    motion = np.random.default_rng(seed).normal(0, 12, (2, *comparison.grid)).astype(np.float32)
    comparison.compare(raw.samples, *tables, np.inf, estimate, motion)

    dense = at_every_pixel(motion, raw.shape)
    signal = sites.sense(warp(torch.from_numpy(estimate)[None], dense, "bicubic"))[0, 0].numpy()
    places = dense[0].numpy() + np.indices(raw.shape)
    inside = (abs(places - [[[23.5]], [[35.5]]]) < [[[24]], [[36]]]).all(0)
    usable = inside & sites.response.any(1)[0].numpy()
    wanted = usable * (sites.raw[0, 0].numpy() - signal)
    np.testing.assert_allclose(comparison._residual, wanted, atol=1e-4)
    counts = usable.reshape(6, BLOCK, 9, BLOCK).sum((1, 3))
    assert np.array_equal(comparison.sums.sites, counts)


def test_the_slopes_lead_to_a_small_shift(instruction_set):
    rows, columns = np.indices((32, 40), np.float32)

    def scene(down, across):
        return 0.5 + 0.2 * np.sin(0.4 * (rows + down)) + 0.2 * np.sin(0.3 * (columns + across))

    raw = RawImage.under(parse_layout("rggb"), scene(0.1, -0.2), noise=Noise(0.01))
    tables = site_codes(raw, Box(0, 0, 32, 40)), site_table(raw)
    comparison, estimate = Comparison(raw.shape), np.stack([scene(0, 0)] * 3)
    comparison.compare(raw.samples, *tables, np.inf, estimate, np.zeros((2, 4, 5)))
    sums = comparison.sums
    (yy, yx, xx), pull = (
        part[:, 1:-1, 1:-1].sum((1, 2)) for part in (sums.slopes, sums.slope_pull)
    )
    assert np.linalg.solve([[yy, yx], [yx, xx]], pull) == pytest.approx([0.1, -0.2], abs=0.01)


@pytest.mark.parametrize("far", [np.nan, np.inf, -1e30, 5000])
def test_no_motion_reads_outside_the_frame(instruction_set, far):
    raw, estimate, tables, _ = case(20, 21, 0)
    comparison, sums = Comparison(raw.shape), np.zeros((9, 20, 21), np.float32)
    motion = np.full((2, *comparison.grid), far)
    comparison.compare(raw.samples, *tables, np.inf, estimate, motion)
    comparison.gather(*tables, motion, np.ones(comparison.grid), sums)
    assert not comparison.sums.sites.any() and not sums.any()
