"""The sensor on which benchmarks/flaws.py measures, and its score."""

import numpy as np
from scipy.ndimage import gaussian_filter

from rgbw_isp import Frame, Kind, SensorProfile, cpsnr
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.simulation.flaws import Flaws

SCALE = 0.4 * np.array([0.55, 1, 0.65], np.float32)
WHITE_RESPONSE = (0.8, 1.0, 0.7)
BLACK, WHITE, READ_ELECTRONS = 256, 4095, 3


def light_of(photo):
    return gaussian_filter(photo**2.2, (0.45, 0.45, 0)) * SCALE


def star_field(side, spacing=16, sigma=0.65):
    """Gaussian stars of many colours, from faint to near white, and their (n, 2) nearest sites."""
    rng, cells = np.random.default_rng(0), side // spacing
    steps = np.arange(spacing) - spacing // 2
    down, across = np.exp(
        -0.5 * ((steps - rng.uniform(-0.5, 0.5, (2, cells, cells, 1))) / sigma) ** 2
    )
    peaks = np.exp(rng.uniform(np.log(0.02), np.log(0.95), (cells, cells, 1)))
    colors = peaks * SCALE / SCALE.max() * rng.uniform(0.7, 1, (cells, cells, 3))
    light = 0.005 + np.einsum("ijy,ijx,ijc->iyjxc", down, across, colors).reshape(side, side, 3)
    # Rolling each row of stars by its own amount puts them on every place in a tile.
    shifts = rng.integers(-3, 4, (cells, 2))
    bands = light.reshape(cells, spacing, side, 3)
    light = np.vstack([np.roll(band, by, (0, 1)) for band, by in zip(bands, shifts, strict=True)])
    places = np.moveaxis(np.indices((cells, cells)), 0, -1) * spacing + spacing // 2
    return light.astype(np.float32), (places + shifts[:, None]).reshape(-1, 2)


def capture(light, cfa, electrons, flaws=None, seed=0):
    """12-bit samples that state only their layout and levels. `electrons` fill a site."""
    flaws, layout, rng = flaws or Flaws(), parse_layout(cfa), np.random.default_rng(seed)
    noise = Noise(READ_ELECTRONS / electrons, 1 / electrons)
    raw = RawImage.under(layout, light[..., 0], WHITE_RESPONSE, noise)
    ideal = raw.replace(samples=(raw.responses[raw.indices] * light).sum(-1))
    signal = flaws.collected(ideal, light).samples
    # Drawn first, so that a flaw leaves the read noise as it was.
    read = READ_ELECTRONS * rng.standard_normal(signal.shape)
    noisy = ((read + rng.poisson(signal * electrons)) / electrons).astype(np.float32)
    samples = flaws.read_out(raw.replace(samples=noisy), seed).samples
    counts = np.rint(BLACK + samples * (WHITE - BLACK)).clip(0, WHITE).astype(np.uint16)
    sensor = SensorProfile(layout=layout, black=BLACK, white=WHITE)
    return Frame(Kind.SAMPLES, RawImage.under(layout, counts), sensor, history=("read",))


def score(light, rgb):
    """CPSNR after the best colour matrix, the inverse scaling and a gamma of 2.2."""
    truth, found = (image.reshape(-1, 3).astype(float) for image in (light, rgb))
    found = found @ np.linalg.solve(found.T @ found, found.T @ truth)
    shown = ((image / SCALE).clip(0, 1) ** (1 / 2.2) for image in (truth, found))
    return float(cpsnr(*(image.reshape(light.shape) for image in shown)))
