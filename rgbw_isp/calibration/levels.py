"""Estimating the white level from the samples."""

import numpy as np

from rgbw_isp.base.notes import note
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import Tile

_USUAL_DEPTHS = (10, 12, 14, 16, 20, 24, 32)
# Sensors level off a little under their nominal white.
CLIP_LEVEL = 0.99


def peak_of(samples: np.ndarray) -> float:
    """The highest sample, leaving out a few hot ones."""
    rows = samples[:: len(samples) // 512 | 1]
    return float(np.quantile(rows, 0.9999, method="higher"))


def estimate_white(frame: Frame, black: float) -> float:
    peak = peak_of(frame.pixels) if frame.shot.peak is None else frame.shot.peak
    is_float = frame.pixels.dtype.kind == "f"
    # Floats that are already scaled may overshoot, by noise or as highlights.
    if is_float and peak < 32 and black < 1:
        return 1.0
    if frame.pixels.dtype == np.uint8:
        return 255.0
    depths = (8, *_USUAL_DEPTHS) if is_float else _USUAL_DEPTHS
    # Some sensors add their black level on top of the full range.
    bits = next((b for b in depths if peak <= 2**b * 1.1 and black < 2**b - 1), depths[-1])
    if not is_float:
        bits = min(bits, int(np.iinfo(frame.pixels.dtype).max).bit_length())
    note(
        f"the file states no white level; its samples reach {peak:g}, so they are taken as "
        f"{bits}-bit (white {2**bits - 1}). Pass --white if that is wrong"
    )
    return 2.0**bits - 1


def estimate_saturation(samples: np.ndarray, tile: Tile | None, nominal: int) -> int:
    """Many cameras clip below their nominal white, which would turn their highlights pink.

    That shows as samples of two colours or more piled up at one level.
    """
    top = peak_of(samples)
    if tile is None or not 0.75 * nominal < top < nominal:
        return nominal
    piled = tile.indices(*samples.shape)[samples > 0.995 * top]
    return int(top) if (np.bincount(piled) > 1e-4 * samples.size + 8).sum() > 1 else nominal
