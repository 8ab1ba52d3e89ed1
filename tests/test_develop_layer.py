import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rgbw_isp import Develop, Frame, InputError, Kind
from rgbw_isp.base.progress import silent
from rgbw_isp.color.tensors import decode_srgb, encode_srgb
from rgbw_isp.pipeline.stages import color

GAINS = (4.0, 2.0, 3.0)
MATRIX = (1.6, -0.4, -0.2, -0.3, 1.5, -0.2, 0.0, -0.6, 1.6)
POINTS = (0.0, 0.0, 0.1, 0.2, 0.5, 0.8, 1.2, 1.0)
CASES = [
    ("none", "srgb", "none"),
    ("film", "display-p3", "rebuild"),
    (POINTS, "adobe-rgb", "clip"),
    ("film", "linear", "clip"),
    ("none", "xyz", "rebuild"),
]


@pytest.mark.parametrize(("curve", "space", "highlights"), CASES)
def test_equal_to_the_pipeline(device, curve, space, highlights):
    rgb = (1.3 * torch.rand(3, 40, 50) - 0.1).clamp(max=1)
    frame = Frame(Kind.SENSOR_RGB, rgb.permute(1, 2, 0).numpy())
    for stage in [
        color.WhiteBalance(gains=GAINS),
        color.Highlights(mode=highlights),
        color.ColorMatrix(matrix=MATRIX),
        color.Exposure(stops=-0.5),
        color.ToneCurve(curve=curve),
        color.Encode(space=space),
    ]:
        frame = stage.apply(frame, silent)
    layer = Develop(GAINS, MATRIX, curve, space, stops=-0.5, highlights=highlights).to(device)
    # The pipeline reads its curves from tables, which round off the corners between points.
    tolerance = 2e-4 if curve is POINTS else 2e-5
    assert (
        np.abs(layer(rgb.to(device)).permute(1, 2, 0).cpu().numpy() - frame.array()).max()
        < tolerance
    )


@pytest.mark.parametrize(("curve", "space"), [case[:2] for case in CASES])
def test_inverse_and_gradients(device, curve, space):
    layer = Develop(GAINS, MATRIX, curve, space, stops=1, learnable=True).to(device, torch.float64)
    picture = 0.4 + 0.2 * torch.rand(2, 3, 2, 3, dtype=torch.float64, device=device)
    assert_close(layer(layer.inverse(picture)), picture)

    # gradcheck moves the parameters in place, so the layer sees each step.
    for call, image in [(layer, layer.inverse(picture).detach()), (layer.inverse, picture)]:
        inputs = image.requires_grad_(), *layer.parameters()
        assert torch.autograd.gradcheck(lambda x, *_, call=call: call(x), inputs)


@pytest.mark.parametrize(("curve", "space", "highlights"), CASES)
def test_gradients_are_finite_at_black_and_white(curve, space, highlights):
    layer = Develop(GAINS, MATRIX, curve, space, highlights=highlights, learnable=True)
    image = torch.tensor([-0.1, 0, 1e-12, 1, 5]).expand(1, 3, 1, 5).clone().requires_grad_()
    (layer(image) + layer.inverse(image)).sum().backward()
    assert all(value.grad.isfinite().all() for value in (image, *layer.parameters()))


def test_exact_black_and_white_keep_their_slopes():
    image = torch.tensor([-0.1, 0, 1, 1.1], requires_grad=True)
    slopes = (torch.autograd.grad(f(image).sum(), image)[0] for f in (encode_srgb, decode_srgb))
    expected = [[0, 12.92, 1.055 / 2.4, 0], [0, 1 / 12.92, 2.4 / 1.055, 0]]
    assert_close(torch.stack(list(slopes)), torch.tensor(expected))


def test_each_sample_may_have_its_own_gains_and_matrix():
    rgb, gains, matrices = (
        torch.rand(3, 3, 4, 4),
        1 + torch.rand(3, 3),
        torch.rand(3, 3, 3) + torch.eye(3),
    )
    layers = [Develop(*own) for own in zip(gains, matrices, strict=True)]
    for name in ("forward", "inverse"):
        expected = [getattr(layer, name)(image) for layer, image in zip(layers, rgb, strict=True)]
        assert_close(getattr(Develop(), name)(rgb, gains, matrices), torch.stack(expected))


def test_only_the_named_parts_are_parameters_and_all_are_saved():
    layer, other = (
        Develop(GAINS, MATRIX, "film", learnable=["gains", "curve"]),
        Develop(curve="film"),
    )
    assert [name for name, _ in layer.named_parameters()] == ["gains", "curve"]
    assert not list(other.parameters())
    other.load_state_dict(layer.state_dict())
    rgb = torch.rand(3, 4, 4)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(other(rgb), layer(rgb))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Develop((1, 0, 1)), "positive"),
        (lambda: Develop((1, 1)), "3 finite numbers"),
        (lambda: Develop(matrix=[1] * 9), "singular"),
        (lambda: Develop(curve=(0.5, 0, 0.2, 1)), "inputs rise"),
        (lambda: Develop(space="rec2020"), "unknown colour space"),
        (lambda: Develop(learnable="gamma"), "unknown learnable part"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
