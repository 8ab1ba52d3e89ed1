"""A photograph as a noisy sensor would have recorded it."""

from collections.abc import Sequence

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.correction.levels import READ_STAGES, apply_levels
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.layouts import Layout, parse_layout
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.model.profile import Encoding, SensorProfile, Shot
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.simulation.flaws import Flaws


def check_scene(rgb: np.ndarray) -> None:
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype.kind != "f" or not np.isfinite(rgb).all():
        raise InputError(
            f"the scene must be finite floats of shape (H, W, 3), not {rgb.dtype} {rgb.shape}"
        )


def sense(rgb: np.ndarray, layout: Layout, white_response: Sequence[float] | None) -> RawImage:
    """The noise-free mosaic of (H, W, 3) colours."""
    blank = RawImage.under(layout, rgb[..., 0], white_response)
    return blank.replace(samples=blank.sensed(np.moveaxis(rgb, -1, 0)))


def add_noise(raw: RawImage, noise: Noise, seed: int) -> RawImage:
    filters, samples = len(raw.responses), raw.samples
    if any(noise.read + noise.shot):
        import torch  # here, so that upsampling needs it only to add noise

        from rgbw_isp.ops import SensorNoise
        from rgbw_isp.ops.cfa import CFA

        layer = SensorNoise(CFA(raw.indices, raw.responses), noise)
        generator = torch.Generator().manual_seed(seed % 2**64)
        samples = layer(torch.from_numpy(samples)[None, None], generator)[0, 0].numpy()
    return raw.replace(samples=samples, noise=Noise(noise.read[:filters], noise.shot[:filters]))


def made_frame(raw: RawImage, shot: Shot, clips: bool, encoding: Encoding = "linear") -> Frame:
    """A made mosaic, as `read_raw` would have given it."""
    sensor = SensorProfile(layout=raw.layout, black=0, white=1)
    frame = Frame(Kind.SAMPLES, raw, sensor, shot, encoding=encoding, clips=clips)
    return apply_levels(frame).replace(history=READ_STAGES)


def clipped(raw: RawImage) -> RawImage:
    return raw.replace(samples=raw.samples.clip(max=1))


def simulate(
    rgb: np.ndarray,
    cfa: str | Layout = "random",
    noise: NoiseLike = "paper",
    *,
    seed: int = 0,
    white_response: Sequence[float] | None = None,
    encoding: Encoding = "srgb",
    clip: bool = False,
    flaws: Flaws | str | None = None,
) -> Frame:
    """Mosaic (H, W, 3) floats in 0..1 and add noise.

    `encoding` says what the values are, so that processing encodes them exactly once. With
    `clip`, samples stop at white, as a real sensor's do. `flaws` is a `Flaws`, or the words of
    `--flaws`. The frame does not say which flaws it has.

    >>> frame = simulate(np.full((2, 2, 3), [0.5, 0.25, 0.125]), "rggb", "none")
    >>> frame.data.tolist()
    [[0.5, 0.25], [0.25, 0.125]]
    """
    check_scene(rgb)
    layout = parse_layout(cfa, seed) if isinstance(cfa, str) else cfa
    raw = sense(rgb, layout, white_response)
    if flaws:
        flaws = Flaws.parse(flaws)
        raw = flaws.read_out(add_noise(flaws.collected(raw, rgb), Noise.parse(noise), seed), seed)
    else:
        raw = add_noise(raw, Noise.parse(noise), seed)
    return made_frame(clipped(raw) if clip else raw, Shot(neutral=np.ones(3)), clip, encoding)
