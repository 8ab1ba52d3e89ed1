"""The few CIE formulas that every picture needs.

colour-science has them too, and the tests compare the two, but importing it takes longer than
developing 12 megapixels.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

D65_XY = 0.3127, 0.3290
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_LAB_KNEE = 6 / 29


def xy_to_xyz(xy: ArrayLike) -> np.ndarray:
    """At a luminance of 1."""
    x, y = np.asarray(xy, float)
    return np.array([x, y, 1 - x - y]) / y


def temperature(xyz: np.ndarray) -> float:
    """A white's correlated colour temperature in kelvin, by McCamy's cubic."""
    x, y = xyz[:2] / xyz.sum()
    return float(np.polyval([-449, 3525, -6823.3, 5520.33], (x - 0.3320) / (y - 0.1858)))


def adaptation(source_white: np.ndarray, target_white: np.ndarray) -> np.ndarray:
    """The Bradford matrix between two XYZ whites."""
    gains = (_BRADFORD @ target_white) / (_BRADFORD @ source_white)
    return np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD)


def lab_planes(xyz: Iterable[Any]) -> tuple[Any, Any, Any]:
    """CIELAB's L, a and b under D65, from planes of X, Y and Z: arrays, or tensors."""
    cube = _LAB_KNEE**3
    relative = (plane / white for plane, white in zip(xyz, xy_to_xyz(D65_XY).tolist(), strict=True))
    # A cube root above the knee, and below it the straight line that continues the root.
    x, y, z = (
        t.clip(min=cube) ** (1 / 3) + (t.clip(max=cube) - cube) / (3 * _LAB_KNEE**2)
        for t in relative
    )
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def to_lab(xyz: np.ndarray) -> np.ndarray:
    """(..., 3) CIELAB under D65."""
    return np.stack(lab_planes(np.moveaxis(xyz, -1, 0)), -1)
