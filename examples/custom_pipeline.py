"""Add stages of your own, look at an intermediate result, and save the pipeline.

Usage: python custom_pipeline.py RAW OUT
"""

import sys
from pathlib import Path

import numpy as np
from pydantic import Field

from rgbw_isp import Frame, Kind, Pipeline
from rgbw_isp.pipeline import Progress, Stage, ToneCurve


class Vignette(Stage):
    """A class has checked parameters, and can be saved in a config file."""

    accepts = (Kind.LINEAR_RGB,)

    strength: float = Field(default=0.3, ge=0, le=1)

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in frame.data.shape[:2])
        falloff = 1 - self.strength * np.add.outer(y * y, x * x) / 2
        return frame.with_pixels(frame.data * falloff[..., None])


def mute(rgb: np.ndarray) -> np.ndarray:
    """A plain function is a stage too."""
    return 0.8 * rgb + 0.2 * rgb.mean(2, keepdims=True)


def main(raw: Path, output: Path) -> None:
    pipeline = (
        Pipeline()
        .configure(demosaic={"method": "fast"})
        .insert_after("color_matrix", Vignette(strength=0.5))
        .replace("tone_curve", ToneCurve(curve="film"))
        .remove("sharpen")
    )
    pipeline.save(output.with_suffix(".toml"))

    sensor_rgb = pipeline.run(raw, until="demosaic")
    print("mean sensor RGB:", sensor_rgb.data.mean((0, 1)))
    pipeline.insert_before("tone_curve", mute).process(sensor_rgb, output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
