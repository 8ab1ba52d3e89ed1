"""Launchers of the kernels that compare one frame of a burst with an estimate of the picture.

A grid has one value for each square block of sites, and a motion is two: down, then across.
"""

from typing import Any, NamedTuple

import numpy as np

from rgbw_isp.native import _core, cpu_queue
from rgbw_isp.native.arrays import dense
from rgbw_isp.native.network import checked_site_table

BLOCK: int = _core.BURST_BLOCK
_BLOCK_SUMS = 14


class BlockSums(NamedTuple):
    """Grids of sums over the usable sites, each but the first weighted by the sites' precision."""

    sites: np.ndarray
    signal: np.ndarray  # what the estimate says that the sites should have seen
    square: np.ndarray  # of the residual, which is the sample less the signal
    slopes: np.ndarray  # (3, ...): the signal's slopes down² and down x across and across²
    slope_pull: np.ndarray  # (2, ...): each slope times the residual
    weight: np.ndarray  # (3, ...): the response to each colour
    pull: np.ndarray  # (3, ...): the same, times the residual


def grid_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return -(-shape[0] // BLOCK), -(-shape[1] // BLOCK)


class Comparison:
    """Holds each site's residual and precision, and their sums, for one frame after another."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.grid = shape, grid_shape(shape)
        self._residual, self._precision = np.zeros((2, *shape), np.float32)
        self._sums = np.zeros((_BLOCK_SUMS, *self.grid), np.float32)
        self.sums = BlockSums(*self._sums[:3], *np.split(self._sums[3:], [3, 5, 8]))

    def _strides(self, planes: np.ndarray, count: int) -> dict[str, int]:
        covers = len(planes) == count and np.all(planes.shape[1:] >= np.array(self.shape))
        if not (covers and planes.dtype == np.float32 and planes.strides[2] == planes.itemsize):
            raise ValueError(f"{count} planes of float32 with dense rows must cover the frame")
        plane_stride, stride, _ = (step // planes.itemsize for step in planes.strides)
        return {"plane_stride": plane_stride, "stride": stride}

    def _launch(
        self, kernel: Any, codes: np.ndarray, table: np.ndarray, motion: np.ndarray, **fields: Any
    ) -> None:
        fields |= {
            "codes": dense(codes, *self.shape, dtype=np.uint8),
            "site_table": checked_site_table(table),
            "motion": dense(motion, 2, *self.grid),
            "residual": self._residual,
            "precision": self._precision,
        }
        plain = {k: v.ctypes.data if isinstance(v, np.ndarray) else v for k, v in fields.items()}
        kernel(cpu_queue(), height=self.shape[0], width=self.shape[1], filters=len(table), **plain)

    def compare(
        self,
        samples: np.ndarray,
        codes: np.ndarray,
        table: np.ndarray,
        ceiling: float,
        estimate: np.ndarray,
        motion: np.ndarray,
        wanted: np.ndarray | bool = True,
    ) -> None:
        """The site q sees the (3, H, W) estimate at q + motion.

        Blocks that are not `wanted` may keep what they held. Sites near `ceiling` are not used.
        """
        self._launch(
            _core.compare_frame,
            codes,
            table,
            motion,
            samples=dense(samples, *self.shape),
            ceiling=ceiling,
            estimate=estimate,
            wanted=np.ascontiguousarray(np.broadcast_to(wanted, self.grid), bool),
            block_sums=self._sums,
            **self._strides(estimate, 3),
        )

    def gather(
        self,
        codes: np.ndarray,
        table: np.ndarray,
        motion: np.ndarray,
        use: np.ndarray,
        sums: np.ndarray,
    ) -> None:
        """Add A and g to nine planes. The pixel p lies at p + motion in the frame."""
        fields = self._strides(sums, 9) | {"sums": sums, "use": dense(use, *self.grid)}
        self._launch(_core.gather_frame, codes, table, motion, **fields)
