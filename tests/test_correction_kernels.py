"""The kernels of the corrections against plain twins, on every instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from rgbw_isp.model.layouts import WHITE, parse_layout, response_table
from rgbw_isp.native import mosaic_image

TABLE = response_table(4, (0.8, 1, 0.7))
AROUND = np.array([[1, 4, 1], [4, 0, 4], [1, 4, 1]], float)
SHAPES = pytest.mark.parametrize("shape", [(37, 83), (8, 16), (3, 5)])


def mosaic(shape, cfa="random"):
    samples = np.random.default_rng(0).uniform(0.1, 1, shape).astype("f4")
    return samples, parse_layout(cfa).indices(*shape)


def cell_sums(plane, side):
    padded = np.pad(plane, [(0, -size % side) for size in plane.shape])
    return padded.reshape(len(padded) // side, side, -1, side).sum((1, 3))


def blurred(plane, sigma):
    return ndimage.gaussian_filter(plane, sigma, mode="constant", radius=int(np.ceil(2.5 * sigma)))


def white_around(samples, indices):
    is_white = indices == WHITE
    sums, weights = (
        ndimage.correlate(plane.astype(float), AROUND, mode="mirror")
        for plane in (np.where(is_white, samples, 0), is_white)
    )
    return sums / np.where(weights > 0, weights, np.nan)


@SHAPES
def test_readout_matches_its_twin(instruction_set, shape):
    samples, rng = mosaic(shape)[0], np.random.default_rng(1)
    gains, (rows, columns) = rng.uniform(0.9, 1.1, (2, 2)), map(rng.random, shape)
    even = samples * np.tile(gains, shape)[: shape[0], : shape[1]]
    expected = even - 0.03 * ndimage.laplace(even, mode="mirror") - rows[:, None] - columns
    found = mosaic_image.correct_readout(samples, gains, 0.03, (rows, columns), 0.9)
    assert_allclose(found, np.where(samples < 0.9, expected, samples), atol=1e-5)


@SHAPES
def test_blur_matches_scipy(instruction_set, shape):
    samples = mosaic(shape)[0]
    assert_allclose(mosaic_image.blur(samples, 1.7), blurred(samples, 1.7), atol=1e-6)


@SHAPES
@np.errstate(invalid="ignore")
def test_cell_means_match_their_twin(instruction_set, shape):
    (samples, indices), noise = mosaic(shape), np.zeros((4, 2))
    plain, guided = (mosaic_image.cell_means(samples, indices, noise, 4, g) for g in (-1, WHITE))
    detail = np.where(indices == WHITE, samples, white_around(samples, indices))

    def mean(values, sites):
        return cell_sums(np.where(sites, values, 0), 4) / cell_sums(sites, 4)

    for index in range(4):
        expected, seen = mean(samples, indices == index), np.isfinite(detail)
        assert_allclose(plain[index], expected, rtol=1e-5)
        ratio = (mean(detail, seen) + 1e-4) / (mean(detail, seen & (indices == index)) + 1e-4)
        assert_allclose(guided[index], expected * np.nan_to_num(ratio, nan=1), rtol=1e-5)


@pytest.mark.parametrize("length", [5, 32])
@pytest.mark.parametrize("down", [False, True])
def test_line_moments_match_their_twin(instruction_set, down, length):
    (samples, indices), starts = mosaic((41, 53)), np.array([0, 3, 9])
    found = mosaic_image.line_moments(samples, indices, 4, down, starts, length)
    samples, indices = (samples.T, indices.T) if down else (samples, indices)
    for index, power in np.ndindex(4, 3):
        terms = samples**power * (indices == index)
        expected = [terms[:, start : start + length].sum(1) for start in starts]
        assert_allclose(found[index, power], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="outside"):
        mosaic_image.line_moments(samples, indices, 4, down, starts + 45, length)


@SHAPES
@pytest.mark.parametrize("side", [2, 4])
def test_guide_ratios_match_their_twin(instruction_set, set_threads, shape, side):
    set_threads(2)
    (samples, indices), mix = mosaic(shape), np.array([[0.8, 1, 0.7, 0], [1, 0, -1, 0]])
    found = mosaic_image.guide_ratios(
        samples, indices, WHITE, mix, side=side, sigma=0.9, floor=0.02, prior=0.4, high=0.95
    )
    white = white_around(np.where(samples < 0.95, samples, np.nan), indices)
    ratios = []
    for index in range(3):
        usable = (indices == index) & np.isfinite(white) & (samples < 0.95)
        own, guide = (
            blurred(cell_sums(np.where(usable, plane, 0), side), 0.9)
            for plane in (samples + 0.02 * 0.4, white + 0.02)
        )
        ratios.append((own + 2e-4 * 0.4) / (guide + 2e-4))
    assert_allclose(found, np.tensordot(mix[:, :3], ratios, 1), rtol=1e-4, atol=1e-5)


@SHAPES
def test_rescaling_matches_its_twin(instruction_set, shape):
    samples, indices = mosaic(shape)
    gains = np.random.default_rng(1).uniform(0.5, 2, cell_sums(samples, 4).shape)
    enlarged = ndimage.map_coordinates(
        gains, (np.indices(shape) + 0.5) / 4 - 0.5, order=1, mode="nearest"
    )
    found = mosaic_image.rescale_filter(samples, indices, WHITE, 0.05, gains, 4)
    assert_allclose(
        found, np.where(indices == WHITE, (samples - 0.05) * enlarged, samples), rtol=1e-5
    )


@SHAPES
def test_saturated_sites_match_their_twins(instruction_set, shape):
    (samples, indices), rng = mosaic(shape, "kodak"), np.random.default_rng(1)
    mask = (indices == WHITE) & (samples > 0.8) & (np.arange(shape[0]) < 20)[:, None]
    hues = rng.uniform(0.2, 0.5, (3, *cell_sums(samples, 4).shape))
    sites = mosaic_image.SaturatedSites(mask, hues, 4)
    hue = hues.repeat(4, 1).repeat(4, 2)[:, : shape[0], : shape[1]]
    seen = np.tensordot(TABLE, hue, 1)

    def near(plane):
        weights = np.where(AROUND == 4, 1, AROUND / 8)
        return ndimage.correlate(plane * ~mask * 1.0, weights, mode="constant")

    predicted = seen[WHITE] * near(samples) / sum(seen[k] * near(indices == k) for k in range(4))
    filled = np.where(mask, np.maximum(samples, predicted), samples)
    assert_allclose(sites.filled(samples, indices, TABLE), filled, rtol=1e-5)

    rgb, weights = rng.random((3, *shape), "f4"), np.moveaxis(TABLE[indices], -1, 0) + 0.1
    change = hue * (weights * rgb).sum(0) / (weights * hue).sum(0) - rgb
    share = ndimage.correlate(mask / 4, np.ones((5, 5)), mode="constant").clip(max=1)
    expected = rgb + change * share / (1 + np.sum((change / 0.3) ** 2, 0) ** 2)
    assert_allclose(sites.steadied(rgb, indices, TABLE, 0.3), expected, atol=1e-5)


@pytest.mark.parametrize("cfa", ["rggb", "random", "xtrans"])
def test_only_lone_sites_get_a_score_wherever_they_lie(instruction_set, cfa):
    indices, lone = parse_layout(cfa).indices(45, 71), np.zeros((45, 71), bool)
    lone[2::10, 2::11] = True
    samples = np.where(lone, 0.875, 0.25) * TABLE.sum(1)[indices]
    noise = np.tile([0.01**2, 0], (4, 1))
    scores = mosaic_image.score_defects(samples, indices, TABLE, noise, TABLE.sum(1))
    sigmas = 0.625 * TABLE.sum(1)[indices] / np.hypot(0.01, 0.002)
    assert_array_equal(scores, np.where(lone, sigmas, 0).astype("u1"))
