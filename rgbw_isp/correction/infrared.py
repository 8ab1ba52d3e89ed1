"""Separating the infrared that every filter of an RGB-IR sensor passes."""

from collections.abc import Callable

import numpy as np

from rgbw_isp.model.layouts import INFRARED, parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.mosaic_image import blur

# The widths of the blurs, in spacings of the sites that they average.
_GUIDE_SIGMA, _FIT_SIGMA = 0.45, 0.7
# The share of an I site's variance that is left in the infrared picture.
_NOISE_LEFT = 0.2


def _averager(sites: np.ndarray, spacings: float) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives a plane's local means over the sites of an (H, W) mask."""
    sigma = spacings / max(np.count_nonzero(sites) / sites.size, 0.01) ** 0.5
    share = blur(sites, sigma) + np.float32(1e-12)
    return lambda values: blur(values * sites, sigma) / share


def infrared_picture(raw: RawImage) -> np.ndarray:
    """The (H, W) infrared at every site.

    Locally it is fitted as a linear function of the commonest other filter, which has the same
    edges and more sites, as in "Guided Image Filtering".
    """
    counts = np.bincount(raw.indices[:96, :96].ravel(), minlength=INFRARED)[:INFRARED]
    index, samples = int(counts.argmax()), raw.samples
    guide_sites, sites = raw.indices == index, raw.indices == INFRARED
    guide = np.where(guide_sites, samples, _averager(guide_sites, _GUIDE_SIGMA)(samples))
    mean = _averager(sites, _FIT_SIGMA)
    level, infrared = mean(guide), mean(samples)
    read, shot = raw.noise_table[index]
    ridge = 4 * (read + shot * level.clip(min=0)) + np.float32(1e-4) * level**2 + np.float32(1e-9)
    spread = (mean(guide * guide) - level * level).clip(min=0)
    slope = ((mean(guide * samples) - level * infrared) / (spread + ridge)).clip(0, 1)
    return infrared + slope * (guide - level)


def without_infrared(raw: RawImage, infrared: np.ndarray, ceiling: float) -> RawImage:
    """The visible light alone, with the I sites missing. Samples from `ceiling` up stay clipped."""
    sites = raw.indices == INFRARED
    samples = np.where(raw.samples >= ceiling, raw.samples, raw.samples - infrared)
    # The infrared's shot noise stays in the samples, and its picture brings noise of its own.
    read, shot = raw.noise_table.T
    level = max(float(infrared.mean()), 0)
    read = read + shot * level + _NOISE_LEFT * (read[INFRARED] + shot[INFRARED] * level)
    noise = Noise(np.sqrt(read).tolist(), shot.tolist())
    return raw.replace(samples=samples, noise=noise).with_missing(sites)


def infrared_alone(raw: RawImage, infrared: np.ndarray) -> RawImage:
    """The infrared picture, as a monochrome sensor's mosaic."""
    read, shot = _NOISE_LEFT * raw.noise_table[INFRARED]
    mono = RawImage.under(parse_layout("mono"), infrared, noise=Noise(float(read) ** 0.5, shot))
    return mono.replace(vignetting=raw.vignetting)
