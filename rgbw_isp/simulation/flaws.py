"""The flaws of a real sensor, to add to a simulated one."""

import enum
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import Field

from rgbw_isp.base.errors import check_choice
from rgbw_isp.base.parameters import Parameters
from rgbw_isp.model.layouts import INFRARED, WHITE
from rgbw_isp.model.maps import interpolate
from rgbw_isp.model.raw_image import RawImage

# The strengths of an ordinary sensor's flaws, by the names that `--flaws` takes.
USUAL_FLAWS: dict[str, dict[str, float]] = {
    "defects": {"hot_sites": 5e-4, "dead_sites": 1e-4},
    "banding": {"row_noise": 0.4, "column_noise": 0.4},
    "gains": {"odd_row_gain": 0.02, "gain_spread": 0.007},
    "crosstalk": {"crosstalk": 0.02},
    "white_error": {"white_error": 0.06},
    "infrared": {"infrared": 1.6},
}
# Other surfaces reflect up to this share of the infrared that leaves do, in patches this wide.
_INFRARED_ELSEWHERE, _PATCH = 0.1875, 48


class _Stream(enum.IntEnum):
    """Each pattern has random numbers of its own, so that adding one flaw moves no other."""

    GAINS = 1
    HOT = 2
    DEAD = 3
    BAD_COLUMNS = 4
    COLUMNS = 5
    ROWS = 6
    INFRARED = 7


class Flaws(Parameters):
    """How a sensor departs from the ideal one. Every flaw is off by default.

    `serial_number` seeds the patterns that stay the same in every shot of a sensor. Levels are on
    the scale where black is 0 and white is 1.

    >>> flaws = Flaws.parse(["banding", "hot_sites=0.01"])
    >>> flaws.row_noise, int(flaws.defects((100, 100)).sum())
    (0.4, 100)
    """

    title = "flaws"

    hot_sites: float = Field(default=0, ge=0, le=0.1)  # a share of all sites
    dead_sites: float = Field(default=0, ge=0, le=0.1)
    bad_columns: int = Field(default=0, ge=0)  # how many; they are dead and hot in turn
    row_noise: float = Field(default=0, ge=0, le=100)  # in read noises; new in every shot
    column_noise: float = Field(default=0, ge=0, le=100)  # in read noises; fixed
    odd_row_gain: float = Field(default=0, gt=-1, le=1)  # it makes a Bayer array's greens unequal
    gain_spread: float = Field(default=0, ge=0, le=0.2)  # between sites
    crosstalk: float = Field(default=0, ge=0, le=0.2)  # the share from each of four neighbours
    white_error: float = Field(default=0, ge=0, le=1)  # the most that a colour puts W off by
    white_offset: float = Field(default=0, ge=-1, le=1)
    infrared: float = Field(default=0, ge=0, le=100)  # from leaves, as a multiple of their green
    cut_at_black: bool = False
    saturation: float = Field(default=1, gt=0, le=1)
    serial_number: int = Field(default=0, ge=0)

    @classmethod
    def parse(cls, words: "Flaws | str | Iterable[str]") -> "Flaws":
        """From `all`, names in `USUAL_FLAWS` and `KEY=VALUE`s, in a list or between commas."""
        if isinstance(words, Flaws):
            return words
        values: dict[str, Any] = {}
        for word in (words if isinstance(words, str) else ",".join(words)).split(","):
            name, has_value, value = word.lower().partition("=")
            name = name.strip().replace("-", "_")
            if has_value:
                values[name] = value.strip()
                continue
            check_choice("flaw", ["all", *USUAL_FLAWS], name)
            for group in USUAL_FLAWS if name == "all" else [name]:
                values |= USUAL_FLAWS[group]
        return cls.from_config(values)

    def _fixed(self, stream: _Stream) -> np.random.Generator:
        return np.random.default_rng((self.serial_number, 2, stream))

    def _scattered(self, stream: _Stream, share: float, shape: tuple[int, ...]) -> np.ndarray:
        """An (H, W) plane that is 0 but at this share of the sites, where it is 0.1 to 1."""
        rng, plane = self._fixed(stream), np.zeros(shape, np.float32)
        sites = rng.choice(plane.size, round(share * plane.size), replace=False)
        plane.flat[sites] = rng.uniform(0.1, 1, len(sites))
        return plane

    def _hot_and_dead(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The signal that each site collects without light, and a mask of the blind ones."""
        hot = self._scattered(_Stream.HOT, self.hot_sites, shape)
        dead = self._scattered(_Stream.DEAD, self.dead_sites, shape) > 0
        columns = self._fixed(_Stream.BAD_COLUMNS).permutation(shape[1])[: self.bad_columns]
        dead[:, columns[::2]], hot[:, columns[1::2]] = True, 0.5
        return hot, dead

    def defects(self, shape: tuple[int, ...]) -> np.ndarray:
        """The (H, W) mask of this sensor's hot and dead sites."""
        hot, dead = self._hot_and_dead(shape)
        return (hot > 0) | dead

    def infrared_light(self, rgb: np.ndarray) -> np.ndarray:
        """The (H, W) infrared of a scene in sensor RGB. Greens and yellows count as leaves."""
        red, green, blue = np.moveaxis(rgb.clip(min=0), -1, 0)
        leaves = np.clip(4 * (green - blue) / (red + green + blue + 1e-6) - 0.55, 0, 1)
        leaves *= np.clip(3 * (green - red) / (green + red + 1e-6), 0, 1)
        rows, columns = (np.arange(size) / _PATCH for size in green.shape)
        grid = self._fixed(_Stream.INFRARED).random((int(rows[-1]) + 2, int(columns[-1]) + 2, 1))
        elsewhere = _INFRARED_ELSEWHERE * interpolate(grid, rows, columns)[..., 0]
        return (self.infrared * green * (leaves + (1 - leaves) * elsewhere)).astype(np.float32)

    def collected(self, ideal: RawImage, rgb: np.ndarray) -> RawImage:
        """What the sites collect, before noise, where an ideal sensor's see (H, W, 3) `rgb`."""
        signal, is_white = ideal.samples.astype(np.float32), ideal.indices == WHITE
        if self.white_error:
            red, green, blue = np.moveaxis(rgb.clip(min=0), -1, 0)
            # Periodic in the colour, so that no mix of R, G and B can stand for it.
            phase = 2 * np.pi * (2 * red - blue) / (red + green + blue + 1e-6)
            signal *= 1 + self.white_error * np.sin(phase) * is_white
        if self.infrared:
            # A sensor with I sites has no filter that blocks infrared.
            signal += self.infrared_light(rgb) * (is_white | (INFRARED in ideal.layout.used))
        if self.crosstalk:
            wide = np.pad(signal, 1, "reflect")
            around = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]
            signal += self.crosstalk * (around - 4 * signal)
        signal[1::2] *= 1 + self.odd_row_gain
        spread = self._fixed(_Stream.GAINS).standard_normal(signal.shape, np.float32)
        signal *= 1 + self.gain_spread * spread
        hot, dead = self._hot_and_dead(signal.shape)
        return ideal.replace(samples=np.where(dead, 0, signal + hot))

    def read_out(self, noisy: RawImage, seed: int) -> RawImage:
        """What the sensor gives for a `collected` mosaic with its noise. `seed` picks the shot."""
        read = np.sqrt(noisy.noise_table[noisy.layout.used, 0].mean())
        shot = np.random.default_rng((seed % 2**64, 3, _Stream.ROWS))
        rows = self.row_noise * shot.standard_normal(noisy.shape[0])
        columns = self.column_noise * self._fixed(_Stream.COLUMNS).standard_normal(noisy.shape[1])
        samples = noisy.samples + (read * (rows[:, None] + columns)).astype(np.float32)
        samples += np.float32(self.white_offset) * (noisy.indices == WHITE)
        if self.cut_at_black:
            samples = samples.clip(min=0)
        if self.saturation < 1:
            samples = samples.clip(max=self.saturation)
        return noisy.replace(samples=samples)
