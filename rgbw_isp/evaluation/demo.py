"""The whole job on a generated scene."""

from pathlib import Path

import numpy as np

from rgbw_isp.base.atomic import Claim, make_folder
from rgbw_isp.base.progress import Progress
from rgbw_isp.io.picture_reader import read_photo
from rgbw_isp.io.picture_writer import picture_writer
from rgbw_isp.io.raw_tiff import write_raw
from rgbw_isp.metrics import cpsnr
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.simulation.ideal import simulate
from rgbw_isp.training.demo_scene import demo_scene


def run_demo(
    folder: Path, pipeline: Pipeline, seed: int, force: bool, progress: Progress
) -> tuple[Path, float]:
    """Returns the picture of truth, mosaic and result side by side, and the result's CPSNR."""
    make_folder(folder)
    truth_file, raw_file, result_file, comparison_file = files = [
        folder / name for name in ("truth.png", "raw.tiff", "result.tif", "comparison.png")
    ]
    claim = Claim(files, force=force)
    truth = demo_scene()
    frame = simulate(truth, seed=seed)
    write_raw(raw_file, frame, force=force)
    pipeline.process(raw_file, result_file, force=force, progress=progress)
    result = read_photo(result_file)

    tinted = frame.data[..., None] * (frame.raw.responses[frame.raw.indices] > 0)
    gap = np.ones((len(truth), 8, 3), np.float32)
    comparison = Frame(Kind.ENCODED, np.hstack([truth, gap, tinted, gap, result]), depth="8")
    for file, picture in ((truth_file, Frame(Kind.ENCODED, truth)), (comparison_file, comparison)):
        with claim.held(), picture_writer(file) as write:
            write(picture.replace(space="srgb"), "")
    return comparison_file, cpsnr(truth, result)
