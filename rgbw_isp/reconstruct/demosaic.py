"""`demosaic` for tensors and arrays."""

import os
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.calibration.noise import estimate_noise
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.linear import check_arguments
from rgbw_isp.reconstruct.methods import check_method, reconstruct
from rgbw_isp.reconstruct.paper.recipe import PaperRecipe
from rgbw_isp.reconstruct.settings import Capture, Settings

Array = TypeVar("Array", Tensor, np.ndarray)


def _to_numpy(values: Any, dtype: torch.dtype = torch.float32) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.detach().to("cpu", dtype).numpy()
    return np.asarray(values, bool if dtype == torch.bool else np.float32)


def demosaic(
    raw: Array,
    cfa: CFA,
    method: str = "dip",
    *,
    noise: NoiseLike = "auto",
    missing: Tensor | np.ndarray | None = None,
    effort: float = 1.0,
    grain: float = 0.0,
    seed: int = 0,
    device: str | torch.device | None = None,
    weights: str | os.PathLike[str] | None = None,
    save_fit: str | os.PathLike[str] | None = None,
    paper: PaperRecipe | None = None,
    progress: Progress = silent,
) -> Array:
    """Denoised colours from a mosaic: (N, 1, H, W) to (N, 3, H, W), or (H, W) to (H, W, 3).

    The result has the type, dtype and device of `raw`; it is not clipped and has no gradient.
    `noise` is estimated for each image unless given. `missing` marks sites to ignore.
    docs/demosaicing.md describes the methods and their settings.
    """
    check_arguments(cfa)
    check_method(method)
    if not (raw.is_floating_point() if isinstance(raw, Tensor) else raw.dtype.kind == "f"):
        raise InputError(f"raw must be floats with black at 0 and white at 1, not {raw.dtype}")
    if raw.ndim != 2 and (raw.ndim != 4 or raw.shape[1] != 1):
        raise InputError(f"raw must be (N, 1, H, W) or (H, W), not {tuple(raw.shape)}")
    images: np.ndarray = _to_numpy(raw)[None] if raw.ndim == 2 else _to_numpy(raw)[:, 0]
    if cfa.shape not in (images.shape, images.shape[1:], (1, *images.shape[1:])):
        raise InputError(f"the CFA is {tuple(cfa.shape)}, but raw is {tuple(raw.shape)}")
    layouts = np.broadcast_to(cfa.indices.cpu().numpy(), images.shape)
    responses = _to_numpy(cfa.responses)
    masks = None
    if missing is not None:
        masks = np.broadcast_to(_to_numpy(missing, torch.bool), raw.shape).reshape(images.shape)
        images = np.where(masks, 0, images)
    if not np.isfinite(images).all():
        raise InputError("raw holds NaN or infinity: mark such sites with missing=")
    check_magnitude("raw", images)

    place = str(device or (raw.device if isinstance(raw, Tensor) else "auto"))
    settings = Settings(
        effort=effort,
        grain=grain,
        seed=seed,
        device=place,
        weights=None if weights is None else Path(weights),
        save_fit=None if save_fit is None else Path(save_fit),
        paper=paper or PaperRecipe(),
        progress=progress,
    )
    rgb = np.empty((len(images), 3, *images.shape[1:]), np.float32)
    for number in range(len(images) if images.size else 0):
        image = images[number]
        indices = layouts[number]
        mask = None if masks is None else masks[number]
        blind = isinstance(noise, str) and noise == "auto"
        model = estimate_noise(image, indices, responses, mask) if blind else Noise.parse(noise)
        table = model.table(len(responses), int(indices.max()) + 1)
        rgb[number] = reconstruct(method, Capture(image, indices, responses, table, mask), settings)
    rgb = np.ascontiguousarray(np.moveaxis(rgb[0], 0, -1)) if raw.ndim == 2 else rgb
    return (
        torch.from_numpy(rgb).to(raw)
        if isinstance(raw, Tensor)
        else rgb.astype(raw.dtype, copy=False)
    )
