"""A photograph as a noisy sensor would have recorded it."""

from collections.abc import Sequence

import numpy as np
import torch

from rgbw_isp.cfa import CFA
from rgbw_isp.errors import InputError
from rgbw_isp.frame import Frame, Kind
from rgbw_isp.noise import Noise, NoiseLike
from rgbw_isp.ops import SensorNoise, mosaic
from rgbw_isp.patterns import Pattern, parse_pattern, response_table
from rgbw_isp.sensor.levels import READ_STAGES, apply_levels
from rgbw_isp.tags import Encoding, Tags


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
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype.kind != "f" or not np.isfinite(rgb).all():
        raise InputError(
            f"the scene must be finite floats of shape (H, W, 3), not {rgb.dtype} {rgb.shape}"
        )
    pattern = parse_pattern(cfa, seed) if isinstance(cfa, str) else cfa
    indices, responses = (
        pattern.indices(*rgb.shape[:2]),
        response_table(pattern.filters, white_response),
    )
    sensor, model = CFA(indices, responses), Noise.parse(noise)
    scene = torch.from_numpy(np.array(rgb, np.float32)).permute(2, 0, 1)[None]
    generator = torch.Generator().manual_seed(seed % 2**64)
    raw = SensorNoise(sensor, model)(mosaic(scene, sensor), generator)[0, 0].numpy()

    model = Noise(model.read[: len(responses)], model.shot[: len(responses)])
    tags = Tags(
        pattern=pattern, clips=clip, black=np.zeros((1, 1, 1)), white=np.ones(1), neutral=np.ones(3)
    )
    pixels = raw.clip(max=1) if clip else raw
    samples = Frame(
        Kind.SAMPLES,
        pixels,
        tags,
        encoding=encoding,
        indices=indices,
        responses=responses,
        noise=model,
    )
    return apply_levels(samples).replace(history=READ_STAGES)
