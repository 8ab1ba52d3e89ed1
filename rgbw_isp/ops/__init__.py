"""The differentiable ops and their layers."""

from rgbw_isp.ops.layers import Mosaic, MosaicLoss, SensorNoise
from rgbw_isp.ops.learned_mosaic import LearnedMosaic
from rgbw_isp.ops.linear import mosaic, mosaic_adjoint
from rgbw_isp.ops.loss import mosaic_loss

__all__ = [
    "LearnedMosaic",
    "Mosaic",
    "MosaicLoss",
    "SensorNoise",
    "mosaic",
    "mosaic_adjoint",
    "mosaic_loss",
]
