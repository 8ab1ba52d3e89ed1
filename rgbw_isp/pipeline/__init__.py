"""The ISP graph and its stages."""

from rgbw_isp.base.progress import Progress
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.pipeline.stage import Function, Stage
from rgbw_isp.pipeline.stages.branch import Branch
from rgbw_isp.pipeline.stages.color import (
    ColorMatrix,
    Encode,
    Exposure,
    Highlights,
    Sharpen,
    ToneCurve,
    WhiteBalance,
)
from rgbw_isp.pipeline.stages.corrections import (
    CorrectFilters,
    CorrectReadout,
    LensShading,
    RepairDefects,
)
from rgbw_isp.pipeline.stages.demosaic import Demosaic
from rgbw_isp.pipeline.stages.geometry import Crop, Orient, Resize
from rgbw_isp.pipeline.stages.merge import Merge
from rgbw_isp.pipeline.stages.reading import Levels, Linearize, Read

__all__ = [
    "Branch", "ColorMatrix", "CorrectFilters", "CorrectReadout", "Crop", "Demosaic", "Encode",
    "Exposure", "Function", "Highlights", "LensShading", "Levels", "Linearize", "Merge", "Orient",
    "Pipeline", "Progress", "Read", "RepairDefects", "Resize", "Sharpen", "Stage", "ToneCurve",
    "WhiteBalance",
]  # fmt: skip
