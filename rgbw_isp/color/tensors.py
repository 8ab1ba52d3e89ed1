"""The pipeline's colour steps and their inverses on tensors, with finite gradients everywhere.

Like the pipeline's, each curve first clamps its input to the range that it is defined on.
"""

import torch
from torch import Tensor

from rgbw_isp.color.spaces import ADOBE_GAMMA, SRGB_KNEE
from rgbw_isp.color.tone import FILM_WHITE
from rgbw_isp.ops.library import is_exporting


def power(base: Tensor, exponent: Tensor | float) -> Tensor:
    """`base ** exponent`, and zero with no gradient where the base is zero or less."""
    dark = base <= 0
    return torch.where(dark, 0, torch.where(dark, 1, base) ** exponent)


def within(values: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """`clamp`, with the whole gradient at the two ends too: black and white are usual values."""
    return torch.where(values < low, low, torch.where(values > high, high, values))


def transform(matrix: Tensor, image: Tensor) -> Tensor:
    """A (3, 3) or (N, 3, 3) matrix times each pixel of an (N, 3, H, W) image."""
    # Column by column: autocast and TF32 would round a matrix product to three digits.
    first, second, third = matrix[..., None, None].unbind(-3)
    red, green, blue = image.split(1, 1)
    return (first * red).addcmul(second, green).addcmul(third, blue)


def inverted(matrix: Tensor) -> Tensor:
    """The inverse of (..., 3, 3) matrices, by ops that ONNX has."""

    def shifted(rows: int, columns: int) -> Tensor:
        return matrix.roll((-rows, -columns), (-2, -1))

    cofactors = shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)
    return cofactors.mT / (cofactors * matrix)[..., :1, :].sum(-1, keepdim=True)


def encode_srgb(light: Tensor) -> Tensor:
    light = within(light, 0, 1)
    curved = 1.055 * light.clamp(min=SRGB_KNEE) ** (1 / 2.4) - 0.055
    return torch.where(light <= SRGB_KNEE, 12.92 * light, curved)


def decode_srgb(encoded: Tensor) -> Tensor:
    encoded = within(encoded, 0, 1)
    curved = ((encoded + 0.055) / 1.055) ** 2.4
    return torch.where(encoded <= 12.92 * SRGB_KNEE, encoded / 12.92, curved)


def encode_adobe(light: Tensor) -> Tensor:
    return power(within(light, 0, 1), 1 / ADOBE_GAMMA)


def decode_adobe(encoded: Tensor) -> Tensor:
    return within(encoded, 0, 1) ** ADOBE_GAMMA


def film(light: Tensor, contrast: Tensor, pivot: Tensor) -> Tensor:
    """`tone.film` with any contrast and pivot."""
    odds = power(within(light, 0, FILM_WHITE) / pivot, contrast)
    return odds / (1 + odds) * (1 + (pivot / FILM_WHITE) ** contrast)


def undo_film(toned: Tensor, contrast: Tensor, pivot: Tensor) -> Tensor:
    share = within(toned, 0, 1) / (1 + (pivot / FILM_WHITE) ** contrast)
    return pivot * power(share / (1 - share), 1 / contrast)


def through_points(values: Tensor, inputs: Tensor, outputs: Tensor) -> Tensor:
    """Straight lines through (input, output) points whose inputs do not fall, and level beyond."""
    values = within(values, inputs[0], inputs[-1])
    corners = inputs[1:-1].detach()
    if is_exporting():  # ONNX has no search
        segment = (values[..., None] >= corners).sum(-1)
    else:
        segment = torch.bucketize(values.detach().contiguous(), corners, right=True)
    runs, rises = inputs[1:] - inputs[:-1], outputs[1:] - outputs[:-1]
    slopes = rises / torch.where(runs > 0, runs, 1)
    return outputs[segment] + slopes[segment] * (values - inputs[segment])


def rebuild_highlights(balanced: Tensor, gains: Tensor) -> Tensor:
    """The `highlights` stage on (N, 3, H, W) colours whose channels clip at `gains`."""
    clipped = ((balanced / gains - 0.96) / 0.03).clamp(0, 1)
    red, green, blue = clipped.split(1, 1)
    several = red.minimum(green).maximum(red.maximum(green).minimum(blue))
    alone = balanced.maximum((balanced.sum(1, keepdim=True) - balanced) / 2)
    raised = alone + several * (balanced.amax(1, keepdim=True) - alone)
    return balanced + clipped * (raised - balanced)
