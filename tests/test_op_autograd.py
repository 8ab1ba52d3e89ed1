"""The ops under PyTorch's differentiation, transforms and compiler."""

import pytest
import torch
import twins
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from rgbw_isp import CFA, mosaic, mosaic_adjoint, mosaic_loss

WEIGHTS = (0.5, 0.0, 2.0, 1.5)


def double_problem(device, **options):
    return twins.problem(2, 2, 3, dtype=torch.float64, device=device, **options)


@pytest.mark.parametrize("per_sample", [False, True])
@pytest.mark.parametrize("name", ["mosaic", "adjoint", "loss", "loss_of_rgb"])
def test_first_and_second_derivatives(device, name, per_sample):
    rgb, raw, cfa = double_problem(device, per_sample=per_sample)
    function, inputs = {
        "mosaic": (lambda x, t: mosaic(x, cfa.with_responses(t)), [rgb, cfa.responses]),
        "adjoint": (lambda y, t: mosaic_adjoint(y, cfa.with_responses(t)), [raw, cfa.responses]),
        "loss": (
            lambda x, y, t, w, s: mosaic_loss(
                x, y, cfa.with_responses(t), w, site_weights=s, reduction="mean"
            ),
            [rgb, raw, cfa.responses, torch.rand_like(cfa.responses[:, 0]), torch.rand_like(raw)],
        ),
        "loss_of_rgb": (lambda x: mosaic_loss(x, raw, cfa, WEIGHTS), [rgb]),
    }[name]
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    assert gradcheck(function, inputs, check_batched_grad=True, check_forward_ad=True)
    assert gradgradcheck(function, inputs, check_batched_grad=True, check_fwd_over_rev=True)


def test_backward_twice_and_scaled(device):
    rgb, raw, cfa = twins.problem(device=device)
    rgb.requires_grad_()
    (unit,) = torch.autograd.grad(twins.loss(rgb, raw, cfa, WEIGHTS), rgb)
    for scales in [(1, 1, 1), (3, 1), (1, -0.5), (0, 1)]:
        rgb.grad, loss = None, mosaic_loss(rgb, raw, cfa, WEIGHTS)
        for scale in scales:
            (loss * scale).backward(retain_graph=True)
        assert_close(rgb.grad, unit * sum(scales))


def test_loss_scaling_saves_small_float16_gradients(device):
    rgb, raw, cfa = twins.problem(dtype=torch.float16, device=device)
    rgb.requires_grad_()
    (mosaic_loss(rgb, raw, cfa, [2.0**-30] * 4) * 2.0**30).backward()
    assert_close(rgb.grad, torch.autograd.grad(mosaic_loss(rgb, raw, cfa), rgb)[0])


def test_changing_an_input_before_backward_is_caught():
    rgb, raw, cfa = twins.problem()
    loss = mosaic_loss(rgb.requires_grad_(), raw, cfa)
    raw += 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_mean_and_tensor_weights(device):
    rgb, raw, cfa = twins.problem(device=device)
    mean = mosaic_loss(rgb, raw, cfa, torch.tensor(WEIGHTS, device=device), reduction="mean")
    assert_close(mean, twins.loss(rgb, raw, cfa, WEIGHTS) / raw.numel())


def test_autocast(device):
    rgb, raw, cfa = twins.problem(device=device)
    layer = torch.nn.Conv2d(3, 3, 1, device=device)
    with torch.autocast(device, torch.bfloat16):
        image = layer(rgb)
        loss, sensed = mosaic_loss(image, raw, cfa), mosaic(image, cfa)
    assert (loss.dtype, sensed.dtype) == (torch.float32, torch.bfloat16)
    expected = twins.loss(image.float(), raw, cfa)
    assert_close(loss, expected)
    gradients = [
        torch.autograd.grad(value, layer.weight, retain_graph=True) for value in (loss, expected)
    ]
    assert_close(*gradients, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_opcheck(device, layout):
    rgb, raw, cfa = twins.problem(device=device)
    rgb, ops = rgb.contiguous(memory_format=layout), torch.ops.rgbw_isp
    fixed = rgb, raw, cfa.indices, cfa.responses, None, list(WEIGHTS), False
    torch.library.opcheck(ops.mosaic_loss_gradient, (torch.tensor(2.0, device=device), *fixed))
    x, y, table, site = (t.clone().requires_grad_() for t in (rgb, raw, cfa.responses, raw + 1))
    torch.library.opcheck(ops.mosaic, (x, cfa.indices, table))
    torch.library.opcheck(
        ops.mosaic_adjoint, (y, cfa.indices, table, layout == torch.channels_last)
    )
    torch.library.opcheck(ops.response_gradient, (x, y, cfa.indices, cfa.responses))
    torch.library.opcheck(ops.mosaic_loss, (x, *fixed[1:]))
    torch.library.opcheck(ops.mosaic_loss, (x, y, cfa.indices, table, site, list(WEIGHTS), True))


def model(rgb, raw, cfa):
    spread = mosaic_adjoint(mosaic(rgb, cfa).sin(), cfa)
    return mosaic_loss(spread + rgb, raw, cfa, WEIGHTS, site_weights=raw > 0.2, reduction="mean")


@pytest.mark.parametrize(("compiler", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_compile_without_graph_breaks(device, compiler, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=compiler, dynamic=dynamic)
    for height in (5, 9) if dynamic else (5,):
        rgb, raw, cfa = twins.problem(2, height, device=device)
        rgb = rgb.contiguous(memory_format=torch.channels_last).requires_grad_()
        got, want = compiled(rgb, raw, cfa), model(rgb, raw, cfa)
        assert_close((got, torch.autograd.grad(got, rgb)), (want, torch.autograd.grad(want, rgb)))


def test_compile_with_a_learnt_table(device):
    rgb, raw, cfa = twins.problem(device=device)
    table = cfa.responses.clone().requires_grad_()

    def learn(table):
        return model(rgb, raw, CFA(cfa.indices, table.abs())) + model(
            rgb, raw, cfa.with_responses(table)
        )

    compiled = torch.compile(learn, fullgraph=True, backend="aot_eager")
    assert_close(*(torch.autograd.grad(call(table), table) for call in (compiled, learn)))


def test_export():
    class Model(torch.nn.Module):
        forward = staticmethod(model)

    exported = torch.export.export(Model(), twins.problem()).module()
    inputs = twins.problem()
    assert_close(exported(*inputs), model(*inputs))


def test_func_grad_and_hessian(device):
    rgb, raw, cfa = double_problem(device)
    for transform in (torch.func.grad, torch.func.hessian):
        got, want = (
            transform(lambda x, t, f=f: f(x, raw, cfa.with_responses(t), WEIGHTS), (0, 1))(
                rgb, cfa.responses
            )
            for f in (mosaic_loss, twins.loss)
        )
        assert_close(got, want)


@pytest.mark.parametrize("per_sample", [False, True])
@pytest.mark.parametrize(
    "dims", [(0, None, None), (None, 0, None), (None, None, 0), (1, 0, None), (0, 0, 0)]
)
def test_vmap_and_per_sample_gradients(device, dims, per_sample):
    problems = [double_problem(device, per_sample=per_sample) for _ in range(3)]
    raw = problems[0][1]
    columns = list(
        zip(*((rgb, cfa.indices, cfa.responses) for rgb, _, cfa in problems), strict=True)
    )
    columns = [[c[0]] * 3 if dim is None else c for c, dim in zip(columns, dims, strict=True)]
    inputs = [
        c[0] if dim is None else torch.stack(c, dim) for c, dim in zip(columns, dims, strict=True)
    ]

    def loss(rgb, indices, table):
        return model(rgb, raw, CFA.unchecked(indices, table))

    expected = []
    for rgb, indices, table in zip(*columns, strict=True):
        leaves = rgb.clone().requires_grad_(), table.clone().requires_grad_()
        value = loss(leaves[0], indices, leaves[1])
        expected.append((*torch.autograd.grad(value, leaves), value))
    gradients, values = torch.vmap(torch.func.grad_and_value(loss, (0, 2)), dims)(*inputs)
    assert_close(
        [*gradients, values], [torch.stack(column) for column in zip(*expected, strict=True)]
    )


def test_meta_tensors_and_inference_mode():
    rgb, raw, cfa = twins.problem()
    assert mosaic(rgb.to("meta"), cfa.to("meta")).shape == raw.shape
    with torch.inference_mode():
        assert_close(mosaic_loss(rgb, mosaic(rgb, cfa), cfa), torch.zeros(()))
