"""A 12-bit camera with flaws, whose frames state nothing but their layout and levels."""

import functools

import numpy as np
from samples import photo
from scipy.ndimage import gaussian_filter

from rgbw_isp import Frame, Kind, Noise, Pipeline, SensorProfile
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.simulation.flaws import Flaws

CAST, WHITE_RESPONSE = np.array([0.55, 1, 0.65], "f4"), (0.8, 1.0, 0.7)
CORRECTIONS = "repair_defects", "correct_readout", "correct_filters"


def through_lens(scene):
    """Sensor RGB for an (H, W) grey scene or an (H, W, 3) one."""
    return gaussian_filter(np.atleast_3d(scene) * CAST, (0.45, 0.45, 0)).astype("f4")


@functools.cache
def lit_photo(height=256, width=320):
    return through_lens(0.38 * photo(height, width) ** 2.2)


@functools.cache
def smooth_light(height=256, width=320):
    """Soft patches of many colours."""
    field = gaussian_filter(np.random.default_rng(0).normal(size=(height, width, 3)), (14, 14, 0))
    return through_lens(0.1 * np.exp(0.35 * field / field.std()))


def shoot(light, cfa, flaws="", electrons=3000, seed=0, white_response=WHITE_RESPONSE):
    flaws, layout = Flaws.parse(flaws) if flaws else Flaws(), parse_layout(cfa)
    raw = RawImage.under(layout, light[..., 0], white_response, Noise(3 / electrons))
    ideal = raw.replace(samples=(raw.responses[raw.indices] * light).sum(-1))
    signal, rng = flaws.collected(ideal, light).samples, np.random.default_rng(seed)
    noisy = (rng.normal(0, 3, signal.shape) + rng.poisson(signal * electrons)) / electrons
    samples = flaws.read_out(raw.replace(samples=noisy), seed).samples
    counts = np.rint(256 + samples * 3839).clip(0, 4095).astype("u2")
    sensor = SensorProfile(layout=layout, black=256, white=4095)
    return Frame(Kind.SAMPLES, RawImage.under(layout, counts), sensor, history=("read",))


def corrected(frame, **changes):
    return Pipeline().configure(**changes).run(frame, until="correct_filters")


def developed(frame, method="classic", *without, **changes):
    pipeline = Pipeline().configure(demosaic={"method": method}, **changes).remove(*without)
    return pipeline.run(frame, until="demosaic").data
