import io
import pickle
import subprocess
import sys

import pytest
import safetensors.torch
import torch
import twins
from torch.testing import assert_close
from torch.utils.data import default_collate

from rgbw_isp import CFA, Mosaic, MosaicLoss, Noise, SensorNoise, mosaic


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
    loaded = torch.load(file, weights_only=True)
    assert_close((loaded.indices, loaded.responses), (cfa.indices, cfa.responses))
    assert loaded.pattern == cfa.pattern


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


PATTERNS = {
    "tile": lambda *size: CFA.named("xtrans", *size),
    "indices": lambda *size: CFA.tiled([[0, 1, 3], [3, 2, 2]], *size),
    "random": lambda *size: CFA.random(*size, 2**63 + 5, ratio=(1, 2, 1, 4)),
    "stratified": lambda *size: CFA.named("stratified", *size, 7),
}


@pytest.mark.parametrize("make", PATTERNS.values(), ids=PATTERNS)
def test_any_size_with_and_without_a_batch(device, make):
    own = make(1, 1).with_responses(make(1, 1).responses).to(device)
    for size in [(9, 14), (1, 1), (3, 2), (9, 14)]:
        rgb, raw, _ = twins.problem(2, *size, device=device)
        cfa = make(*size).to(device)
        assert_close(Mosaic(own)(rgb), twins.mosaic(rgb, cfa))
        assert_close(Mosaic(own)(rgb[0]), twins.mosaic(rgb, cfa)[0])
        assert_close(Mosaic(own).adjoint(raw[0]), twins.adjoint(raw, cfa)[0])
        assert_close(MosaicLoss(own)(rgb[0], raw[0]), twins.loss(rgb[:1], raw[:1], cfa))
        noisy = SensorNoise(own, (0, 1, 0, 0))(raw[0])
        assert (noisy != raw[0])[0].equal(cfa.indices == 1)


@pytest.mark.parametrize(
    "cfa",
    [
        CFA([[0, 1], [1, 2]]),
        CFA.random(4, 4, window=(0, 0, 2, 2)),
        CFA.named("rggb", 4, 4).crop(1, 1, 2, 2),
    ],
)
def test_an_index_map_of_another_size_raises(cfa):
    for layer, channels in [(Mosaic(cfa), 3), (SensorNoise(cfa), 1)]:
        with pytest.raises(ValueError, match=r"the CFA is \(2, 2\)"):
            layer(torch.rand(1, channels, 4, 4))


def test_indices_made_in_inference_mode_serve_a_backward_pass():
    layer, rgb = Mosaic("rggb"), torch.rand(1, 3, 4, 4, requires_grad=True)
    with torch.inference_mode():
        layer(rgb)
    layer(rgb).sum().backward()
    assert rgb.grad.sum() == 16


def test_a_state_dict_carries_the_pattern():
    saved, layer, rgb = Mosaic(CFA.random(4, 4, 1)), Mosaic("kodak"), torch.rand(3, 9, 9)
    layer(rgb)
    layer.load_state_dict(safetensors.torch.load(safetensors.torch.save(saved.state_dict())))
    assert_close(layer(rgb), saved(rgb))


@pytest.mark.parametrize("seed", [0, 1])
def test_state_dicts_of_version_0_2_load(seed):
    saved, own = CFA.random(6, 8, seed), CFA.random(6, 8, 0)
    state = {f"{n}.{name}": getattr(saved, name) for n in "01" for name in ("indices", "responses")}
    state["1.noise_table"] = torch.zeros(4, 2)
    model, rgb = torch.nn.Sequential(Mosaic(own), SensorNoise(own)), torch.rand(1, 3, 6, 8)
    model.load_state_dict(state)
    assert_close(model(rgb), twins.mosaic(rgb, saved))
    # Only the layer's own seed is known to give the saved indices.
    if seed == 0:
        assert_close(model(rgb[..., 1:]), twins.mosaic(rgb[..., 1:], CFA.random(6, 7)))
    else:
        with pytest.raises(ValueError, match="the CFA is"):
            model(rgb[..., 1:])


def test_a_noise_level_for_each_sample(device):
    raw = torch.full((4, 1, 200, 200), 0.25, device=device)
    sigmas = torch.tensor([0.01, 0.02, 0.04, 0.08], device=device)
    levels, cfa = sigmas.view(4, 1, 1, 1), CFA.named("kodak", 4, 4, device=device)
    for noisy in [
        SensorNoise(cfa, levels)(raw),
        SensorNoise(cfa)(raw, noise=levels),
        SensorNoise(cfa, (0, 4 * levels**2))(raw),
    ]:
        assert_close(noisy.std((1, 2, 3)), sigmas, rtol=0.02, atol=0)
    with pytest.raises(ValueError, match=r"the noise is \(4, 1, 1, 1\)"):
        SensorNoise(cfa, levels)(raw[:1])


def test_noise_levels_drawn_from_a_range(device):
    layer = SensorNoise("RG/BW", (0.01, 0.01, 0.01, 0), up_to=(0.1, 0.1, 0.1, 0)).to(device)
    raw = torch.zeros(200, 1, 64, 64, device=device)
    levels = layer.levels(raw)
    sigmas = levels.read[:, 0, 0, 0]
    assert 0.01 <= sigmas.min() < 0.015 and 0.095 < sigmas.max() <= 0.1
    noisy = layer(raw, noise=levels)
    assert_close(noisy[:, 0, ::2].std((1, 2)), sigmas, rtol=0.07, atol=0)
    assert noisy[:, 0, 1::2, 1::2].abs().max() < 1e-12
    first, second = (layer(raw, torch.Generator(device).manual_seed(1)) for _ in range(2))
    assert first.equal(second) and first.std((1, 2, 3)).std() > 0.015


def test_poisson_noise_counts_photons(device):
    raw = torch.full((1, 1, 300, 300), 0.02, device=device, requires_grad=True)
    counts = SensorNoise("rggb", "0/0.01", poisson=True).to(device)(raw) / 0.01
    assert_close(counts, counts.round(), atol=1e-5, rtol=0)
    shares = torch.bincount(counts.detach().round().long().flatten())[:5].cpu() / raw.numel()
    assert_close(
        shares,
        torch.distributions.Poisson(2.0).log_prob(torch.arange(5.0)).exp(),
        atol=0.005,
        rtol=0,
    )
    # The mean square is rate + rate², whose slope at a rate of 2 is 5.
    counts.square().sum().backward()
    assert raw.grad.mean().item() * 0.01 == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SensorNoise("kodak", poisson=True), "needs a shot noise"),
        (lambda: SensorNoise("kodak", torch.ones(8)), r"not \(8,\)"),
        (lambda: SensorNoise("kodak", -torch.ones(2, 1, 1, 1)), "not negative"),
        (lambda: SensorNoise("kodak", torch.ones(4, requires_grad=True)), "in the call"),
        (lambda: SensorNoise("kodak")(torch.ones(1, 4, 4), torch.ones(1, 1, 1)), "by name"),
        (lambda: Mosaic("kodak")(torch.ones(4, 4)), r"or \(C, H, W\)"),
        (lambda: default_collate([CFA.random(2, 2), CFA.random(2, 3)]), "one .H, W. shape"),
    ],
)
def test_misuse_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_gradients_of_the_layers(device):
    rgb, raw, _ = twins.problem(2, 3, 4, dtype=torch.float64, device=device)
    model = torch.nn.Sequential(Mosaic("kodak", learnable=True), SensorNoise("kodak", "0.1/0.2"))
    model.to(device, torch.float64)

    def through(rgb, table, read, shot):
        torch.manual_seed(0)
        sensed = torch.func.functional_call(model, {"0.responses": table}, rgb)
        return model[1](sensed, noise=(read, shot)), MosaicLoss("kodak").to(device)(rgb, raw)

    inputs = rgb, model[0].responses.detach(), rgb[0, 0, 0].clone(), rgb[:, :1, :1, :1].clone()
    assert torch.autograd.gradcheck(through, [value.requires_grad_() for value in inputs])


@pytest.mark.parametrize("name", ["kodak", "random"])
def test_layers_compile_for_any_size(name):
    torch.compiler.reset()
    model = torch.nn.Sequential(Mosaic(name), SensorNoise(name, "none", up_to=1e-7))
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for size in [(5, 7), (9, 6)]:
        rgb = torch.rand(2, 3, *size)
        assert_close(compiled(rgb), twins.mosaic(rgb, CFA.named(name, *size)))


@pytest.mark.parametrize("workers", [0, 1])
def test_samples_with_their_own_cfas_collate(workers):
    cfas = [CFA.random(6, 6, seed) for seed in range(2)]
    cfas += [CFA.named("kodak", 6, 6, white_response=(1, 1, 1)), CFA.named("cmy", 6, 6)]
    samples = [{"rgb": torch.rand(3, 6, 6), "cfa": cfa} for cfa in cfas]
    alike, unlike = torch.utils.data.DataLoader(
        samples, 2, num_workers=workers, timeout=60 * workers
    )
    assert alike["cfa"].responses.equal(cfas[0].responses)
    assert len(unlike["cfa"].responses) == 8
    sensed = torch.cat([mosaic(batch["rgb"], batch["cfa"]) for batch in (alike, unlike)])
    assert_close(sensed, torch.stack([Mosaic(s["cfa"])(s["rgb"]) for s in samples]))
