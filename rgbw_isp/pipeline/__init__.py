"""The ISP graph and its stages."""

from rgbw_isp.pipeline.color_stages import (
    ColorMatrix,
    Encode,
    Exposure,
    Highlights,
    Orient,
    Resize,
    Sharpen,
    ToneCurve,
    WhiteBalance,
)
from rgbw_isp.pipeline.graph import Branch
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.pipeline.raw_stages import (
    Crop,
    Demosaic,
    LensShading,
    Levels,
    Linearize,
    Read,
    RepairDefects,
)
from rgbw_isp.pipeline.stage import Function, Stage

__all__ = [
    "Branch",
    "ColorMatrix",
    "Crop",
    "Demosaic",
    "Encode",
    "Exposure",
    "Function",
    "Highlights",
    "LensShading",
    "Levels",
    "Linearize",
    "Orient",
    "Pipeline",
    "Read",
    "RepairDefects",
    "Resize",
    "Sharpen",
    "Stage",
    "ToneCurve",
    "WhiteBalance",
]
