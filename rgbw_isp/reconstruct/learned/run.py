"""The methods that use a network: `fast` a small one as trained, `dip` a larger one fitted."""

import functools
from pathlib import Path

import numpy as np

from rgbw_isp.base.devices import own_autograd
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import load_network, save_network
from rgbw_isp.ops.sites import Sites
from rgbw_isp.reconstruct.learned.fit import fit
from rgbw_isp.reconstruct.learned.fit_data import SMALLEST_SIDE
from rgbw_isp.reconstruct.learned.settings import DipSettings, FastSettings
from rgbw_isp.reconstruct.tiles import run_tiled

_SYMMETRIES = [0, 7, 3, 4, 1, 6, 2, 5]
# Averaging over symmetries stops once it has cost this many pixels' worth of passes.
_AVERAGING_PIXELS = 3_200_000


def _apply(network: Network, raw: RawImage, passes: int, progress: Progress) -> np.ndarray:
    device = network.head.weight.device
    with own_autograd(device):
        return run_tiled(
            lambda box: network.averaged(Sites.of(raw, box, device), _SYMMETRIES[:passes]),
            raw.shape,
            functools.partial(progress, "demosaicing"),
        )


def fast(raw: RawImage, settings: FastSettings, progress: Progress) -> np.ndarray:
    network = load_network(settings.weights or shipped("fast"))
    return _apply(network.to(choose_device(settings.device)), raw, 1, progress)


def fitted_network(raw: RawImage, settings: DipSettings, progress: Progress) -> Network:
    device = choose_device(settings.device)
    with own_autograd(device):
        network = load_network(settings.weights or shipped("dip")).to(device)
        if settings.effort and min(raw.shape) >= SMALLEST_SIDE:
            fit(network, raw, settings, progress)
    if settings.save_fit:
        save_network(Path(settings.save_fit), network)
    return network


def dip(raw: RawImage, settings: DipSettings, progress: Progress) -> np.ndarray:
    passes = max(1, int(settings.effort * _AVERAGING_PIXELS / raw.samples.size))
    return _apply(fitted_network(raw, settings, progress), raw, passes, progress)
