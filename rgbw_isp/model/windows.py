"""The parts of a frame that a network is shown."""

import numpy as np

from rgbw_isp.model.geometry import Box


def mirrored_part(plane: np.ndarray, box: Box) -> np.ndarray:
    """Part of an (H, W) plane, mirrored where it runs past the bottom or the right."""
    part = box.of(plane)
    beyond = (0, box.height - part.shape[0]), (0, box.width - part.shape[1])
    return np.pad(part, beyond, "reflect") if any(map(any, beyond)) else part
