"""A 12-bit sensor with known flaws, and targets for it, made without the package's simulator."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr
from skimage.transform import ProjectiveTransform, warp

from rgbw_isp.color.chart import reference_colors
from rgbw_isp.model.layouts import FILTER_LETTERS, parse_layout, response_table

# From linear sRGB to the sensor's RGB, under two lights.
DAYLIGHT = np.array([[0.36, 0.17, 0.02], [0.10, 0.72, 0.18], [0.02, 0.15, 0.48]])
TUNGSTEN = np.array([[0.60, 0.22, 0.03], [0.16, 0.66, 0.10], [0.02, 0.10, 0.21]])
WHITE_RESPONSE = (0.8, 1.0, 0.7)
# Seven pairs of flats below saturation and two above it, as shares of it in the brightest filter.
FLAT_LEVELS = (0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.85, 1.6, 5)
FLAWLESS = dict.fromkeys(
    ("hot", "dead", "row_noise", "row_offsets", "column_offsets", "site_offsets"), 0
) | {"odd_row_gain": 0, "gain_spread": 0}


@dataclass
class BenchSensor:
    """Offsets and row noise are in read noises. `full_well` clips electrons, and `white` counts."""

    cfa: str = "kodak"
    shape: tuple[int, int] = (192, 256)
    black: float | tuple[float, ...] = 256
    white: int = 3900
    electrons_per_count: float = 0.8
    read_electrons: float = 3
    full_well: float = np.inf
    bend: float = 0
    hot: float = 5e-4
    dead: float = 2e-4
    row_noise: float = 0.4
    row_offsets: float = 0.3
    column_offsets: float = 0.4
    site_offsets: float = 0.5
    odd_row_gain: float = 0.02
    gain_spread: float = 0.007
    vignetting: float = 0
    seed: int = 0

    def __post_init__(self):
        fixed, self.rng = np.random.default_rng(self.seed), np.random.default_rng(self.seed + 1)
        layout, (height, width) = parse_layout(self.cfa), self.shape
        self.indices = layout.indices(height, width)
        self.responses = response_table(layout.filters, WHITE_RESPONSE)[self.indices]
        self.offsets = (self.read_electrons / self.electrons_per_count) * (
            self.row_offsets * fixed.standard_normal((height, 1))
            + self.column_offsets * fixed.standard_normal(width)
            + self.site_offsets * fixed.standard_normal(self.shape)
        ) + np.resize(self.black, 8)[self.indices]
        self.gains = 1 + self.gain_spread * fixed.standard_normal(self.shape)
        self.gains[1::2] *= 1 + self.odd_row_gain
        chance = fixed.random(self.shape)
        self.is_hot, self.is_dead = chance < self.hot, chance > 1 - self.dead
        self.gains[self.is_dead] = 0
        self.leak = self.is_hot * fixed.uniform(0.02, 1, self.shape)
        y, x = np.indices(self.shape) - (np.array(self.shape)[:, None, None] - 1) / 2
        squared = (x**2 + y**2) / (x**2 + y**2).max()
        # Red falls off a little faster than the rest.
        self.falloff = (1 + self.vignetting * squared * (1 + 0.2 * (self.indices == 0))) ** -2

    @property
    def defects(self):
        return self.is_hot | self.is_dead

    @property
    def temporal_read_electrons(self):
        return self.read_electrons * np.hypot(1, self.row_noise)

    def black_of(self, letter):
        """The mean offset of one filter's sites."""
        return self.offsets[self.indices == FILTER_LETTERS.index(letter)].mean()

    def shoot(self, rgb):
        """Counts for sensor RGB, on the scale where 1 saturates a site."""
        span = (self.white - np.mean(self.black)) * self.electrons_per_count
        light = (self.responses * rgb).sum(-1) * self.falloff * self.gains + self.leak
        # Drawn first, so that a flaw leaves the read noise as it was.
        read = self.rng.standard_normal(self.shape)
        read += self.row_noise * self.rng.standard_normal((self.shape[0], 1))
        electrons = np.minimum(self.rng.poisson(light * span), self.full_well)
        electrons = electrons * (1 - self.bend * electrons / span) + self.read_electrons * read
        counts = electrons / self.electrons_per_count + self.offsets
        return np.rint(counts).clip(0, self.white).astype(np.uint16)

    def darks(self, count=16):
        return np.stack([self.shoot(0) for _ in range(count)])

    def flats(self, levels=FLAT_LEVELS, each=2):
        lamp = DAYLIGHT.sum(1) / (self.responses @ DAYLIGHT.sum(1)).max()
        return np.stack([self.shoot(lamp * level) for level in levels for _ in range(each)])

    def chart(self, camera=DAYLIGHT, exposure=0.4):
        return self.shoot(chart_scene(self.shape)[0] @ camera.T * exposure)


def placed(picture, corners, shape, background=0.1):
    """The picture, drawn so that its own corners lie at these (x, y)."""
    height, width = picture.shape[:2]
    own = np.array([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5
    back = ProjectiveTransform.from_estimate(np.asarray(corners) - 0.5, own)
    shrink = np.sqrt(width * height) / np.sqrt(np.ptp(corners, axis=0).prod())
    soft = gaussian_filter(picture, (0.4 * shrink, 0.4 * shrink, 0))
    drawn = warp(soft, back, output_shape=shape, order=1, cval=np.nan, clip=False)
    return np.where(np.isnan(drawn), background, drawn).astype(np.float32)


def chart_scene(shape, corners=None, background=0.1):
    """A ColorChecker in linear sRGB, and the corners of its grid."""
    cells = np.full((4, 24, 6, 24, 3), 0.02)
    cells[:, 2:-2, :, 2:-2] = reference_colors().reshape(4, 1, 6, 1, 3)
    if corners is None:
        corners = np.array([[0.14, 0.15], [0.88, 0.17], [0.86, 0.85], [0.12, 0.82]]) * shape[::-1]
    return placed(cells.reshape(96, 144, 3), corners, shape, background), corners


def edge_scene(shape, sigma, degrees, dark=0.15, bright=0.6):
    """(H, W) light: an edge through the centre, blurred by a Gaussian of `sigma` pixels."""
    y, x = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    across = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    return dark + (bright - dark) * ndtr(across / sigma)


def gaussian_mtf50(sigma):
    return np.sqrt(np.log(2) / 2) / (np.pi * sigma)
