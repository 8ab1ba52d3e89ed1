import copy
import pickle
from pathlib import Path

import pytest
import torch
from samples import photo
from torch.testing import assert_close

from rgbw_isp import (
    CFA,
    Demosaicer,
    Develop,
    InputError,
    LearnedMosaic,
    SensorNoise,
    demosaic,
    mosaic,
)


def noisy_raw(cfa, noise="paper", cast=(1, 1, 1)):
    picture = torch.from_numpy(photo(*cfa.shape[-2:])).float().permute(2, 0, 1).to(cfa.device)
    rgb = torch.stack([picture, picture.flip(0, 2)]) * picture.new_tensor(cast).view(3, 1, 1)
    return SensorNoise(cfa, noise)(mosaic(rgb, cfa))


@pytest.mark.parametrize("noise", ["paper", "0.004/0.001", "none", "auto"])
@pytest.mark.parametrize("name", ["kodak", "random", "rggb", "cmy"])
def test_agrees_with_demosaic(device, name, noise):
    cfa = CFA.named(name, 45, 62, device=device)
    raw = noisy_raw(cfa, "paper" if noise == "auto" else noise, (0.5, 1, 0.7))
    expected = demosaic(raw, cfa, "fast", noise=noise, device="cpu")
    layer = Demosaicer(name, "fast", noise=noise).to(device)
    tolerance = {"atol": 1e-3 if device == "cpu" else 5e-3, "rtol": 0}  # 16-bit integers, or TF32
    assert_close(layer(raw), expected, **tolerance)
    assert_close(layer(raw[1]), expected[1], **tolerance)


def test_dip_a_cfa_for_each_sample_and_missing_sites(instruction_set):
    cfa = torch.utils.data.default_collate([CFA.random(20, 24, seed) for seed in (1, 2)])
    missing = torch.rand(2, 1, 20, 24) < 0.05
    raw = noisy_raw(cfa).masked_fill(missing, torch.nan)
    expected = demosaic(raw, cfa, "dip", noise=0.03, missing=missing, effort=0)
    found = Demosaicer("kodak", "dip", noise=0.03)(raw, cfa=cfa, missing=missing)
    # Only on the baseline does `demosaic` multiply floats, and not 16-bit integers.
    assert_close(found, expected, atol=1e-4 if instruction_set == "baseline" else 1e-3, rtol=0)


def test_a_noise_level_for_each_sample_in_groups(monkeypatch):
    monkeypatch.setattr("rgbw_isp.reconstruct.learned.layer._SITES_PER_THREAD", 1)
    layer, raw, sigmas = Demosaicer("kodak"), noisy_raw(CFA.named("kodak", 9, 9)), [0.01, 0.1]
    expected = torch.stack([layer(*pair) for pair in zip(raw, sigmas, strict=True)])
    assert_close(layer(raw, torch.tensor(sigmas).view(2, 1, 1, 1)), expected)


@pytest.mark.parametrize("shape", [(0, 1, 8, 8), (1, 1, 1, 1), (2, 1, 2, 7)])
def test_tiny_images(shape):
    rgb = Demosaicer("kodak", noise=0.01)(torch.full(shape, 0.5))
    assert_close(rgb, torch.full((shape[0], 3, *shape[2:]), 0.5), atol=0.02, rtol=0)


def test_gradcheck_by_the_raw_the_responses_the_noise_and_the_weights(device):
    cfa = CFA.named("kodak", 6, 7, device=device)
    layer = Demosaicer(cfa, learnable=True).double()
    raw = noisy_raw(cfa).double().clamp(min=0.01)
    read, shot = raw.new_tensor([0.04, 0.03, 0.03, 0.02]), raw.new_full((2, 1, 1, 1), 0.01)

    def call(raw, responses, read, shot, *weights):
        return layer(raw, (read, shot), cfa=cfa.with_responses(responses))

    inputs = [value.requires_grad_() for value in (raw, cfa.responses.double(), read, shot)]
    weights = layer.network.head.bias, layer.network.blocks[1].first.bias
    assert torch.autograd.gradcheck(call, (*inputs, *weights), eps=1e-7, fast_mode=True)


def test_float32_gradients_of_two_orders_match_float64():
    raw, results = noisy_raw(CFA.named("kodak", 12, 16)), []
    for dtype in (torch.float32, torch.float64):
        layer, image = Demosaicer("kodak", noise="paper").to(dtype), raw.to(dtype).requires_grad_()
        (quick,) = torch.autograd.grad(layer(image).square().sum(), image)
        (first,) = torch.autograd.grad(layer(image).square().sum(), image, create_graph=True)
        (second,) = torch.autograd.grad(first.square().sum(), image)
        by_func = torch.func.grad(lambda x, layer=layer: layer(x).square().sum())(image)
        results.append(torch.stack([quick, first, by_func, second / second.abs().max()]).float())
    assert (results[0] - results[1]).abs().mean((1, 2, 3, 4)).max() < 1e-3


def test_gradients_are_finite_on_flat_noise_free_images():
    raw = torch.tensor([0.0, 1]).view(2, 1, 1, 1).repeat(1, 1, 16, 16).requires_grad_()
    noise = torch.zeros(4, requires_grad=True)
    Demosaicer("kodak")(raw, (noise, noise), missing=torch.rand(16, 16) < 0.1).sum().backward()
    assert raw.grad.isfinite().all() and noise.grad.isfinite().all()


def test_tensors_that_want_gradients_are_shared():
    table, sigma = torch.rand(4, 3, requires_grad=True), torch.nn.Parameter(torch.tensor(0.02))
    layer = Demosaicer(CFA.named("kodak", 8, 8).with_responses(table), noise=sigma)
    layer(torch.rand(1, 8, 8)).square().sum().backward()
    assert table.grad.all() and sigma.grad != 0
    assert [name for name, value in layer.named_parameters() if value.requires_grad] == ["read"]


def test_fine_tuned_weights_reach_a_state_dict_a_pickle_and_demosaic(tmp_path):
    cfa = CFA.named("kodak", 16, 16)
    layer, raw = Demosaicer(cfa, noise=0.03, learnable=True), noisy_raw(cfa)
    before = layer(raw)
    before.square().mean().backward()
    torch.optim.Adam(layer.parameters(), 1e-3).step()
    after, other = layer(raw), Demosaicer("rggb", noise=0.1)
    assert (after - before).abs().max() > 0.01
    other.load_state_dict(layer.state_dict())
    assert other(raw).equal(after) and pickle.loads(pickle.dumps(layer))(raw).equal(after)
    layer.save(path := tmp_path / "tuned.safetensors")
    assert_close(demosaic(raw, cfa, "fast", noise=0.03, weights=path), after, atol=2e-3, rtol=0)


def test_a_checkpoint_of_another_size_of_network_loads(device):
    small = Path(__file__).with_name("stored") / "weights-v2.safetensors"
    saved = torch.nn.Sequential(Demosaicer("kodak", "dip", noise=0.03, weights=small)).to(device)
    model = torch.nn.Sequential(Demosaicer("kodak", "dip", noise=0.03)).to(device)
    model.load_state_dict(saved.state_dict())
    raw = noisy_raw(CFA.named("kodak", 16, 16, device=device))
    assert model(raw).equal(saved(raw)) and not model(raw).requires_grad

    learnt = Demosaicer("kodak", noise=0.03, learnable=True)
    before = learnt.network
    learnt.load_state_dict(learnt.state_dict())
    part = {name: value for name, value in learnt.state_dict().items() if "blocks.1." not in name}
    learnt.load_state_dict(part, strict=False)
    assert learnt.network is before
    with pytest.warns(UserWarning, match="make its optimiser after loading"):
        learnt.load_state_dict(saved[0].state_dict())
    assert all(weight.requires_grad for weight in learnt.network.parameters())


def camera():
    sensor = LearnedMosaic("kodak"), SensorNoise("kodak", "none")
    layers = Demosaicer("kodak", noise=0.02, learnable=True), Develop((2, 1, 2), learnable=True)
    return torch.nn.Sequential(*sensor, *layers)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_and_half_weights(device, dtype):
    model, rgb = camera().to(device), 0.3 + 0.1 * torch.rand(2, 3, 12, 12, device=device)
    expected = model(rgb)
    with torch.autocast(device, dtype):
        mixed = model(rgb)
    mixed.sum().backward()
    assert all(value.grad.isfinite().all() for value in model.parameters())
    assert_close(mixed, expected, atol=0.01, rtol=0)
    with torch.no_grad():
        assert_close(model.to(dtype)(rgb.to(dtype)), expected.to(dtype), atol=0.02, rtol=0)


def gradients(model, rgb):
    return torch.autograd.grad(model(rgb).square().mean(), list(model.parameters()))


def test_a_whole_camera_compiles_without_graph_breaks():
    torch.compiler.reset()
    model, rgb = camera(), torch.rand(2, 3, 10, 13)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(gradients(compiled, rgb), gradients(model, rgb), atol=1e-4, rtol=1e-2)


def test_distributed_data_parallel():
    model, rgb = camera(), torch.rand(2, 3, 8, 8)
    expected = gradients(copy.deepcopy(model), rgb)
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        parallel = torch.nn.parallel.DistributedDataParallel(model)
        for _ in range(2):  # an unused parameter would fail the second step
            parallel(rgb).square().mean().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert_close([value.grad / 2 for value in model.parameters()], list(expected))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Demosaicer("kodak", "classic"), "unknown network"),
        (lambda: Demosaicer(CFA([[0]], torch.ones(1, 4))), "need 3 bands"),
        (lambda: Demosaicer("kodak", noise=-1.0), "not negative"),
        (lambda: Demosaicer("kodak")(torch.full((1, 8, 8), torch.nan)), "NaN"),
    ],
)
def test_misuse_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
