"""The NumPy-side kernels against twins, on every instruction set."""

import classic_twin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import photo, sense, srgb

from rgbw_isp import Noise
from rgbw_isp.model.geometry import orient
from rgbw_isp.model.layouts import parse_layout, response_table
from rgbw_isp.native import develop, mosaic_image

TABLE = response_table(4, (0.8, 1, 0.7))


@pytest.mark.parametrize(
    ("cfa", "noise", "size"),
    [
        ("random", Noise.paper(), (101, 501)),
        ("rggb", Noise(), (37, 43)),
        ("kodak", Noise(0.01, 0.001), (5, 3)),
    ],
)
def test_classic_matches_its_twin(instruction_set, cfa, noise, size):
    raw = sense(np.tile(photo(), (1, 4, 1))[: size[0], : size[1]], cfa, TABLE[3])
    arguments = raw, parse_layout(cfa).indices(*size), TABLE, noise.table(4)
    assert_allclose(
        mosaic_image.classic(*arguments, np.ones(3)), classic_twin.classic(*arguments), atol=5e-4
    )


@pytest.mark.parametrize("cfa", ["rggb", "random", "quad", "xtrans"])
def test_filling_restores_a_flat_colour(instruction_set, cfa):
    raw = sense(np.full((30, 31, 3), [0.6, 0.3, 0.1]), cfa, TABLE[3])
    mask = np.zeros((30, 31), bool)
    mask[4:-4:5, 4:-4:3] = True
    assert_allclose(
        mosaic_image.fill_sites(
            np.where(mask, 9, raw), parse_layout(cfa).indices(30, 31), TABLE, mask
        ),
        raw,
        atol=2e-3,
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("planar", [False, True])
def test_develop_matches_numpy_for_any_strides(instruction_set, orientation, planar):
    rng = np.random.default_rng(orientation)
    pixels = rng.uniform(-0.2, 1.3, (19, 259 + orientation, 3)).astype("f4")
    matrix = rng.random((3, 3))
    pixels = orient(
        np.moveaxis(np.moveaxis(pixels, 2, 0).copy(), 0, 2) if planar else pixels, orientation
    )
    steps = [develop.clip_step(1.1), develop.matrix_step(matrix), develop.curve_step(srgb)]
    expected = srgb(pixels.clip(max=1.1) @ matrix.T)
    assert_allclose(develop.develop(pixels, steps), expected, atol=1e-5)
    for dtype in (np.uint8, np.uint16):
        assert_allclose(
            develop.develop(pixels, steps, dtype), expected * np.iinfo(dtype).max, atol=1.0
        )


def test_overshoot_clamps_and_never_wraps(instruction_set):
    pixels = np.array([[[-5, 7, np.nan], [np.inf, -np.inf, 0.5]]], "f4")
    assert_array_equal(
        develop.develop(pixels, [], np.uint16).ravel(), [0, 65535, 0, 65535, 0, 32768]
    )


def test_highlights_rebuild_only_what_is_clipped(instruction_set):
    pixels = np.array([[[2, 1, 1.5], [1.4, 1, 1.2], [1.2, 0.3, 0.4], [2, 0.3, 0.2]]], "f4")
    rebuilt = develop.develop(pixels, [develop.highlights_step([2, 1, 1.5])])
    assert_allclose(
        rebuilt[0], [[2, 2, 2], [1.4, 1.3, 1.2], [1.2, 0.3, 0.4], [2, 0.3, 0.2]], rtol=1e-6
    )
