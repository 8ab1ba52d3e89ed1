"""A mosaic with its layout: the one value that every method is given."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.threads import in_threads
from rgbw_isp.model.geometry import Box, orient
from rgbw_isp.model.layouts import WHITE, IndexMap, Layout, Tile, response_table
from rgbw_isp.model.noise import Noise

_ROWS_IN_CACHE = 16


@dataclass(frozen=True, eq=False)
class RawImage:
    """Site (y, x) recorded `samples[y, x] = responses[indices[y, x]] @ rgb[y, x]`, plus noise.

    Make one with `under`, and change its shape only with `cropped` and `turned`, which move every
    plane together and keep `layout` true.
    """

    samples: np.ndarray  # (H, W); once levelled, float32 with black at 0 and white at 1
    layout: Layout  # a description of `indices` that can be stored
    indices: np.ndarray  # (H, W) uint8
    responses: np.ndarray  # (K, 3)
    noise: Noise | None = None
    missing: np.ndarray | None = None  # (H, W) bool: sites whose samples say nothing
    # (H, W) int8: 1 where a W site saturated, so that the light was at least its sample, and -1
    # where the sensor cut a sample off at black.
    bounds: np.ndarray | None = None
    white_doubt: float = 0.0  # the relative error of W's response, which varies with the surface
    cast: np.ndarray | None = None  # (3,): roughly what the sensor makes of the scene's white
    vignetting: np.ndarray | None = None  # (H, W): the gain that shading gave all filters alike

    @classmethod
    def under(
        cls,
        layout: Layout,
        samples: np.ndarray,
        white_response: Sequence[float] | None = None,
        noise: Noise | None = None,
    ) -> "RawImage":
        """The samples of a sensor whose filters have this layout."""
        responses = response_table(layout.filters, white_response)
        if noise:
            noise.table(len(responses), layout.filters)  # refuses too few values
        return cls(samples, layout, layout.indices(*samples.shape), responses, noise)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples.shape

    @property
    def noise_table(self) -> np.ndarray:
        """`Noise.table` for these filters; zero if the noise is not known."""
        return (self.noise or Noise()).table(len(self.responses), self.layout.filters)

    @property
    def colors_seen(self) -> int:
        """How many colours the filters tell apart: 3, but 1 for monochrome and 2 for RCCC."""
        return int(np.linalg.matrix_rank(self.responses[self.layout.used]))

    @property
    def can_spare_white(self) -> bool:
        """Whether there are W sites, and the others see all three colours without them."""
        used = self.layout.used
        others = [index for index in used if index != WHITE]
        return (
            WHITE in used and len(others) > 2 and np.linalg.matrix_rank(self.responses[others]) == 3
        )

    def check_filters(self) -> None:
        """Refuse filters that give neither a colour picture nor, through W, a grey one."""
        if self.colors_seen < 3 and not (WHITE in self.layout.used and self.responses[WHITE].any()):
            raise InputError(
                f"the filters of the CFA {self.layout} cannot tell three colours apart"
            )

    def sensed(self, rgb: np.ndarray) -> np.ndarray:
        """The noise-free samples of (3, H, W) colours."""
        samples = np.empty(self.shape, np.float32)

        def fill(top: int) -> None:
            band = slice(top, top + _ROWS_IN_CACHE)
            indices = self.indices[band].astype(np.intp)
            samples[band] = sum(self.responses[:, c].take(indices) * rgb[c, band] for c in range(3))

        in_threads(fill, range(0, len(samples), _ROWS_IN_CACHE))
        return samples

    def with_missing(self, sites: np.ndarray) -> "RawImage":
        """With the sites of an (H, W) mask missing too. A missing site gives no bound."""
        return self.replace(
            missing=sites if self.missing is None else sites | self.missing,
            bounds=None if self.bounds is None else self.bounds * ~sites,
        )

    def replace(self, **changes: Any) -> "RawImage":
        return dataclasses.replace(self, **changes)

    def without_vignetting_gain(self) -> "RawImage":
        """The mosaic as the lens darkened it, where its noise is the same all over."""
        if self.vignetting is None:
            return self
        return self.replace(samples=self.samples / self.vignetting, vignetting=None)

    def cropped(self, box: Box) -> "RawImage":
        return self._moved(box.of, swaps_axes=False)

    def turned(self, orientation: int) -> "RawImage":
        """As a TIFF Orientation (1 to 8) says that it should be shown."""
        return self._moved(lambda plane: orient(plane, orientation), swaps_axes=orientation > 4)

    def _moved(self, move: Callable[[np.ndarray], np.ndarray], swaps_axes: bool) -> "RawImage":
        names = "samples", "indices", "missing", "bounds", "vignetting"
        planes = {name: move(plane) for name in names if (plane := getattr(self, name)) is not None}
        if not isinstance(self.layout, Tile):
            return self.replace(layout=IndexMap(planes["indices"]), **planes)
        rows, columns = self.layout.block.shape[:: -1 if swaps_axes else 1]
        return self.replace(layout=Tile.from_indices(planes["indices"][:rows, :columns]), **planes)
