"""Values of the mosaic kernels, on every instruction set and device."""

import os

import pytest
import torch
import twins
from torch.testing import assert_close

from rgbw_isp import CFA, mosaic, mosaic_adjoint, mosaic_loss

DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
LAYOUTS = [torch.contiguous_format, torch.channels_last]


def misaligned(tensor, offset):
    """The same values and strides, `offset` elements into a buffer that ends with them."""
    buffer = tensor.new_empty(tensor.numel() + offset)
    return buffer.as_strided(tensor.shape, tensor.stride(), offset).copy_(tensor)


def check_against_twins(rgb, raw, cfa, site_weights=None):
    weights = torch.rand(len(cfa.responses)).tolist()
    exact = rgb.detach().double().requires_grad_()
    table = cfa.responses.detach().double().requires_grad_()
    exact_cfa = cfa.with_responses(table)
    expected = twins.loss(
        exact, raw.double(), exact_cfa, weights, 1 if site_weights is None else site_weights
    )

    rgb = rgb.detach().requires_grad_()
    loss = mosaic_loss(rgb, raw, cfa, weights, site_weights=site_weights)
    assert_close(loss, expected.to(loss.dtype))
    assert_close(
        torch.autograd.grad(loss, rgb)[0], torch.autograd.grad(expected, exact)[0].to(rgb.dtype)
    )

    learnt = cfa.with_responses(cfa.responses.detach().requires_grad_())
    sensed, expected = mosaic(rgb, learnt), twins.mosaic(exact, exact_cfa)
    assert_close(sensed, expected.to(rgb.dtype))
    gradients = torch.autograd.grad(sensed, (rgb, learnt.responses), raw)
    for got, want in zip(
        gradients, torch.autograd.grad(expected, (exact, table), raw.double()), strict=True
    ):
        assert_close(got, want.to(got.dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_tail_length_and_misalignment(backend, dtype, layout):
    for width in [*range(1, 35), 4096 + 17]:
        rgb, raw, cfa = twins.problem(
            2,
            1,
            width,
            filters=1 + width % 16,
            dtype=dtype,
            device=backend,
            per_sample=width % 3 == 0,
        )
        offset = width % 5
        cfa = CFA.unchecked(misaligned(cfa.indices, offset), cfa.responses)
        site_weights = (
            misaligned(torch.rand_like(raw, dtype=torch.float32), offset) if width % 2 else None
        )
        rgb = misaligned(rgb.contiguous(memory_format=layout), offset)
        check_against_twins(rgb, misaligned(raw, offset), cfa, site_weights)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_aligned_images(backend, dtype, layout):
    rgb, raw, cfa = twins.problem(3, 96, 128, filters=16, dtype=dtype, device=backend)
    check_against_twins(
        rgb.contiguous(memory_format=layout), raw, cfa, torch.rand(96, 128, device=backend)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("bands", "width"), [(3, 320), (3, 321), (31, 32), (31, 33)])
def test_images_that_are_written_past_the_cache(backend, layout, bands, width):
    rgb, raw, cfa = twins.problem(2, 549, width, bands=bands, device=backend)
    rgb, results = rgb.contiguous(memory_format=layout).requires_grad_(), []
    # One sample alone is small enough to be written in the usual way.
    for part in (slice(None), slice(1, 2)):
        sensed, loss = mosaic(rgb[part], cfa), mosaic_loss(rgb[part], raw[part], cfa)
        gradients = torch.autograd.grad(sensed, rgb, raw[part]) + torch.autograd.grad(loss, rgb)
        results.append([values[-1] for values in (sensed, *gradients)])
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[..., 1:, 2:],
        lambda x: x[..., ::2, ::3],
        lambda x: x.mT,
        lambda x: x[::2],
        lambda x: x[:1].expand(3, -1, -1, -1),
        lambda x: x[:, :1].expand_as(x),
        lambda x: x.contiguous(memory_format=torch.channels_last)[1:, :, :, 1:],
        lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    ],
)
def test_any_strides(device, view):
    rgb, raw, _ = twins.problem(4, 9, 12, device=device)
    rgb, raw = view(rgb), view(raw)
    indices = torch.randint(4, rgb.shape[:1:-1], dtype=torch.uint8, device=device).T
    check_against_twins(rgb, raw, CFA.unchecked(indices, torch.rand(3, 4, device=device).T))


@pytest.mark.parametrize("shape", [(0, 4, 4), (2, 0, 4), (2, 4, 0)])
def test_empty_images(device, shape):
    rgb, raw, cfa = twins.problem(*shape, device=device)
    check_against_twins(rgb, raw, cfa)
    assert mosaic_loss(rgb, raw, cfa, reduction="mean").isnan()  # as for mse_loss


@pytest.mark.parametrize("layout", LAYOUTS)
def test_dense_layouts_are_kept_and_not_copied(layout):
    rgb, raw, cfa = twins.problem(2, 16, 16)
    rgb = rgb.contiguous(memory_format=layout).requires_grad_()
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ) as profile:
        gradients = torch.autograd.grad(mosaic_loss(rgb, raw, cfa), rgb) + torch.autograd.grad(
            mosaic(rgb, cfa), rgb, raw
        )
    assert all(gradient.is_contiguous(memory_format=layout) for gradient in gradients)
    assert not [
        event for event in profile.events() if event.name == "aten::copy_" and event.input_shapes[0]
    ]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("gain", [1.0, 1.0009765625, 0.3, 1.5])
def test_every_half_precision_value_rounds_as_in_pytorch(backend, dtype, gain):
    values = (
        torch.arange(-(2**15), 2**15, dtype=torch.int16, device=backend)
        .view(dtype)
        .view(1, 1, 256, 256)
    )
    cfa = CFA(torch.zeros(256, 256, dtype=torch.uint8), [[gain, 1, 1]]).to(backend)
    expected = (values.float() * gain).to(dtype)
    assert_close(mosaic_adjoint(values, cfa)[:, :1], expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("channels_last", [False, True])
def test_adjoint_identity(device, channels_last):
    rgb, raw, cfa = twins.problem(dtype=torch.float64, device=device)
    spread = mosaic_adjoint(raw, cfa, channels_last=channels_last)
    assert_close((mosaic(rgb, cfa) * raw).sum(), (rgb * spread).sum())
    assert spread.is_contiguous() != channels_last


@pytest.mark.parametrize("poison", [float("nan"), float("inf")])
@pytest.mark.parametrize("all_gradients", [False, True])
def test_sites_of_weight_zero_contribute_nothing(backend, poison, all_gradients):
    rgb, raw, cfa = twins.problem(2, 9, 11, device=backend)
    mask, weights = torch.rand_like(raw) > 0.3, (1, 0, 2, 3)
    ignored = ~mask | (cfa.indices == 1)
    results = []
    for value in (0.5, poison):
        inputs = [
            rgb.masked_fill(ignored, value),
            raw.masked_fill(ignored, value),
            cfa.responses.clone(),
        ]
        wanted = [tensor.requires_grad_() for tensor in inputs[: 3 if all_gradients else 1]]
        loss = mosaic_loss(*inputs[:2], cfa.with_responses(inputs[2]), weights, site_weights=mask)
        results.append((loss, *torch.autograd.grad(loss, wanted)))
    assert_close(*results, rtol=0, atol=0)


def test_nan_at_a_weighted_site_is_not_hidden(backend):
    rgb, raw, cfa = twins.problem(device=backend)
    raw[0, 0, 1, 1] = float("nan")
    assert mosaic_loss(rgb, raw, cfa).isnan()


def test_sums_do_not_depend_on_the_thread_count(instruction_set, set_threads):
    rgb, raw, cfa = twins.problem(3, 301, 203)
    cfa.responses.requires_grad_()
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        loss = mosaic_loss(rgb, raw, cfa)
        results.append((loss, *torch.autograd.grad(loss, cfa.responses)))
    assert_close(results[1:], results[:-1], rtol=0, atol=0)


def test_sum_is_accurate_at_100_megapixels(device):
    rgb, raw, cfa = twins.problem(1, 500, 500, device=device)
    expected = 400 * twins.loss(rgb.double(), raw.double(), cfa).item()
    loss = mosaic_loss(rgb.expand(400, -1, -1, -1), raw.expand(400, -1, -1, -1), cfa)
    assert loss.item() == pytest.approx(expected, rel=3e-7)


@pytest.mark.skipif(
    not os.environ.get("RGBW_LARGE_TESTS"), reason="needs 12 GB: set RGBW_LARGE_TESTS=1"
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_more_than_2_to_the_31_elements(device, channels_last):
    side = 27000
    cfa = CFA.random(side, side, device=device)
    raw = torch.ones(1, 1, side, side, dtype=torch.bfloat16, device=device)
    rgb = mosaic_adjoint(raw, cfa, channels_last=channels_last)
    assert rgb.numel() > 2**31
    end, end_cfa = (..., slice(-2, None), slice(None)), cfa.crop(side - 2, 0, 2, side)
    assert_close(rgb[end], twins.adjoint(raw[end], end_cfa))
    assert_close(mosaic(rgb, cfa)[end], mosaic(rgb[end], end_cfa))
    loss = mosaic_loss(rgb.requires_grad_(), raw.zero_(), cfa, (0, 0, 1, 0))
    assert loss.item() == pytest.approx(side**2 / 6)
    (gradient,) = torch.autograd.grad(loss, rgb)
    assert torch.equal(gradient[end][0, 2] == 2, end_cfa.indices == 2)


@pytest.mark.parametrize("index", [4, 16, 255])
def test_index_outside_the_table_is_never_followed(backend, index):
    rgb, raw, cfa = twins.problem(device=backend)
    cfa.indices[-1, -1] = index
    for call in (
        lambda: mosaic(rgb, cfa),
        lambda: mosaic_adjoint(raw, cfa),
        lambda: mosaic_loss(rgb, raw, cfa),
    ):
        if backend == "cuda":
            assert call().isnan().any()
        else:
            with pytest.raises(ValueError, match="outside its table of 4"):
                call()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"rgb": a["rgb"][0]}, r"rgb must be \(N, 3, H, W\)"),
        (lambda a: {"rgb": a["rgb"][:, :2]}, r"rgb must be \(N, 3, H, W\)"),
        (lambda a: {"rgb": a["rgb"].long()}, "rgb must be float"),
        (lambda a: {"rgb": a["rgb"].numpy()}, "rgb must be a tensor"),
        (lambda a: {"raw": a["raw"][:1]}, "raw is"),
        (lambda a: {"raw": a["raw"].double()}, "raw is torch.float64"),
        (lambda a: {"raw": a["raw"].to("meta")}, "raw is on meta"),
        (lambda a: {"cfa": a["cfa"].indices}, "cfa must be a CFA"),
        (lambda a: {"cfa": CFA.random(7, 5)}, r"the CFA is \(7, 5\)"),
        (lambda a: {"cfa": CFA(torch.zeros(3, 5, 7, dtype=torch.uint8))}, "the CFA is"),
        (lambda a: {"cfa": a["cfa"].to("meta")}, "the CFA is on meta"),
        (lambda a: {"weights": (1, 2, 3)}, "3 weights for the CFA's 4"),
        (lambda a: {"weights": torch.ones(5)}, "weights is"),
        (lambda a: {"site_weights": torch.ones(4, 4)}, "site_weights is"),
        (lambda a: {"reduction": "none"}, "reduction must be"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    arguments = dict(zip(("rgb", "raw", "cfa"), twins.problem(), strict=True))
    with pytest.raises((TypeError, ValueError), match=message):
        mosaic_loss(**arguments | change(arguments))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("bands", "dtype"), [(3, torch.float32), (3, torch.bfloat16), (5, torch.float64)]
)
def test_a_device_that_cannot_run_the_kernels(monkeypatch, device, layout, bands, dtype):
    expected = CFA.random(9, 9, device=device).indices
    for module in ("native.mosaic", "ops.patterns"):
        monkeypatch.setattr(f"rgbw_isp.{module}.lacks_kernels", lambda tensor: True)
        monkeypatch.setattr(f"rgbw_isp.{module}.queue_for", None)
    rgb, raw, cfa = twins.problem(bands=bands, dtype=dtype, device=device, per_sample=True)
    rgb = rgb.contiguous(memory_format=layout).requires_grad_()
    check_against_twins(rgb, raw, cfa, torch.rand(5, 7, device=device))
    losses = (
        3 * mosaic_loss(rgb, raw, cfa, reduction="mean"),
        3 * twins.loss(rgb.double(), raw, cfa) / 70,
    )
    assert_close(*((loss.float(), *torch.autograd.grad(loss, rgb)) for loss in losses))
    assert CFA.random(9, 9, device=device).indices.equal(expected)
