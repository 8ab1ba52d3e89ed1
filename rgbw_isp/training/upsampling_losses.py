"""The losses for upsampling. Each compares two Bayer mosaics, (N, 1, H, W)."""

from collections.abc import Callable

import torch
from torch import Tensor

from rgbw_isp.color.cie import lab_planes
from rgbw_isp.color.spaces import to_xyz
from rgbw_isp.ops import mosaic_adjoint, mosaic_loss
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.reconstruct.upsample.render import render

# Each takes the prediction, the target, their CFA, and the sensor's `matrix`.
Loss = Callable[[Tensor, Tensor, CFA, Tensor], Tensor]


def mse(predicted: Tensor, target: Tensor, cfa: CFA, sensitivity: Tensor) -> Tensor:
    return (predicted - target).square().mean()


def balanced_mse(predicted: Tensor, target: Tensor, cfa: CFA, sensitivity: Tensor) -> Tensor:
    """Each colour counts the same, though green has twice the sites and the most signal."""
    red, green, blue = (sensitivity.sum(1) ** -2 / 3).tolist()
    weights = 4 * red, 2 * green, 4 * blue, 0
    return mosaic_loss(mosaic_adjoint(predicted, cfa), target, cfa, weights, reduction="mean")


def _lab(rgb: Tensor) -> Tensor:
    xyz = torch.einsum("ij,njhw->inhw", rgb.new_tensor(to_xyz()), rgb)
    return torch.stack(lab_planes(xyz), 1)


def with_delta_e(predicted: Tensor, target: Tensor, cfa: CFA, sensitivity: Tensor) -> Tensor:
    """The geometric mean of the balanced MSE and a squared colour difference.

    The difference is CIELAB's between the rendered images, with chroma errors discounted in
    strong colours as in CIE 1994: close to dE2000, and smooth.
    """
    ours, theirs = (_lab(render(raw, cfa, sensitivity)) for raw in (predicted, target))
    squares, chroma = (ours - theirs).square(), theirs[:, 1:].square().sum(1).sqrt()
    difference = (
        (squares[:, 0] + squares[:, 1:].sum(1) / (1 + 0.03 * chroma) ** 2 + 1e-4).sqrt().mean()
    )
    return balanced_mse(predicted, target, cfa, sensitivity).sqrt() * difference / 100


LOSSES: dict[str, Loss] = {"mse": mse, "balanced": balanced_mse, "delta-e": with_delta_e}
