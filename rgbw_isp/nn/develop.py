"""The pipeline's colour stages as a layer."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.color import spaces, tensors, tone
from rgbw_isp.native.mosaic import real_dtype
from rgbw_isp.ops.cfa_module import on_batch

Numbers = Tensor | np.ndarray | Sequence[float] | Sequence[Sequence[float]]
Curve = Callable[[Tensor], Tensor]

_LEARNABLE = ("gains", "matrix", "stops", "curve")
_SRGB = tensors.encode_srgb, tensors.decode_srgb
_STRAIGHT = (lambda light: light,) * 2
# Each space's primaries, then its curve and that curve's inverse.
_SPACES: dict[str, tuple[str | None, tuple[Curve, ...]]] = {
    "srgb": ("sRGB", _SRGB),
    "display-p3": ("Display P3", _SRGB),
    "adobe-rgb": ("Adobe RGB (1998)", (tensors.encode_adobe, tensors.decode_adobe)),
    "linear": ("sRGB", _STRAIGHT),
    "xyz": (None, _STRAIGHT),
}


class Develop(nn.Module):
    """Turns linear sensor RGB into a picture, as the pipeline's colour stages do.

    It maps (N, 3, H, W) or (3, H, W) to `encode(curve(2**stops * matrix @ (gains * rgb)))`.
    `gains` are divided by the least of them, and `matrix` leads to linear sRGB. `curve` is "none",
    "film" or points IN, OUT, IN, OUT, ... `highlights` is "none", "clip" or "rebuild", and acts
    after the gains. `learnable` is True, or some of "gains", "matrix", "stops" and "curve".

    >>> develop = Develop(gains=(2, 1, 1.5), curve="film")
    >>> linear = develop.inverse(torch.full((1, 3, 1, 1), 0.5))
    >>> linear.flatten()
    tensor([0.0580, 0.1159, 0.0773])
    >>> develop(linear).flatten()
    tensor([0.5000, 0.5000, 0.5000])
    """

    gains: Tensor
    matrix: Tensor
    stops: Tensor
    curve: Tensor  # the film curve's contrast and pivot, or the points' outputs
    curve_inputs: Tensor
    primaries: Tensor

    def __init__(
        self,
        gains: Numbers = (1.0, 1.0, 1.0),
        matrix: Numbers | None = None,
        curve: Literal["none", "film"] | Numbers = "none",
        space: str = "srgb",
        *,
        stops: float = 0.0,
        highlights: Literal["none", "clip", "rebuild"] = "none",
        learnable: bool | str | Collection[str] = False,
    ) -> None:
        super().__init__()
        self.space = check_choice("colour space", _SPACES, space)
        self.highlights = check_choice("highlight mode", ("none", "clip", "rebuild"), highlights)
        self.look = (
            check_choice("curve", ("none", "film"), curve) if isinstance(curve, str) else "points"
        )
        gains = _numbers("the gains", gains, 3)
        matrix = _numbers("the matrix", np.eye(3) if matrix is None else matrix, 9).view(3, 3)
        if gains.min() <= 0:
            raise InputError(f"the gains must be positive, not {gains.tolist()}")
        if torch.linalg.matrix_rank(matrix) < 3:
            raise InputError("the matrix is singular")
        inputs, outputs = _curve_values(curve)
        values = gains / gains.min(), matrix, _numbers("the stops", [stops], 1)[0], outputs
        learnt = _learnt_names(learnable)
        for name, value in zip(_LEARNABLE, values, strict=True):
            # Without a curve there is nothing to learn, and an unused parameter would upset DDP.
            is_parameter = name in learnt and value.numel() > 0
            setattr(self, name, nn.Parameter(value) if is_parameter else nn.Buffer(value))
        self.curve_inputs = nn.Buffer(inputs)
        primaries = np.linalg.solve(spaces.to_xyz(_SPACES[space][0]), spaces.to_xyz())
        self.primaries = nn.Buffer(_numbers("", primaries, 9).view(3, 3), persistent=False)

    def forward(
        self, rgb: Tensor, gains: Tensor | None = None, matrix: Tensor | None = None
    ) -> Tensor:
        """(N, 3) `gains` and an (N, 3, 3) `matrix` give each sample its own, for this call."""

        def develop(batch: Tensor) -> Tensor:
            light, balance, mix = self._prepared(batch, gains, matrix)
            light = light * balance
            if self.highlights == "clip":
                light = light.minimum(balance.amin(-3, keepdim=True))
            elif self.highlights == "rebuild":
                # Channels that clip at one level are white together already.
                uneven = (balance != balance[..., :1, :, :]).any(-3, keepdim=True)
                light = torch.where(uneven, tensors.rebuild_highlights(light, balance), light)
            light = self._toned(tensors.transform(mix, light), undo=False)
            primaries, (encode, _) = _SPACES[self.space]
            if primaries != "sRGB":
                light = tensors.transform(self.primaries.to(light.dtype), light)
            return encode(light).to(batch.dtype)

        return on_batch(develop, rgb)

    def inverse(
        self, picture: Tensor, gains: Tensor | None = None, matrix: Tensor | None = None
    ) -> Tensor:
        """The linear sensor RGB that develops into `picture`. What was clipped stays clipped.

        A mosaic of it, with noise, is a realistic raw, as in "Unprocessing Images for Learned Raw
        Denoising". A curve of points must not fall.
        """

        def undo(batch: Tensor) -> Tensor:
            light, balance, mix = self._prepared(batch, gains, matrix)
            primaries, (_, decode) = _SPACES[self.space]
            light = decode(light)
            if primaries != "sRGB":
                light = tensors.transform(tensors.inverted(self.primaries.to(light.dtype)), light)
            light = tensors.transform(tensors.inverted(mix), self._toned(light, undo=True))
            return (light / balance).to(batch.dtype)

        return on_batch(undo, picture)

    def _prepared(
        self, batch: Tensor, gains: Tensor | None, matrix: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The image, the gains as planes, and the matrix times the exposure, ready to use."""
        if batch.shape[1] != 3 or not batch.is_floating_point():
            raise ValueError(
                f"the image must be 3 channels of floats, not {batch.dtype} {tuple(batch.shape)}"
            )
        for name, value, shape in (("gains", gains, (3,)), ("matrix", matrix, (3, 3))):
            if value is not None and not (
                value.shape == shape or value.shape == (batch.shape[0], *shape)
            ):
                raise ValueError(
                    f"{name} is {tuple(value.shape)}, but the image is {tuple(batch.shape)}"
                )
        real = real_dtype(batch)
        gains = self.gains if gains is None else gains / gains.amin(-1, keepdim=True)
        matrix = (self.matrix if matrix is None else matrix).to(real) * 2 ** self.stops.to(real)
        return batch.to(real), gains.to(real)[..., None, None], matrix

    def _toned(self, light: Tensor, undo: bool) -> Tensor:
        inputs, values = self.curve_inputs.to(light.dtype), self.curve.to(light.dtype)
        if self.look == "film":
            return (tensors.undo_film if undo else tensors.film)(light, values[0], values[1])
        if self.look == "points":
            return tensors.through_points(light, *((values, inputs) if undo else (inputs, values)))
        return light

    def extra_repr(self) -> str:
        return f"curve={self.look}, space={self.space}, highlights={self.highlights}"


def _numbers(what: str, given: Numbers, count: int | None) -> Tensor:
    values = (
        given if isinstance(given, Tensor) else torch.tensor(np.array(given, float))
    ).flatten()
    if values.requires_grad:
        raise InputError(f"for a gradient by {what}, use learnable= or give them in the call")
    if (count is not None and len(values) != count) or not values.isfinite().all():
        raise InputError(f"{what} must be {count or 'all'} finite numbers, not {values.tolist()}")
    return values.to("cpu", torch.get_default_dtype(), copy=True)


def _curve_values(curve: str | Numbers) -> tuple[Tensor, Tensor]:
    """The inputs of a curve's points, and the values that can be learnt."""
    if isinstance(curve, str):
        shape = [tone.FILM_CONTRAST, tone.FILM_PIVOT] if curve == "film" else []
        return torch.zeros(0), torch.tensor(shape)
    points = _numbers("the curve", curve, None)
    tone.check_points(points.tolist())
    return points[::2].clone(), points[1::2].clone()


def _learnt_names(learnable: bool | str | Collection[str]) -> list[str]:
    if isinstance(learnable, bool):
        return list(_LEARNABLE) if learnable else []
    names = [learnable] if isinstance(learnable, str) else learnable
    return [check_choice("learnable part", _LEARNABLE, name) for name in names]
