"""The methods that use a network: `fast` a small one as trained, `dip` a larger one fitted."""

import functools

import numpy as np

from rgbw_isp.base.devices import choose_device, own_autograd
from rgbw_isp.nn.weights import SHIPPED, load_network, save_network
from rgbw_isp.reconstruct.learned.fit import fit
from rgbw_isp.reconstruct.learned.fit_data import SMALLEST_SIDE
from rgbw_isp.reconstruct.learned.inference import predict, sites_in
from rgbw_isp.reconstruct.settings import Capture, Settings
from rgbw_isp.reconstruct.tiles import run_tiled

_SYMMETRIES = [0, 7, 3, 4, 1, 6, 2, 5]
# Averaging over symmetries stops once it has cost this many pixels' worth of passes.
_AVERAGING_PIXELS = 3_200_000


def demosaic_with_network(method: str, capture: Capture, settings: Settings) -> np.ndarray:
    device, effort = choose_device(settings.device), settings.effort if method == "dip" else 0
    with own_autograd(device):
        network = load_network(settings.weights or SHIPPED[method]).to(device)
        if effort and min(capture.raw.shape) >= SMALLEST_SIDE:
            fit(network, capture, effort, settings.seed, device, settings.progress)
        if settings.save_fit:
            save_network(settings.save_fit, network)
        symmetries = _SYMMETRIES[: max(1, int(effort * _AVERAGING_PIXELS / capture.raw.size))]
        return run_tiled(
            lambda box: predict(network, sites_in(capture, box, device), symmetries),
            capture.raw.shape,
            functools.partial(settings.progress, "demosaicing"),
        )
