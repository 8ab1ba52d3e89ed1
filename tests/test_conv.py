import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from rgbw_isp.ops.conv import conv3x3, conv3x3_halving


@pytest.mark.parametrize(
    ("batch", "ins", "outs", "height", "width", "padding", "slope"),
    [
        (1, 16, 16, 1, 1, 1, 1.0),
        (3, 16, 32, 7, 9, 1, 0.0),
        (1, 48, 16, 3, 14, 0, 0.2),
        (2, 32, 48, 33, 30, 1, 1.0),
        (1, 128, 144, 30, 33, 1, 1.0),
        (1, 5, 16, 6, 6, 1, 0.2),
    ],
)
def test_values_and_gradients_match_conv2d(
    instruction_set, batch, ins, outs, height, width, padding, slope
):
    size = height + 2 * padding - 2, width + 2 * padding - 2
    shapes = (batch, ins, height, width), (outs, ins, 3, 3), (outs,), (batch, outs, *size)
    image, weight, bias, addend = inputs = [
        torch.randn(shape, requires_grad=True) for shape in shapes
    ]
    got = conv3x3(image, weight, bias, addend=addend, slope=slope, padding=padding)
    want = (
        functional.conv2d(functional.leaky_relu(image, slope), weight, bias, padding=padding)
        + addend
    )
    direction = torch.randn_like(want)
    rounding = 1e-3 * max(ins / 48, 1)
    assert_close(got, want, rtol=1e-4, atol=rounding)
    assert_close(
        *(torch.autograd.grad(y, inputs, direction) for y in (got, want)),
        rtol=1e-4,
        atol=2 * rounding,
    )


def test_halving_matches_a_strided_conv2d():
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in [(1, 16, 150, 142), (32, 16, 3, 3)]
    ]
    got, want = conv3x3_halving(*inputs), functional.conv2d(*inputs, stride=2)
    direction = torch.randn_like(want)
    assert_close(got, want, rtol=1e-4, atol=1e-3)
    assert_close(
        *(torch.autograd.grad(y, inputs, direction) for y in (got, want)), rtol=1e-4, atol=1e-2
    )


def test_results_do_not_depend_on_the_thread_count(set_threads):
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in [(2, 16, 41, 38), (32, 16, 3, 3), (32,)]
    ]
    results = []
    for threads in (1, 3):
        set_threads(threads)
        output = conv3x3(*inputs)
        results.append((output, *torch.autograd.grad(output, inputs, output)))
    assert_close(*results, rtol=0, atol=0)


def test_the_addend_is_overwritten_only_on_request_with_gradients_off():
    image, addend = (torch.randn(1, 9, 7, 16).permute(0, 3, 1, 2) for _ in range(2))
    weight, before = torch.randn(16, 16, 3, 3, requires_grad=True), addend.clone()
    want = conv3x3(image, weight, addend=addend, overwrite=True)
    with torch.no_grad():
        assert conv3x3(image, weight, addend=addend).equal(want) and addend.equal(before)
        assert conv3x3(image, weight, addend=addend, overwrite=True).equal(want)
    assert addend.equal(want)
