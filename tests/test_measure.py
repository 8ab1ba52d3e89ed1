"""`measure` against analytic edges, and finding a chart."""

import json
from pathlib import Path

import numpy as np
import pytest
from bench_sensor import DAYLIGHT, chart_scene, edge_scene, gaussian_mtf50
from samples import photo

from rgbw_isp import Frame, InputError, Kind, Pipeline, measure
from rgbw_isp.calibration.chart_finder import find_chart
from rgbw_isp.color.chart import reference_colors

BOX = 16, 16, 64, 64
SHAPE = 240, 320


def as_picture(light):
    """A raw with three planes, which reaches the measurement as it is."""
    rgb = np.dstack([light] * 3) if light.ndim == 2 else light
    frame = Frame(Kind.RAW, rgb.astype(np.float32), history=("levels",))
    return frame.with_shot(neutral=np.ones(3))


def as_bayer(rgb):
    mosaic = rgb[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    return mosaic


@pytest.mark.parametrize("sigma", [0.4, 0.8, 1.5, 3])
@pytest.mark.parametrize("degrees", [2, 5, -12, 30, 86, 187])
def test_mtf50_of_a_gaussian_edge(sigma, degrees):
    light = edge_scene((96, 96), sigma, degrees)
    found = measure(as_picture(light), edge=BOX)
    assert found["mtf50"] == pytest.approx(gaussian_mtf50(sigma), rel=0.01)
    assert found["edge_angle"] == pytest.approx(abs((degrees + 45) % 90 - 45), abs=0.05)
    noisy = np.random.default_rng(0).normal(light, 0.004)
    assert measure(as_picture(noisy), edge=BOX)["mtf50"] == pytest.approx(found["mtf50"], rel=0.03)


@pytest.mark.parametrize(
    ("light", "box", "message"),
    [
        (np.random.default_rng(0).normal(0.4, 0.01, (96, 96)), BOX, "equally bright"),
        (edge_scene((96, 96), 1, 0), BOX, "Slant it"),
        (edge_scene((96, 96), 1, 5), (44, 16, 40, 64), "from its sides"),
        (edge_scene((96, 96), 1, 5), (44, 44, 8, 8), "12 pixels or more"),
        (edge_scene((96, 96), 1, 5), (60, 16, 64, 64), "outside the 96x96 picture"),
        (chart_scene((96, 96))[0], BOX, "no usable edge"),
        (edge_scene((96, 96), 1, 5), None, "say what to measure"),
    ],
)
def test_what_is_no_edge_is_refused(light, box, message):
    with pytest.raises(InputError, match=message):
        measure(as_picture(light), edge=box)


def test_the_command_takes_the_options_of_process(run):
    np.save("edge.npy", edge_scene((96, 96), 1, 5))
    line = "measure edge.npy --cfa rggb --method classic --edge 16,16,64,64"

    def mtf50(more=""):
        return json.loads(run(f"{line} --json {more}")[1])["mtf50"]

    assert mtf50() == pytest.approx(gaussian_mtf50(1), rel=0.02)
    assert mtf50("--color none") == pytest.approx(mtf50(), rel=0.01)
    assert mtf50("--sharpen 1") > 1.1 * mtf50()
    code, text, _ = run(f"{line} --plot p.png")
    assert code == 0 and text.startswith("mtf50") and Path("p.png").read_bytes()[1:4] == b"PNG"
    assert "exists" in run(f"{line} --plot p.png")[2]
    assert "plot format" in run(f"{line} --plot p.txt")[2]


def test_a_chart_gives_noise_and_colour_errors():
    scene = 0.5 * chart_scene(SHAPE)[0]
    noisy = scene + np.random.default_rng(0).normal(0, 0.002, SHAPE)[..., None]
    found = measure(as_picture(noisy), chart="auto")
    grey = 0.5 * reference_colors()[21, 1]
    assert found["snr_db"] == pytest.approx(20 * np.log10(grey / 0.002), abs=0.7)
    assert found["delta_e"] < 0.2 and found["white_balance_error"] < 0.1

    tinted = measure(as_picture(scene * [1.15, 1, 1]), chart=found["chart"])
    assert 3 < tinted["white_balance_error"] < 5 and tinted["delta_e"] > 2
    assert tinted["delta_e_fitted"] < 0.2
    smaller = Pipeline().configure(resize={"scale": 0.5})
    assert measure(as_picture(noisy), smaller, chart="auto")["snr_db"] > found["snr_db"] + 4


def test_measure_leaves_the_matrix_alone_and_process_fits_it(run):
    np.save("chart.npy", as_bayer(0.8 * chart_scene(SHAPE)[0] @ DAYLIGHT.T))
    options = "chart.npy --cfa rggb --method classic --chart auto"
    code, text, _ = run(f"measure {options} --json --plot p.svg")
    assert code == 0 and json.loads(text)["delta_e"] > 5 and "<svg" in Path("p.svg").read_text()
    facts = json.loads(run(f"info {options} --json")[1])
    wanted = np.linalg.inv(DAYLIGHT) * DAYLIGHT.sum(1)
    assert np.allclose(facts["color_matrix"]["value"], wanted, atol=0.05)
    assert run(f"process {options} -o a.png")[0] == 0
    code, _, errors = run("process raw.tiff --method classic --chart auto -o b.png")
    assert code == 1 and "no 24-patch ColorChecker was found" in errors


@pytest.mark.parametrize("seed", range(12))
def test_a_chart_is_found_at_any_size_angle_and_perspective(seed):
    rng, pitch = np.random.default_rng(seed), (10, 16, 26)[seed % 3]
    grid = np.array([[-3, -2], [3, -2], [3, 2], [-3, 2]]) * (1 if seed % 4 else (-1, 1))
    points = (grid[:, 0] + 1j * grid[:, 1]) / (1 + grid @ rng.uniform(-0.05, 0.05, 2))
    points = points * pitch * np.exp(2j * np.pi * rng.random()) + 160 + 120j
    corners = np.column_stack([points.real, points.imag])
    scene = chart_scene(SHAPE, corners, photo(*SHAPE) ** 2.2)[0] @ DAYLIGHT.T
    scene += np.sqrt(scene / 3000) * rng.standard_normal(scene.shape)
    assert abs(find_chart(scene.astype(np.float32)) - corners).max() < 0.15 * pitch


def test_other_lattices_are_no_chart():
    colors = np.random.default_rng(0).random((12, 1, 16, 1, 3))
    tiles = np.zeros((12, 20, 16, 20, 3), np.float32)
    tiles[:, 2:-2, :, 2:-2] = colors
    for image in (tiles.reshape(240, 320, 3), np.zeros((64, 64, 3)), np.ones((2, 2, 3))):
        with pytest.raises(InputError, match="no 24-patch ColorChecker"):
            find_chart(image)
