"""The physical sensor, measured as a camera engineer would measure a real one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rgbw_isp import InputError, Pipeline, Sensor, matched_pair, read_raw, write_raw

IDEAL = np.eye(3)


def flat(sensor, level, seed=0):
    return sensor.record(np.full((200, 200, 3), level, "f4"), seed=seed).data * sensor.voltage_swing


def test_photon_transfer_gives_back_the_gain_and_read_noise():
    sensor = Sensor(
        exposure=1, voltage_swing=2, conversion_gain=2e-4, read_noise=3e-3, prnu=0.02, dsnu=0.01
    )
    pairs = [(flat(sensor, level, 1), flat(sensor, level, 2)) for level in np.linspace(0, 1.2, 9)]
    # The difference of two frames cancels the fixed pattern.
    means, variances = np.array([(a.mean(), (a - b).var() / 2) for a, b in pairs]).T
    gain, floor = np.polyfit(means, variances, 1, w=1 / variances)
    assert (gain, floor**0.5) == pytest.approx((2e-4, 3e-3), rel=0.02)
    fixed = [np.cov(a.ravel(), b.ravel())[0, 1] for a, b in pairs]
    assert np.sqrt(np.polyfit(means**2, fixed, 1)) == pytest.approx([0.02, 0.01], rel=0.03)


def test_dark_current_full_well_and_quantisation():
    warm = Sensor(exposure=1, dark_voltage=0.01, exposure_time=4, read_noise=0)
    assert abs(flat(warm, 0).mean()) < 5e-5
    assert flat(warm, 0).var() == pytest.approx(0.04 * 1e-4, rel=0.03)
    assert flat(warm, 0).std() == pytest.approx(warm.noise.read[0], rel=0.02)
    assert flat(warm, 3).min() == 1
    codes = flat(Sensor(exposure=1, bits=8), 0.5) * 255
    assert_allclose(codes, codes.round(), atol=1e-3)


@pytest.mark.parametrize(("f_number", "fill_factor"), [(0, 1), (4, 0.75), (11, 0.3)])
def test_slanted_edge_mtf_matches_theory(f_number, fill_factor):
    pitch, scene_pitch, slope = 2.8, 0.35, 0.1
    y, x = (np.indices((1024, 1024)) + 0.5 - 512) * scene_pitch
    scene = np.clip((x - slope * y) / scene_pitch + 0.5, 0, 1)[..., None].repeat(3, 2)
    green = Sensor(
        pitch=pitch, f_number=f_number, fill_factor=fill_factor, sensitivity=IDEAL
    ).light(0.2 + scene, scene_pitch)[..., 1]

    y, x = (np.indices(green.shape) + 0.5 - 64) * pitch
    distance = ((x - slope * y) / np.hypot(1, slope))[14:114]
    places = np.arange(-400, 400) * pitch / 10
    order = np.argsort(distance.ravel())
    spread = np.diff(np.interp(places, distance.ravel()[order], green[14:114].ravel()[order]))
    frequencies = np.array([0.1, 0.25, 0.5, 0.7]) / pitch
    measured = np.abs(np.exp(2j * np.pi * np.outer(frequencies, places[1:])) @ spread)

    relative = np.minimum(frequencies * 0.54 * f_number, 1)
    lens = 2 / np.pi * (np.arccos(relative) - relative * np.sqrt(1 - relative**2))
    assert_allclose(measured, lens * np.sinc(frequencies * pitch * fill_factor**0.5), atol=0.02)


@pytest.mark.parametrize("ratio", [2, 1.5])
def test_a_pair_sees_the_same_scene_at_the_same_volts(ratio):
    ramp = np.broadcast_to(((np.arange(96) + 0.5) / 96)[:, None], (48, 96, 3))
    sensor = Sensor(cfa="random", f_number=0, sensitivity=IDEAL, exposure=0.8)
    capture, noisy, clean = matched_pair(ramp, sensor, sensor.finer(ratio))
    assert capture.data.shape == (24, 48) and clean.data.shape == (24 * ratio, 48 * ratio)
    for frame, tolerance in ((capture, 0.04), (noisy, 0.04), (clean, 1e-3)):
        width = frame.data.shape[1]
        assert np.abs(frame.data - 0.8 * (np.arange(width) + 0.5) / width).max() < tolerance


def test_processing_a_capture_gives_the_scenes_colour(tmp_path):
    write_raw(
        tmp_path / "a.tiff", Sensor(cfa="kodak").capture(np.full((64, 64, 3), [0.6, 0.2, 0.1]))
    )
    assert read_raw(tmp_path / "a.tiff").data.max() == pytest.approx(0.95, abs=0.04)
    color = (
        Pipeline()
        .configure(demosaic={"method": "classic"})
        .run(tmp_path / "a.tiff", until="color_matrix")
        .data.mean((0, 1))
    )
    assert_allclose(color / color[0], [1, 1 / 3, 1 / 6], atol=0.01)


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="sensor has no key 'pich'"):
        Sensor.from_config({"pich": 1})
    with pytest.raises(InputError, match="sensor fill_factor"):
        Sensor().finer(fill_factor=2)
