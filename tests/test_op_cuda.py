"""What only CUDA has: streams, graphs and several devices."""

import subprocess
import sys

import pytest
import torch
import twins
from conftest import HAS_CUDA
from torch.testing import assert_close

from rgbw_isp import CFA, mosaic, mosaic_loss

pytestmark = pytest.mark.skipif(not HAS_CUDA, reason="no CUDA device")


def loss_and_gradient(rgb, raw, cfa, loss=mosaic_loss):
    rgb = rgb.detach().requires_grad_()
    value = 3 * loss(rgb, raw, cfa, (1, 2, 3, 4))
    return value.detach(), *torch.autograd.grad(value, rgb)


def test_kernels_wait_for_the_current_stream():
    rgb, _, cfa = twins.problem(1, 512, 512, device="cuda")
    expected = twins.mosaic(rgb + 1, cfa)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        sensed = mosaic(rgb.add_(1), cfa)
    torch.cuda.synchronize()
    assert_close(sensed, expected)


def test_graph_capture():
    inputs = twins.problem(2, 64, 64, device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        loss_and_gradient(*inputs)
    with torch.cuda.graph(graph, stream=stream):
        captured = loss_and_gradient(*inputs)
    inputs[0].uniform_()
    graph.replay()
    assert_close(captured, loss_and_gradient(*inputs, twins.loss), rtol=1e-5, atol=1e-4)


def test_reductions_repeat_exactly():
    inputs = twins.problem(2, 1000, 1001, device="cuda")
    assert len({mosaic_loss(*inputs).item() for _ in range(10)}) == 1


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="one CUDA device")
def test_device_that_is_not_the_current_one():
    inputs = twins.problem(device="cuda:1")
    assert_close(loss_and_gradient(*inputs), loss_and_gradient(*inputs, twins.loss))
    assert CFA.random(9, 9, device="cuda:1").to("cpu").indices.equal(CFA.random(9, 9).indices)
    assert torch.cuda.current_device() == 0


FIRST_CALL = """
import torch
from rgbw_isp import CFA, mosaic, mosaic_loss

table = torch.rand({filters}, {bands}, device="cuda", requires_grad=True)
cfa = CFA.unchecked(torch.randint({filters}, (64, 64), device="cuda").byte(), table)
rgb = torch.rand(2, {bands}, 64, 64, device="cuda", requires_grad=True)
raw = torch.rand(2, 1, 64, 64, device="cuda")

def step():
    value = mosaic_loss(rgb, raw, cfa) + mosaic(rgb, cfa).sum()
    return value.detach(), *torch.autograd.grad(value, (rgb, table))

with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    captured = step()
raw.uniform_()
graph.replay()
torch.testing.assert_close(captured, step())
"""


@pytest.mark.parametrize(("filters", "bands"), [(4, 3), (25, 31)])
def test_a_graph_captures_the_very_first_call(filters, bands):
    program = FIRST_CALL.format(filters=filters, bands=bands)
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
