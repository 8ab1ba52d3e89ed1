"""What every reader returns, and the checks that they share."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.profile import Tags

MAX_PIXELS = 500_000_000
MAX_FRAMES = 100_000
NOT_A_MOSAIC = "this is a colour image, not a raw mosaic (`rgbw-isp simulate` makes one from it)"


@dataclass(frozen=True)
class RawFile:
    tags: Tags
    samples: Callable[[int], np.ndarray]  # of one frame, as stored


def check_size(width: int, height: int) -> None:
    """Called on a header's word, before anything is allocated."""
    if min(width, height) < 1:
        raise InputError("the image is empty")
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"it has more frames than the limit of {MAX_FRAMES:,}")


def single_channel(image: np.ndarray) -> np.ndarray:
    """The mosaic in a decoded image. Editors may add alpha, or save grey as RGB."""
    if image.ndim == 2:
        return image
    colors = image[..., :3] if image.shape[2] > 2 else image[..., :1]
    if (colors != colors[..., :1]).any():
        raise InputError(NOT_A_MOSAIC)
    return colors[..., 0]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while decoding `path` into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # decoders raise every type there is on a damaged file
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror.lower()}") from None
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"{path}: the file is truncated or damaged ({detail})") from error
