"""Estimates and corrections on the mosaic."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from samples import photo, sense
from scipy.ndimage import gaussian_filter

from rgbw_isp import InputError, Noise, Pipeline, cpsnr, read_raw, simulate, write_raw
from rgbw_isp.calibration.noise import estimate_noise

STRONG_WHITE = (0.8, 1.0, 0.7)


def saturated(frame):
    return frame.missing if frame.raw.bounds is None else frame.raw.bounds > 0


def smooth_scene(size=256):
    y, x = np.mgrid[0 : 1 : size * 1j, 0 : 1 : size * 1j]
    return np.dstack([0.05 + 0.8 * x, 0.05 + 0.4 * (x + y), 0.05 + 0.8 * x * y]).astype("f4")


@pytest.mark.parametrize("cfa", ["random", "rggb", "kodak", "xtrans", "quad"])
@pytest.mark.parametrize("noise", [Noise.paper(), Noise(0.01, 0.002)], ids=["paper", "shot"])
def test_noise_is_found_beside_texture(cfa, noise):
    frame = simulate(np.hstack([smooth_scene(), photo(256, 256)]), cfa, noise)
    used = np.unique(frame.raw.indices)
    found, true = (
        model.table(4)[used] @ [[1, 1], [0.15, 0.6]] for model in (estimate_noise(frame.raw), noise)
    )
    assert_allclose(np.sqrt(found), np.sqrt(true), rtol=0.2)


@pytest.mark.parametrize(("sigma", "found"), [(0.004, 0), (0.012, 0.012)])
def test_only_noise_as_faint_as_grain_is_left_alone(sigma, found):
    frame = simulate(np.full((256, 256, 3), 0.7), "rggb", sigma)
    estimate = estimate_noise(frame.raw).table(4)[:3]
    assert_allclose(np.sqrt(estimate @ [1, 0.7]), found, rtol=0.12)


def test_texture_in_a_clean_frame_is_not_noise():
    frame = simulate(photo(320, 400), "rggb", "none")
    assert np.sqrt(estimate_noise(frame.raw).table(4) @ [1, 0.4]).max() < 0.004


@pytest.mark.parametrize("seed", range(4))
def test_texture_that_grows_with_brightness_is_not_shot_noise(seed):
    texture = gaussian_filter(np.random.default_rng(seed).standard_normal((256, 384)), 0.6)
    grey = np.linspace(0.1, 0.7, 384) * (1 + 0.1 * texture / texture.std())
    frame = simulate(np.dstack([grey] * 3), "rccb", seed=seed)
    assert not any(estimate_noise(frame.raw).shot)


def test_clipped_areas_do_not_hide_the_noise():
    frame = simulate(
        np.hstack([smooth_scene(), np.full((256, 256, 3), 2.0)]), "rggb", 0.02, clip=True
    )
    assert_allclose(np.sqrt(estimate_noise(frame.raw).table(4) @ [1, 0.4]), 0.02, rtol=0.15)


@pytest.mark.parametrize("cfa", ["random", "kodak"])
def test_white_response_is_estimated_despite_clipping(tmp_path, cfa):
    scene = photo(320, 400) ** 2.2
    write_raw(
        tmp_path / "a.tif",
        simulate(
            scene,
            cfa,
            Noise(0.002, 2e-4),
            white_response=STRONG_WHITE,
            encoding="linear",
            clip=True,
        ),
    )
    frame = read_raw(tmp_path / "a.tif", white_response="auto")
    assert saturated(frame).mean() > 0.03 and (frame.raw.indices[saturated(frame)] == 3).all()
    assert frame.facts["white_response"] == (pytest.approx(STRONG_WHITE, abs=0.12), "estimate")


@pytest.mark.parametrize("method", ["fast", "classic"])
def test_clipped_white_sites_leave_highlights_their_colour_and_detail(method):
    scene = 0.55 + 0.35 * photo(96, 96)
    frame = simulate(
        scene, "kodak", 0.002, white_response=STRONG_WHITE, encoding="linear", clip=True
    )
    rgb = Pipeline().configure(demosaic={"method": method}).run(frame, until="color_matrix").data
    assert saturated(frame).mean() == 0.5
    assert_allclose(rgb.mean((0, 1)), scene.mean((0, 1)), atol=0.005)
    assert cpsnr(scene, rgb) > 32


@pytest.mark.parametrize("cfa", ["rggb", "random", "kodak", "quad", "xtrans"])
def test_hot_and_dead_sites_are_repaired_and_the_picture_is_left_alone(cfa):
    frame = simulate(np.hstack([0.15 + smooth_scene(128) / 2, photo()]), cfa, 0.003)
    broken = frame.data.copy()
    broken[8:120:16, 8:120:14], broken[15:120:16, 3:120:14] = 1, 0
    repaired = (
        Pipeline()
        .configure(repair_defects={"detect": True})
        .run(frame.with_pixels(broken), until="repair_defects")
    )
    assert_allclose(repaired.data[:, :124], frame.data[:, :124], atol=0.03)
    assert (repaired.data != frame.data)[:, 132:].mean() < 0.001


@pytest.mark.parametrize("cfa", ["rggb", "random"])
def test_flat_frame_removes_vignetting_and_colour_shading(tmp_path, cfa):
    y, x = np.mgrid[-1:1:240j, -1:1:320j]
    falloff = 1 / (1 + (x * x + y * y)[..., None] * [0.5, 0.35, 0.3])
    flat_color, color = [0.5, 0.8, 0.6], [0.4, 0.3, 0.2]
    for name, light in (("flat.tif", falloff * flat_color), ("a.tif", falloff * color)):
        tifffile.imwrite(tmp_path / name, np.rint(64 + 4031 * sense(light, cfa)).astype("u2"))
    pipeline = Pipeline().configure(
        read={"cfa": cfa, "white_response": (0.2936, 0.4905, 0.2159)},
        levels={"black": 64, "white": 4095},
        lens_shading={"flat": tmp_path / "flat.tif"},
        demosaic={"method": "classic"},
    )
    # Each site is corrected as the flat's own site would be. For W that is exact only in the
    # flat's colour, since its three parts fall off differently.
    flat, scene, centre = (
        sense(light, cfa)
        for light in (falloff * flat_color, falloff * color, np.ones_like(falloff) * flat_color)
    )
    corrected = pipeline.run(tmp_path / "a.tif", until="lens_shading")
    assert_allclose(corrected.data, scene * centre / flat, atol=0.002)
    rgb = pipeline.run(tmp_path / "a.tif", until="demosaic").data
    assert_allclose(
        rgb.reshape(12, 20, 16, 20, 3).mean((1, 3)), np.full((12, 16, 3), color), atol=0.01
    )
    tifffile.imwrite(tmp_path / "flat.tif", np.full((240, 320), 4095, "u2"))
    with pytest.raises(InputError, match="overexposed"):
        pipeline.run(tmp_path / "a.tif")


def test_table_from_a_text_file_and_a_black_tile(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0, 1], [2, 3]], "u1"))
    (tmp_path / "table.csv").write_bytes("\ufeff10,\r\n20,\r\n60,\r\n104\r\n\r\n".encode())
    pipeline = Pipeline().configure(
        linearize={"table": tmp_path / "table.csv"}, levels={"black": "1,2/3,4"}
    )
    assert_allclose(
        pipeline.run(tmp_path / "a.npy", until="levels").data, [[0.09, 0.18], [0.57, 1]], rtol=1e-6
    )
