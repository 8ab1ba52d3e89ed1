"""The methods that use a network: `fast` a small one as trained, `dip` a larger one fitted.

On a CPU, only the fit needs PyTorch, so it is imported late.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rgbw_isp.base.progress import Progress
from rgbw_isp.base.threads import Background
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.gpu import choose_device
from rgbw_isp.nn.packed import load_packed
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.reconstruct.learned.engine import fill_tile
from rgbw_isp.reconstruct.learned.inputs import network_input
from rgbw_isp.reconstruct.learned.patches import SMALLEST_SIDE, estimate_patches
from rgbw_isp.reconstruct.learned.settings import DipSettings, FastSettings
from rgbw_isp.reconstruct.tiles import run_tiled

if TYPE_CHECKING:
    from rgbw_isp.nn.demosaicer import Network

# TIFF orientations, in an order in which the first few differ most.
_ORIENTATIONS = (1, 7, 3, 5, 2, 8, 4, 6)
# Averaging over orientations stops once it has cost this many pixels' worth of passes.
_AVERAGING_PIXELS = 1_600_000


def apply_network(
    weights: Any,
    raw: RawImage,
    device: str,
    orientations: Sequence[int],
    progress: Callable[[int, int], None],
) -> np.ndarray:
    """The mean of the (3, H, W) colours from turned copies. `weights` is a file or a module."""
    raw, cast = network_input(weights, raw)
    if device == "cpu":
        fill = functools.partial(fill_tile, load_packed(weights, "demosaicer"), raw, orientations)
        rgb = run_tiled(fill, raw.shape, progress)
    else:
        from rgbw_isp.nn.weights import load_network
        from rgbw_isp.reconstruct.learned.on_gpu import run_batched

        rgb = run_batched(load_network(weights).to(device), raw, orientations, progress)
    if cast is not None:
        rgb *= cast[:, None, None]
    return rgb


def fast(raw: RawImage, settings: FastSettings, progress: Progress) -> np.ndarray:
    device, weights = choose_device(settings.device), settings.weights or shipped("fast")
    report = functools.partial(progress, "demosaicing")
    return apply_network(weights, raw, device, _ORIENTATIONS[:1], report)


def fitted_network(raw: RawImage, settings: DipSettings, progress: Progress) -> "Network":
    """The network as fitted to this frame, or as it is if the frame is too small to fit."""
    weights = settings.weights or shipped("dip")
    raw, _ = network_input(weights, raw)
    fits = settings.effort and min(raw.shape) >= SMALLEST_SIDE
    with Background() as background:
        # The first estimate is made while PyTorch is being imported.
        if fits:
            packed = load_packed(weights, "demosaicer")
            patches = background.submit(estimate_patches, packed, raw, settings.seed)
        from rgbw_isp.nn.weights import load_network, save_network
        from rgbw_isp.reconstruct.learned.fit import fit

    network = (
        fit(weights, raw, patches.result(), settings, progress) if fits else load_network(weights)
    )
    if settings.save_fit:
        save_network(Path(settings.save_fit), network)
    return network


def dip(raw: RawImage, settings: DipSettings, progress: Progress) -> np.ndarray:
    device, weights = choose_device(settings.device), settings.weights or shipped("dip")
    if settings.effort or settings.save_fit:
        weights = fitted_network(raw, settings, progress)
    passes = max(1, int(settings.effort * _AVERAGING_PIXELS / raw.samples.size))
    report = functools.partial(progress, "demosaicing")
    return apply_network(weights, raw, device, _ORIENTATIONS[:passes], report)
