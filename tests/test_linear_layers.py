"""The kernels of the networks' small linear layers, beside PyTorch's ops in float64."""

import functools

import pytest
import torch
from torch.testing import assert_close

from rgbw_isp.nn.filters import enlarge, gaussian_blur, halve
from rgbw_isp.ops.pointwise import pointwise

FILTERS = [halve, enlarge, *(functools.partial(gaussian_blur, sigma=s) for s in (0.8, 9.0))]


def check_two_orders(function, *inputs):
    found = []
    for dtype in (torch.float32, torch.float64):
        given = [value.to(dtype).requires_grad_() for value in inputs]
        result = function(*given)
        seed = torch.linspace(-9, 9, result.numel()).sin().view(result.shape).to(dtype)
        first = torch.autograd.grad(result, given, seed, retain_graph=True)
        (slope,) = torch.autograd.grad(result.square().mean(), given[0], create_graph=True)
        second = torch.autograd.grad(slope.sum(), given[0])
        found.append([value.float() for value in (result, *first, *second)])
    assert_close(*found, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("function", FILTERS)
def test_filters(instruction_set, function):
    for size in [(2, 2), (2, 34), (16, 32), (50, 6), (70, 98)]:
        check_two_orders(function, torch.rand(2, 3, *size))
    check_two_orders(function, torch.rand(1, 6, 8, 3).permute(0, 3, 2, 1))


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("ins", "outs"), [(72, 32), (32, 12), (12, 96), (1, 1), (5, 24)])
def test_pointwise(instruction_set, planar, ins, outs):
    layer, weight = functools.partial(pointwise, planar=planar), torch.randn(outs, ins)
    for pixels in (1, 7, 192, 400):
        check_two_orders(layer, torch.randn(pixels, ins), weight, torch.randn(outs))
        check_two_orders(layer, torch.randn(ins, pixels).T, weight, torch.randn(pixels, outs))
        check_two_orders(layer, torch.randn(pixels, 2 * ins)[:, ::2], weight)
    result = layer(torch.rand(3, ins), weight)
    assert (result.T if planar else result).is_contiguous()


@pytest.mark.parametrize("function", [*FILTERS, lambda x: pointwise(x[0, 0], torch.ones(3, 4))])
def test_batched_gradients_and_transforms(function):
    image = torch.rand(1, 1, 2, 4)
    expected = torch.func.jacfwd(function)(image)
    assert_close(torch.autograd.functional.jacobian(function, image, vectorize=True), expected)


def test_results_do_not_depend_on_the_thread_count(set_threads):
    image, weight, found = torch.rand(1, 3, 150, 150), torch.rand(20, 150), []
    for threads in (1, 3):
        set_threads(threads)
        found.append([pointwise(image.view(-1, 150), weight), *(f(image) for f in FILTERS)])
    assert_close(*found, atol=0, rtol=0)
