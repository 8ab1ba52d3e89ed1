"""Turning, cropping and resizing images."""

from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """A rectangle of pixels, in the order of an array's axes."""

    top: int
    left: int
    height: int
    width: int

    def of(self, image: np.ndarray) -> np.ndarray:
        """A view of this part of an (H, W, ...) image."""
        return image[self.top : self.top + self.height, self.left : self.left + self.width]

    def turned(self, orientation: int, shape: tuple[int, ...]) -> "Box":
        """Where this box lies once `orient` has turned an image of this shape."""
        top, left, height, width = self
        rows, columns = shape[:2]
        if orientation > 4:
            top, left, height, width, rows, columns = left, top, width, height, columns, rows
        down, across = _directions(orientation)
        top = top if down > 0 else rows - top - height
        return Box(top, left if across > 0 else columns - left - width, height, width)


def _directions(orientation: int) -> tuple[int, int]:
    """1, or -1 to mirror, for the rows and the columns, after any swap of the axes."""
    turn = (orientation - 1) % 4
    return -1 if turn > 1 else 1, -1 if turn in (1, 2) else 1


def orient(image: np.ndarray, orientation: int) -> np.ndarray:
    """A view of the image as a TIFF Orientation (1 to 8) says it should be shown."""
    down, across = _directions(orientation)
    return (image.swapaxes(0, 1) if orientation > 4 else image)[::down, ::across]


def centre_square(image: np.ndarray, side: int | None) -> np.ndarray:
    """A view of at most `side` by `side` pixels; all of the image for None."""
    top, left = (max(size - (side or size), 0) // 2 for size in image.shape[:2])
    return image[top:, left:][:side, :side]


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """(H, W, 3) float32 at another size. Bicubic rings less than Lanczos in linear light."""
    from PIL import Image

    planes = (Image.fromarray(image[..., channel]) for channel in range(3))
    resized = [
        np.asarray(plane.resize((width, height), Image.Resampling.BICUBIC)) for plane in planes
    ]
    return np.moveaxis(np.stack(resized), 0, -1)
