"""Piecing together a bracket's first estimate: each tone from the frame that recorded it best."""

import cv2
import numpy as np

from rgbw_isp.reconstruct.burst.align import Placement
from rgbw_isp.reconstruct.burst.grids import at_every_pixel

# One frame gives way to a darker one between these shares of the level at which it clips.
_BLEND_FROM, _BLEND_TO = 0.8, 0.92
_AROUND = np.ones((5, 5), np.uint8)  # clipping spoils the colours of the pixels beside it too


def _nearness(brightest: np.ndarray, ceiling: float) -> np.ndarray:
    return ((brightest / ceiling - _BLEND_FROM) / (_BLEND_TO - _BLEND_FROM)).clip(0, 1)


def clipped_share(rgb: np.ndarray, ceiling: float) -> np.ndarray:
    """1 in and beside the pixels of a (3, H, W) picture that reach `ceiling`, and 0 far below."""
    return _nearness(cv2.dilate(rgb.max(0), _AROUND), ceiling)


class MovedPicture:
    """Another frame's (3, H, W) picture, as it lies on the reference."""

    def __init__(self, rgb: np.ndarray, placement: Placement, shape: tuple[int, ...]) -> None:
        self.rgb, self.use = rgb, placement.use
        self.rows, self.columns = (at_every_pixel(grid, shape) for grid in placement.motion)
        self.rows += np.arange(shape[0])[:, None]
        self.columns += np.arange(shape[1])
        self.seen = (abs(self.rows - (shape[0] - 1) / 2) < shape[0] / 2) & (
            abs(self.columns - (shape[1] - 1) / 2) < shape[1] / 2
        )

    def _blend_into(self, estimate: np.ndarray, share: np.ndarray) -> None:
        for own, plane in zip(estimate, self.rgb, strict=True):
            moved = cv2.remap(
                plane, self.columns, self.rows, cv2.INTER_LANCZOS4, None, cv2.BORDER_REPLICATE
            )
            own += share * (moved - own)

    def give_highlights(self, estimate: np.ndarray, ceiling: float) -> None:
        """Replace what the estimate has clipped at `ceiling`."""
        # Beyond the frame's edge its nearest pixel is a guess, which only beats a clipped one.
        unseen_share = _nearness(estimate.max(0), ceiling)
        self._blend_into(
            estimate, np.where(self.seen, clipped_share(estimate, ceiling), unseen_share)
        )

    def give_shadows(self, estimate: np.ndarray, ceiling: float) -> None:
        """Replace what lies below `ceiling`, where this frame agrees with the estimate."""
        agrees = at_every_pixel(self.use, self.seen.shape) * self.seen
        self._blend_into(estimate, agrees * (1 - clipped_share(estimate, ceiling)))
