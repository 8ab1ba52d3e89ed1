"""The differentiable ops and their layers."""

from rgbw_isp.ops.layers import Mosaic, MosaicLoss, SensorNoise
from rgbw_isp.ops.linear import mosaic, mosaic_adjoint
from rgbw_isp.ops.loss import mosaic_loss

__all__ = ["Mosaic", "MosaicLoss", "SensorNoise", "mosaic", "mosaic_adjoint", "mosaic_loss"]
