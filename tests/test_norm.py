import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from rgbw_isp.ops.norm import norm_and_activate


def image_and_parameters(channels, height, width):
    image = torch.randn(1, height, width, channels).permute(0, 3, 1, 2) * 2 + 1
    gain = (torch.rand(channels) + 0.2) * torch.randn(channels).sign()
    return [part.requires_grad_() for part in (image, gain, torch.randn(channels))]


@pytest.mark.parametrize("margin", [0, 1])
@pytest.mark.parametrize("shape", [(16, 2, 2), (48, 9, 14), (5, 6, 7)])
def test_values_and_gradients_match_batch_norm(instruction_set, shape, margin):
    image, gain, shift = inputs = image_and_parameters(*shape)

    def padded(tensor):
        return functional.pad(tensor, [margin] * 4, mode="reflect")

    got = norm_and_activate(padded(image).clone(), gain, shift, 0.2, margin)
    plain = functional.leaky_relu(functional.batch_norm(image, None, None, gain, shift, True), 0.2)
    want = padded(plain), plain.var((0, 2, 3), correction=0)
    directions = [torch.randn_like(part) for part in want]
    assert_close(got, want, rtol=1e-4, atol=1e-4)
    assert_close(
        *(torch.autograd.grad(y, inputs, directions) for y in (got, want)), rtol=1e-3, atol=1e-3
    )


def test_results_do_not_depend_on_the_thread_count(set_threads):
    (image, *rest), results = image_and_parameters(32, 11, 13), []
    for threads in (1, 3):
        set_threads(threads)
        output, variance = norm_and_activate(image.clone(), *rest, 0.2)
        results.append((output, variance, *torch.autograd.grad(output, [image, *rest], output)))
    assert_close(*results, rtol=0, atol=0)
