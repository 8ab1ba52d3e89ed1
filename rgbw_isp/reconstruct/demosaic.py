"""`demosaic` for tensors and arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.base.limits import check_magnitude
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.calibration.noise import estimate_noise
from rgbw_isp.model.layouts import IndexMap
from rgbw_isp.model.noise import Noise, NoiseLike
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.mosaic import has_color_table
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.linear import check_arguments
from rgbw_isp.reconstruct.methods import ALL_SETTINGS, check_method
from rgbw_isp.reconstruct.paper.recipe import PaperRecipe
from rgbw_isp.reconstruct.run import reconstruct, settings_for


def _to_numpy(values: Any, dtype: torch.dtype = torch.float32) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.detach().to("cpu", dtype).numpy()
    return np.asarray(values, bool if dtype == torch.bool else np.float32)


def demosaic[Array: (Tensor, np.ndarray)](
    raw: Array,
    cfa: CFA,
    method: str = "dip",
    *,
    noise: NoiseLike = "auto",
    missing: Tensor | np.ndarray | None = None,
    paper: PaperRecipe | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Array:
    """Denoised colours from a mosaic: (N, 1, H, W) to (N, 3, H, W), or (H, W) to (H, W, 3).

    The result has the type, dtype and device of `raw`; it is not clipped and has no gradient.
    `noise` is estimated for each image unless given. `missing` marks sites to ignore. `settings`
    are the method's own, such as `effort`, `grain`, `seed`, `device`, `weights` and `save_fit`,
    and those of other methods are ignored. `paper` holds the settings of `dip-paper` in one value.

    >>> rgb = demosaic(np.full((8, 8), 0.5), CFA.named("kodak", 8, 8), "classic", noise=0.01)
    >>> rgb.shape, rgb[4, 4].round(3).tolist()
    ((8, 8, 3), [0.5, 0.5, 0.5])
    """
    for key in settings:
        check_choice("setting", ALL_SETTINGS, key)
    check_arguments(cfa)
    if not has_color_table(cfa.responses):
        raise InputError(
            "demosaicing needs 3 bands and at most 16 filters, "
            f"not a table of {tuple(cfa.responses.shape)}"
        )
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

    home = raw.device if isinstance(raw, Tensor) else "auto"
    place = settings.get("device") or (paper.device if paper and paper.device != "auto" else home)
    chosen = settings_for(
        method, (vars(paper) if paper else {}) | settings | {"device": str(place)}
    )
    rgb = np.empty((len(images), 3, *images.shape[1:]), np.float32)
    for number in range(len(images) if images.size else 0):
        indices, mask = layouts[number], None if masks is None else masks[number]
        image = RawImage(images[number], IndexMap(indices), indices, responses, missing=mask)
        blind = noise is None or (isinstance(noise, str) and noise == "auto")
        image = image.replace(noise=estimate_noise(image) if blind else Noise.parse(noise))
        rgb[number] = reconstruct(method, image, chosen, progress)
    rgb = np.ascontiguousarray(np.moveaxis(rgb[0], 0, -1)) if raw.ndim == 2 else rgb
    if isinstance(raw, Tensor):
        return torch.from_numpy(rgb).to(raw)
    return rgb.astype(raw.dtype, copy=False)
