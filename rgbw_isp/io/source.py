"""What every reader returns, and the checks that they share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.profile import SensorProfile, Shot

NOT_A_MOSAIC = "this is a colour image, not a raw mosaic (`rgbw-isp simulate` makes one from it)"


@dataclass(frozen=True)
class RawFile:
    format: str
    samples: Callable[[int], np.ndarray]  # of one frame, as stored
    sensor: SensorProfile = field(default_factory=SensorProfile)
    shot: Shot = field(default_factory=Shot)
    camera: str | None = None
    ignored: tuple[str, ...] = ()  # corrections that the file asks for and that are not made
    is_rescaled: bool = False  # whether its writer chose its levels, so that they are no sensor's


def single_channel(image: np.ndarray) -> np.ndarray:
    """The mosaic in a decoded image. Editors may add alpha, or save grey as RGB."""
    if image.ndim == 2:
        return image
    colors = image[..., :3] if image.shape[2] > 2 else image[..., :1]
    if (colors != colors[..., :1]).any():
        raise InputError(NOT_A_MOSAIC)
    return colors[..., 0]
