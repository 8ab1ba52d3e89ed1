"""A photograph as a noisy sensor would have recorded it."""

from collections.abc import Sequence

import numpy as np
import torch

from rgbw_isp.base.errors import InputError
from rgbw_isp.correction.levels import READ_STAGES, apply_levels
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.layouts import Pattern, parse_pattern, response_table
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.model.profile import Encoding, Tags
from rgbw_isp.ops import SensorNoise, mosaic
from rgbw_isp.ops.cfa import CFA


def check_scene(rgb: np.ndarray) -> None:
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype.kind != "f" or not np.isfinite(rgb).all():
        raise InputError(
            f"the scene must be finite floats of shape (H, W, 3), not {rgb.dtype} {rgb.shape}"
        )


def add_noise(
    raw: np.ndarray, indices: np.ndarray, responses: np.ndarray, noise: Noise, seed: int
) -> np.ndarray:
    if not any(noise.read + noise.shot):
        return raw
    layer = SensorNoise(CFA(indices, responses), noise)
    generator = torch.Generator().manual_seed(seed % 2**64)
    return layer(torch.from_numpy(raw)[None, None], generator)[0, 0].numpy()


def raw_frame(
    pixels: np.ndarray,
    tags: Tags,
    indices: np.ndarray,
    responses: np.ndarray,
    noise: Noise | None,
    encoding: Encoding,
) -> Frame:
    """A made mosaic, as `read_raw` would have given it."""
    noise = noise and Noise(noise.read[: len(responses)], noise.shot[: len(responses)])
    samples = Frame(
        Kind.SAMPLES,
        pixels,
        tags,
        encoding=encoding,
        indices=indices,
        responses=responses,
        noise=noise,
    )
    return apply_levels(samples.retag(black=np.zeros((1, 1, 1)), white=np.ones(1))).replace(
        history=READ_STAGES
    )


def simulate(
    rgb: np.ndarray,
    cfa: str | Pattern = "random",
    noise: NoiseLike = "paper",
    *,
    seed: int = 0,
    white_response: Sequence[float] | None = None,
    encoding: Encoding = "srgb",
    clip: bool = False,
) -> Frame:
    """Mosaic (H, W, 3) floats in 0..1 and add noise.

    `encoding` says what the values are, so that processing encodes them exactly once. With
    `clip`, samples stop at white, as a real sensor's do.
    """
    check_scene(rgb)
    pattern = parse_pattern(cfa, seed) if isinstance(cfa, str) else cfa
    indices = pattern.indices(*rgb.shape[:2])
    responses = response_table(pattern.filters, white_response)
    model = Noise.parse(noise)
    scene = torch.from_numpy(
        np.require(rgb, np.float32, "W")
        if min(rgb.strides) > 0
        else rgb.astype(np.float32, order="C")
    )
    clean = mosaic(scene.permute(2, 0, 1)[None], CFA(indices, responses))[0, 0].numpy()
    raw = add_noise(clean, indices, responses, model, seed)
    tags = Tags(pattern=pattern, clips=clip, neutral=np.ones(3))
    return raw_frame(raw.clip(max=1) if clip else raw, tags, indices, responses, model, encoding)
