"""Turning, cropping and resizing images."""

import numpy as np


def orient(image: np.ndarray, orientation: int) -> np.ndarray:
    """A view of the image as a TIFF Orientation (1 to 8) says it should be shown."""
    if orientation > 4:
        image = image.swapaxes(0, 1)
    turn = (orientation - 1) % 4
    return image[:: -1 if turn > 1 else 1, :: -1 if turn in (1, 2) else 1]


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
