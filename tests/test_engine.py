"""The native engine against its plain PyTorch twins."""

import functools
import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from samples import photo

from rgbw_isp import InputError, demosaic, simulate
from rgbw_isp.metrics import cpsnr
from rgbw_isp.model.geometry import Box
from rgbw_isp.native import network as engine
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.merger import Merger
from rgbw_isp.nn.packed import load_packed
from rgbw_isp.nn.upsamplers import StudyNetwork, Upsampler
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import load_network, weights_of
from rgbw_isp.ops.evidence import Evidence, frame_evidence
from rgbw_isp.ops.sites import Sites
from rgbw_isp.reconstruct.learned.engine import fill_tile
from rgbw_isp.reconstruct.learned.on_gpu import run_batched
from rgbw_isp.reconstruct.tiles import part_of, run_tiled
from rgbw_isp.reconstruct.upsample.study import study_network

SIZES = [(16, 1, 16, 1), (32, 4, 64, 1), (20, 3, 24, 2), (48, 2, 96, 0)]
TOLERANCE = 2e-3  # the convolutions multiply 16-bit integers


def quiet(*_):
    pass


def sized(kind, sizes, limit=8):
    names = "width", "blocks", "coarse_width", "coarse_blocks"
    return kind(**dict(zip(names, sizes, strict=True)), feature_limit=limit).requires_grad_(False)


def flawed(height, width, seed=0):
    """A mosaic with every kind of site."""
    rng, raw = np.random.default_rng(seed), simulate(photo(height, width), noise="0.01/0.002").raw
    bounds = rng.choice(np.int8([0, 1, -1]), raw.shape, p=[0.9, 0.05, 0.05])
    return raw.replace(missing=rng.random(raw.shape) < 0.03, bounds=bounds, white_doubt=0.05)


def in_engine(network, raw, orientations=(1,), role="demosaicer", **tiling):
    fill = functools.partial(fill_tile, load_packed(network, role), raw, orientations)
    return run_tiled(fill, raw.shape, quiet, **tiling)


@pytest.mark.parametrize("sizes", SIZES)
def test_the_demosaicer_equals_its_twin(instruction_set, sizes):
    network = sized(Network, sizes)
    for seed, shape in enumerate([(1, 1), (3, 70), (37, 5), (66, 91)]):
        raw = flawed(*shape, seed)
        assert_allclose(
            in_engine(network, raw), run_batched(network, raw, (1,), quiet), atol=TOLERANCE
        )


def test_weights_of_version_1_run_in_float32(instruction_set):
    network, raw = sized(Network, SIZES[2], limit=None), flawed(66, 91)
    assert_allclose(in_engine(network, raw), run_batched(network, raw, (1,), quiet), atol=2e-5)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_turned_passes_equal_the_twins(orientation):
    network, raw, turns = sized(Network, SIZES[1]), flawed(50, 150), (1, orientation)
    tiled = in_engine(network, raw, turns, tile=80)
    assert_allclose(tiled, run_batched(network, raw, turns, quiet), atol=TOLERANCE)


@pytest.mark.parametrize("method", ["dip", "fast"])
def test_tiles_equal_the_twin_on_the_whole_frame(method):
    raw, network = simulate(photo(189, 301)).raw, load_network(shipped(method))
    tiled = in_engine(shipped(method), raw, tile=120)
    assert_allclose(tiled, run_batched(network, raw, (1,), quiet), atol=TOLERANCE)


@pytest.mark.parametrize("method", ["dip", "fast"])
@pytest.mark.parametrize("brightness", [1e-4, 1, 6e4])
def test_float16_as_on_a_gpu_costs_under_a_fiftieth_of_a_decibel(method, brightness):
    truth, network = photo(48, 48), load_network(shipped(method))
    raw = simulate(truth, "rggb", "none").raw
    raw = raw.replace(samples=raw.samples * brightness)

    def score():
        rgb = run_batched(network, raw, (1,), quiet) / brightness
        return cpsnr(truth, np.moveaxis(rgb, 0, -1))

    # On a CPU, `run_batched` leaves the CPU's autocast as it finds it.
    with torch.autocast("cpu", torch.float16):
        halved = score()
    assert 0 < abs(halved - score()) < 0.02


def test_the_upsampler_equals_its_twin(instruction_set):
    network, raw = sized(Upsampler, SIZES[2]), flawed(45, 158)
    for parameter in (*network.tail.parameters(), *network.sharpen.parameters()):
        parameter.normal_(0, 0.1)
    tiled = in_engine(network, raw, role="upsampler", scale=2, tile=72)
    assert_allclose(tiled, run_batched(network, raw, (1,), quiet, scale=2), atol=TOLERANCE)


@pytest.mark.parametrize("marked", [True, False])
def test_the_study_network_equals_its_twin(marked):
    network, raw = StudyNetwork(marked).requires_grad_(False), torch.rand(1, 1, 12, 18)
    result = study_network(weights_of(network), raw[0, 0].numpy())
    assert_allclose(result, network(raw)[0, 0], atol=1e-5)


@pytest.mark.parametrize("merged_before", [False, True])
def test_the_merger_equals_its_twin(instruction_set, merged_before):
    network, size = sized(Merger, SIZES[1]), (44, 100)
    estimate = torch.from_numpy(photo(*size)).permute(2, 0, 1)[None].float()
    frames = [Sites.of(flawed(*size, n), Box(0, 0, *size), torch.device("cpu")) for n in range(3)]
    terms = sum(frame_evidence(estimate, sites, torch.rand(1, 2, 1, 1)) for sites in frames)
    evidence = Evidence(*terms.split([6, 3], 1), 2 * torch.rand(1, 1, *size))
    planes = engine.padded_planes(13, *size)
    planes[...] = torch.cat([estimate, *evidence], 1)[0].numpy()

    def fill(tile, part):
        colors, sums = np.split(part_of(planes, tile.window), [3])
        packed = load_packed(network, "merger")
        engine.run_on_evidence(packed, colors, sums, merged_before, tile.inner[:2], part)

    twin = network(estimate, evidence, merged_before)[0]
    assert_allclose(run_tiled(fill, size, quiet, tile=52), twin, atol=TOLERANCE)


def test_each_network_refuses_the_others_weights():
    networks = {"demosaicer": Network, "upsampler": Upsampler, "merger": Merger}
    for role, kind in networks.items():
        for other in networks.keys() - {role}:
            with pytest.raises(InputError, match="does not hold weights"):
                load_packed(sized(kind, SIZES[0]), other)


def test_packed_weights_do_not_depend_on_the_number_of_threads():
    script = (
        "import zlib; from rgbw_isp.nn import packed, weight_files;"
        "print(zlib.crc32(packed.load_packed(weight_files.shipped('dip'), 'demosaicer').weights))"
    )
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"OMP_NUM_THREADS": threads}
        )
        for threads in "12"
    )
    assert one == two


def _mean_color(method):
    frame = simulate(photo(200, 200))
    return demosaic(frame.data, frame.cfa, method, effort=0.05).mean()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["classic", "fast", "dip"])
def test_methods_work_after_a_fork(method, set_threads):
    set_threads(2)
    here = _mean_color(method)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_mean_color, [method]).get(30) == pytest.approx(here, abs=1e-3)


@pytest.mark.parametrize(
    "line",
    [
        "process raw.tiff -o out.tif --method fast",
        "process raw.tiff -o out.tif --effort 0",
        "upsample raw.tiff -o finer.tiff",
    ],
)
def test_commands_that_only_run_a_network_import_no_pytorch(run, line):
    program = "import sys; sys.modules['torch'] = None; from rgbw_isp.cli import main; main()"
    subprocess.run([sys.executable, "-c", program, *line.split(), "--device", "cpu"], check=True)
