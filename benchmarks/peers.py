"""Other people's demosaicers and measures, as functions of NumPy arrays.

    pip install ".[benchmarks]" && pip install --no-deps demosaicnet piq

Those two ask for packages that the parts used here never call, so stand-ins take their place.
"""

import functools
import importlib
import importlib.util
import sys
import types
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch


def _import_without(name, stand_ins):
    sys.modules.update(stand_ins)
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(name)
    finally:
        for stand_in in stand_ins:
            del sys.modules[stand_in]


@functools.cache
def _demosaicnet():
    folder = Path(importlib.util.find_spec("demosaicnet").origin).parent
    resources = types.SimpleNamespace(resource_filename=lambda _, name: str(folder / name))
    unused = {name: mock.Mock() for name in ("wget", "demosaicnet.utils")}
    package = _import_without("demosaicnet", {"pkg_resources": resources} | unused)
    return package.BayerDemosaick(pad=True).eval()


@torch.no_grad()
def demosaicnet(raw, cfa):
    """It takes GRBG, so an RGGB mosaic gets one more column on each side. It does not denoise."""
    mosaic = torch.from_numpy(np.pad(raw, ((0, 0), (1, 1)), "reflect"))
    colors = torch.from_numpy(np.pad(cfa.indices.numpy(), ((0, 0), (1, 1)), "reflect"))
    planes = torch.stack([mosaic * (colors == color) for color in range(3)])
    return _demosaicnet()(planes[None])[0, ..., 1:-1].permute(1, 2, 0).numpy()


def menon(raw, cfa):
    """For RGGB. It does not denoise."""
    return _import_without("colour_demosaicing", {}).demosaicing_CFA_Bayer_Menon2007(raw, "RGGB")


@functools.cache
def _piq():
    names = "torchvision", "torchvision.models", "torchvision.models.inception"
    vision = {name: mock.MagicMock() for name in names}
    return _import_without("piq", vision)


def piq_measure(name, reference, image):
    pair = (torch.from_numpy(rgb).permute(2, 0, 1)[None].clamp(0, 1) for rgb in (image, reference))
    options = {"downsample": False} if name == "ssim" else {}
    return getattr(_piq(), name)(*pair, **options).item()


DEMOSAICERS = {"demosaicnet": demosaicnet, "menon": menon}
