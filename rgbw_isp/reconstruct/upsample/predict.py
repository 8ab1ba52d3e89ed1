"""Predicting what another sensor would have recorded."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.io.source import check_size
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.layouts import WHITE, IndexMap, Pattern, Tile, parse_pattern, response_table
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.model.profile import Tags
from rgbw_isp.reconstruct.settings import Capture, Settings
from rgbw_isp.reconstruct.upsample.methods import METHODS, SHIPPED, check_method
from rgbw_isp.simulation import optics
from rgbw_isp.simulation.ideal import add_noise, raw_frame, simulate

_FILL_FACTOR = 0.75
_COLOR_TAGS = ("clips", "orientation", "calibrations", "neutral", "white_xy", "baseline_exposure")


def _own_tile(frame: Frame) -> Tile | None:
    """The tile as it starts at this frame's corner, which a crop may have moved."""
    if not isinstance(frame.tags.pattern, Tile):
        return None
    rows, columns = frame.tags.pattern.block.shape
    corner = frame.layout[0][:rows, :columns]
    return Tile.from_indices(corner) if corner.shape == (rows, columns) else frame.tags.pattern


def _at_ratio(doubled: np.ndarray, ratio: float, size: tuple[int, int]) -> np.ndarray:
    """From pixels of half the pitch to another pitch: one aperture is swapped for the other."""
    step = 2 / ratio

    def transfer(down: np.ndarray, across: np.ndarray, _: int) -> np.ndarray:
        new, old = (optics.aperture_mtf(down, across, pitch, _FILL_FACTOR) for pitch in (step, 1))
        return new / old

    return doubled if ratio == 2 else optics.filter_and_sample(doubled, transfer, step, size)


def upsample(
    frame: Frame,
    method: str = "best",
    *,
    ratio: float = 2,
    cfa: str | Pattern | None = None,
    white_response: Sequence[float] | None = None,
    noise: NoiseLike = "none",
    seed: int = 0,
    device: str = "auto",
    weights: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Frame:
    """The mosaic of a sensor with pixels `ratio` times smaller, exposed to the same signal.

    `cfa` and `white_response` describe the new sensor; they default to this one's. The result is
    its noise-free response, plus `noise`: any noise, or "same" for the frame's own.
    """
    check_method(method)
    if frame.kind != Kind.RAW or not frame.is_mosaic:
        raise InputError("upsampling needs a raw mosaic, and this frame has all three colours")
    if not 0.25 <= ratio <= 8:
        raise InputError(f"the ratio must lie between 0.25 and 8, not {ratio}")
    if weights and method not in SHIPPED:
        raise InputError(f"{method} has no weights")
    (indices, responses), tile = frame.layout, _own_tile(frame)
    own = tile or frame.tags.pattern
    pattern = (parse_pattern(cfa, seed) if isinstance(cfa, str) else cfa) or own
    if pattern is None or (cfa is None and isinstance(pattern, IndexMap)):
        raise InputError("an index map fits one size only: give the new sensor's CFA with --to-cfa")
    if method != "best" and (ratio != 2 or pattern != own or white_response is not None):
        raise InputError(f"{method} only doubles a mosaic; best takes another ratio or CFA")
    height, width = (max(round(side * ratio), 1) for side in indices.shape)
    check_size(width, height)
    white = responses[WHITE].tolist() if white_response is None else white_response
    layout = pattern.indices(height, width), response_table(pattern.filters, white)
    wants_same = isinstance(noise, str) and noise.strip().lower() == "same"
    frame = with_noise(frame) if method == "best" or wants_same else frame
    added = frame.noise or Noise() if wants_same else Noise.parse(noise)
    added.table(len(layout[1]), pattern.filters)

    settings = Settings(
        device=device, weights=None if weights is None else Path(weights), progress=progress
    )
    image = METHODS[method](
        Capture(frame.pixels, indices, responses, frame.noise_table, frame.missing), tile, settings
    )
    if len(image) == 3:
        rgb = _at_ratio(np.moveaxis(image, 0, -1), ratio, (height, width))
        image = simulate(rgb, pattern, "none", white_response=white).pixels[None]
    raw = add_noise(image[0], *layout, added, seed)
    # Lens shading correction lifts clipped samples above white, and they must stay there.
    raw = raw.clip(max=1) if frame.tags.clips and frame.vignetting is None else raw
    tags = Tags(pattern=pattern, **{name: getattr(frame.tags, name) for name in _COLOR_TAGS})
    # The other methods pass some of the input's noise on, so theirs is left to be estimated.
    return raw_frame(raw, tags, *layout, added if method == "best" else None, frame.encoding)
