"""Scoring methods on a folder of photographs."""

from rgbw_isp.evaluation.run import Result, evaluate

__all__ = ["Result", "evaluate"]
