"""The upsampling methods. Each gives (C, 2H, 2W): a mosaic of the same tile, or three colours."""

import functools
from collections.abc import Callable

import numpy as np

from rgbw_isp.base.errors import check_choice
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.nn.packed import load_packed
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.reconstruct.learned.engine import fill_tile
from rgbw_isp.reconstruct.learned.settings import FastSettings
from rgbw_isp.reconstruct.tiles import run_tiled
from rgbw_isp.reconstruct.upsample.baselines import INTERPOLATIONS, by_phase, doubled
from rgbw_isp.reconstruct.upsample.study import cnn

LEARNED_METHODS = ("cnn", "best")
_UPRIGHT = (1,)


def _best(raw: RawImage, settings: FastSettings, progress: Progress) -> np.ndarray:
    device, even = choose_device(settings.device), raw.without_vignetting_gain()
    weights, report = settings.weights or shipped("best"), functools.partial(progress, "upsampling")
    if device == "cpu":
        fill = functools.partial(fill_tile, load_packed(weights, "upsampler"), even, _UPRIGHT)
        rgb = run_tiled(fill, raw.shape, report, scale=2)
    else:
        from rgbw_isp.nn.upsamplers import Upsampler
        from rgbw_isp.nn.weights import load_model
        from rgbw_isp.reconstruct.learned.on_gpu import run_batched

        network = load_model(weights, Upsampler, "best").to(device)
        rgb = run_batched(network, even, _UPRIGHT, report, scale=2)
    if raw.vignetting is not None:
        rgb *= doubled(raw.vignetting, "bilinear")
    return rgb


METHODS: dict[str, Callable[[RawImage, FastSettings, Progress], np.ndarray]] = {
    **{name: functools.partial(by_phase, name) for name in INTERPOLATIONS},
    "cnn": cnn,
    "best": _best,
}

check_method = functools.partial(check_choice, "upsampling method", METHODS)
