"""The methods that use the network: `fast` as it was trained, `dip` fitted to the frame."""

import functools

import numpy as np

from rgbw_isp.demosaicing.capture import Capture, Settings
from rgbw_isp.demosaicing.fit import SMALLEST_SIDE, fit
from rgbw_isp.demosaicing.inference import predict, run_tiled, sites_in
from rgbw_isp.demosaicing.weights import load_network, save_network
from rgbw_isp.devices import choose_device, own_autograd

_STEPS = 200
_SYMMETRIES = [0, 7, 3, 4, 1, 6, 2, 5]
# Averaging over symmetries stops once it has cost this many pixels' worth of passes.
_AVERAGING_PIXELS = 3_200_000


def demosaic_with_network(capture: Capture, settings: Settings, *, fitted: bool) -> np.ndarray:
    device = choose_device(settings.device)
    with own_autograd(device):
        network, symmetries = load_network(settings.weights).to(device), _SYMMETRIES[:1]
        if fitted:
            steps = round(_STEPS * settings.effort)
            if steps and min(capture.raw.shape) >= SMALLEST_SIDE:
                fit(network, capture, steps, settings.seed, device, settings.progress)
            symmetries = _SYMMETRIES[
                : max(1, int(settings.effort * _AVERAGING_PIXELS / capture.raw.size))
            ]
        if settings.save_fit:
            save_network(settings.save_fit, network)
        return run_tiled(
            lambda box: predict(network, sites_in(capture, box, device), symmetries),
            capture.raw.shape,
            functools.partial(settings.progress, "demosaicing"),
        )
