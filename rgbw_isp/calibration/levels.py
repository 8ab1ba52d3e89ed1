"""What the samples show about their own scale: their depth, and where the sensor saturates."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.notes import note
from rgbw_isp.model.frame import CLIP_LEVEL, Frame

_USUAL_DEPTHS = (10, 12, 14, 16, 20, 24, 32)
# Some sensors add their black level on top of the full range.
OVERSHOOT = 1.1
_MOST_VALUES = 4096


class Extent(NamedTuple):
    """The highest sample of a frame or a stack, and some of its distinct values in rising order."""

    peak: float
    values: np.ndarray

    @property
    def step(self) -> int:
        """The largest power of 2 that divides every value; 0 unless they are whole numbers."""
        if (self.values % 1).any() or abs(self.values).max() >= 2**32:
            return 0
        bits = int(np.bitwise_or.reduce(self.values.astype(np.int64)))
        return bits & -bits or 1

    @property
    def is_stepped(self) -> bool:
        """Whether values lie one step apart, as noise leaves a sensor's counts, and not by luck."""
        return bool(self.step and np.sum(np.diff(self.values) == self.step) >= 4)

    def shift_for(self, white: float) -> int:
        """The factor by which counts up to `white` were moved to the top of 16 bits, or else 1."""
        factor = 2 ** max(16 - int(white).bit_length(), 0)
        is_beyond = OVERSHOOT * 2**16 / factor < self.peak < 2**16
        return factor if is_beyond and white >= 255 and self.step >= factor else 1


def _rows(samples: np.ndarray, most: int) -> np.ndarray:
    """Rows spread over the frame, at a step that meets every row of any usual tile."""
    return samples[:: len(samples) // most // 6 * 6 + (5 if len(samples) >= 3 * most else 1)]


def peak_of(samples: np.ndarray) -> float:
    """The highest sample, leaving out a few hot ones."""
    return float(np.quantile(_rows(samples, 512), 0.9999, method="higher"))


def _extent_of_all(frames: Iterable[np.ndarray]) -> Extent:
    peak, values = -np.inf, np.empty(0)
    for samples in frames:
        peak = max(peak, peak_of(samples))
        values = np.union1d(values, _rows(samples, 16))[:_MOST_VALUES]
    return Extent(peak, values)


def extent_of(frame: Frame) -> Extent:
    """Of all the frames of its file, so that they get one scale."""
    stack = frame.shot.stack
    if stack is None:
        return _extent_of_all([frame.pixels])
    return stack.once("extent", lambda: _extent_of_all(stack.samples()))


def shift_of(frame: Frame, white: float) -> int:
    """`Extent.shift_for`, without reading a whole stack if this frame rules a shift out."""
    if frame.pixels.dtype.kind == "f" or frame.pixels.itemsize == 1 or not 255 <= white < 2**15:
        return 1
    if (_rows(frame.pixels, 16) & 1).any():
        return 1
    extent = extent_of(frame)
    shift, fills_16_bits = extent.shift_for(white), extent.step * (white + 1) == 2**16
    is_users = frame.sensor.fact("white").source != "file"
    if shift == 1 and is_users and fills_16_bits and extent.is_stepped:
        note(
            f"every sample is a multiple of {extent.step}. If they stand at the top of 16 bits, "
            f"pass --white {2**16 - extent.step}"
        )
    return shift


def estimate_white(frame: Frame, black: float) -> float:
    if frame.pixels.dtype == np.uint8:
        return 255.0
    extent, is_float = extent_of(frame), frame.pixels.dtype.kind == "f"
    peak, step = extent.peak, extent.step if extent.is_stepped else 1
    # Floats that are already scaled may overshoot, by noise or as highlights.
    if is_float and peak < 32 and black < 1 and not extent.is_stepped:
        return 1.0
    most_bits = 32 if is_float else int(np.iinfo(frame.pixels.dtype).max).bit_length()
    fitting = (b for b in _USUAL_DEPTHS if peak <= 2**b * OVERSHOOT and black < 2**b - 1)
    bits = min(next(fitting, 32), most_bits)
    # Empty low bits mean counts at the top of a word, unless they just fill a smaller range.
    # Two of them in 12 bits or fewer are the usual way to pass 10 bits off as 12.
    is_shifted = (4 if bits > 12 else 8) <= step <= 256 and peak + step != 2**bits
    if is_shifted and bits <= 16 <= most_bits:
        white, depth = 2**16 - step, f"{17 - step.bit_length()} bits at the top of 16"
    else:
        white, depth = 2**bits - 1, f"{bits}-bit"
    note(
        f"the file states no white level; its samples reach {peak:g}, so they are taken as "
        f"{depth} (white {white}). Pass --white if that is wrong"
    )
    return float(white)


_LOWEST_SATURATION, _BIN = 0.55, 0.001


def _pile(counts: np.ndarray) -> tuple[float, bool] | None:
    """The level of a spike that ends a filter's histogram, and whether values lead up to it."""
    near = np.convolve(counts, np.ones(5, int), "same")
    padded = np.pad(near, 5)
    above = np.append(np.cumsum(counts[::-1])[::-1][3:], [0] * 3)
    is_pile = (near > 3 * padded[:-10] + 8) & (near > 10 * above)
    if not is_pile.any():
        return None
    middle = int(np.argmax(near * is_pile))
    start = max(middle - 2, 0)
    top = start + int(np.argmax(counts[start : middle + 3]))
    is_led_up_to = np.count_nonzero(counts[max(top - 100, 0) : start]) >= 8
    return _LOWEST_SATURATION + top * _BIN, bool(is_led_up_to)


def estimate_saturation(frame: Frame) -> float | None:
    """The level under white at which a levelled frame's samples clip, if it shows one.

    Clipping piles samples up at the top of a filter's range. So does a flat colour without noise,
    but that has no values leading up to it, and another level in each filter.
    """
    samples = _rows(frame.pixels, 256)
    bright = samples >= _LOWEST_SATURATION
    if frame.has_layout:
        filters = _rows(frame.raw.indices, 256)
    else:
        filters = np.broadcast_to(np.arange(3) if samples.ndim == 3 else 0, samples.shape)
    if not bright.any() or np.ptp(samples) < 0.05:  # an even field is no highlight
        return None
    size = round((OVERSHOOT - _LOWEST_SATURATION) / _BIN)
    bins = (
        ((samples[bright].clip(max=2) - _LOWEST_SATURATION) / _BIN).astype(int).clip(max=size - 1)
    )
    counts = np.bincount(filters[bright].astype(int) * size + bins, minlength=8 * size)
    histograms = counts.reshape(-1, size)
    piles = [pile for histogram in histograms if histogram.any() and (pile := _pile(histogram))]
    levels = np.array([level for level, _ in piles])
    clipped = [
        level
        for level, is_led_up_to in piles
        if (is_led_up_to or np.sum(abs(levels - level) < 0.02) > 1)
        # No filter goes on rising far past the level at which another clips.
        and histograms[:, round((1.1 * level - _LOWEST_SATURATION) / _BIN) :].sum()
        < 0.01 * len(bins)
    ]
    return min(clipped) if clipped and min(clipped) < CLIP_LEVEL else None
