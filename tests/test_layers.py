import io
import pickle
import subprocess
import sys

import pytest
import torch
import twins
from torch.testing import assert_close

from rgbw_isp import CFA, Mosaic, MosaicLoss, Noise, SensorNoise


def test_layers_follow_to_state_dict_and_pickle(device):
    rgb, raw, cfa = twins.problem(dtype=torch.float64, device=device)
    other = CFA.random(5, 7)
    for make, inputs, expected in [
        (Mosaic, (rgb,), twins.mosaic(rgb, cfa)),
        (MosaicLoss, (rgb, raw), twins.loss(rgb, raw, cfa)),
    ]:
        layer = make(other).to(device, torch.float64)
        layer.load_state_dict(make(cfa).state_dict())
        assert_close(pickle.loads(pickle.dumps(layer))(*inputs), expected)
    assert other.indices.equal(CFA.random(5, 7).indices)


def test_cfa_survives_torch_save():
    file, cfa = io.BytesIO(), CFA.random(4, 6)
    torch.save(cfa, file)
    file.seek(0)
    assert_close(vars(torch.load(file, weights_only=True)), vars(cfa))


def test_learnable_responses():
    rgb, _, cfa = twins.problem()
    layer = Mosaic(cfa, learnable=True)
    layer.adjoint(layer(rgb)).sum().backward()
    assert [name for name, value in layer.named_parameters() if value.grad.all()] == ["responses"]
    assert not list(Mosaic(cfa).parameters())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_noise_has_the_stated_variance(device, dtype):
    cfa, noise = CFA.random(400, 400, device=device), Noise((0.04, 0.03, 0.02, 0.01), 0.002)
    noisy = SensorNoise(cfa, noise).to(dtype)(
        torch.full((1, 1, 400, 400), 0.5, dtype=dtype, device=device)
    )
    for index, read in enumerate(noise.read):
        assert noisy[0, 0][cfa.indices == index].float().var().item() == pytest.approx(
            read**2 + 0.001, rel=0.04
        )


class Mosaics(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, seed):
        cfa = CFA.random(256, 256, seed)
        return torch.nn.Sequential(Mosaic(cfa), SensorNoise(cfa))(torch.ones(1, 3, 256, 256))[0]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(start):
    Mosaics()[0]  # starts the thread pool that a fork must survive
    loader = torch.utils.data.DataLoader(
        Mosaics(), num_workers=1, multiprocessing_context=start, timeout=60
    )
    first, second = loader
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert not first.equal(second)


def test_the_op_loads_no_heavy_library():
    program = """
import sys, rgbw_isp
assert "torch" not in sys.modules
import torch
cfa, rgb = rgbw_isp.CFA.random(8, 8), torch.rand(1, 3, 8, 8, requires_grad=True)
rgbw_isp.mosaic_loss(rgb, rgbw_isp.Mosaic(cfa)(rgb), cfa).backward()
heavy = "tifffile imagecodecs rawpy colour matplotlib skimage PIL pydantic typer torch._dynamo"
print([name for name in heavy.split() if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
