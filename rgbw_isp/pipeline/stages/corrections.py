"""The stages that correct a levelled raw."""

from pathlib import Path

import numpy as np
from pydantic import Field

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.parameters import FilePath
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.calibration.resolver import with_stated
from rgbw_isp.correction import shading
from rgbw_isp.correction.defects import find_defects, repaired
from rgbw_isp.correction.lens import without_late_gains
from rgbw_isp.correction.levels import apply_levels, linearize
from rgbw_isp.io.raw import open_raw, read_samples
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.maps import gains_from_maps
from rgbw_isp.pipeline.stage import Stage


class RepairDefects(Stage):
    """Replace the defective sites that the file lists and, with `detect`, those that stand out."""

    accepts = (Kind.RAW,)

    detect: bool = False
    threshold: float = Field(default=6.0, gt=0)  # in standard deviations of the noise

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        defects, source = frame.sensor.fact("defects")
        if not frame.is_mosaic or (defects is None and not self.detect):
            return frame
        if self.detect:
            frame = with_noise(frame)
            found, source = find_defects(frame.raw, self.threshold), "estimate"
            defects = found if defects is None else found | defects
        frame = frame.replace(image=repaired(frame.raw, defects)).with_sensor(defects=None)
        return frame.noting(defects=Fact(int(defects.sum()), source))


class LensShading(Stage):
    """Even out the light with `flat`, a raw of a uniform field, or else the file's gain maps."""

    accepts = (Kind.RAW,)

    flat: FilePath | None = None

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        maps, source = frame.sensor.fact("gain_maps")
        if self.flat:
            frame = without_late_gains(frame)
            gains, used = (
                _flat_gains(frame, self.flat),
                Fact("flat frame", self.given("flat").source),
            )
        elif maps:
            gains, used = gains_from_maps(maps, frame.pixels.shape), Fact("gain map", source)
        else:
            return frame
        return (
            shading.apply_gains(frame, gains).with_sensor(gain_maps=None).noting(lens_shading=used)
        )


def _flat_gains(frame: Frame, path: Path) -> np.ndarray:
    file = open_raw(path, frame.sensor.headerless)
    samples = read_samples(path, file)
    if samples.shape != frame.pixels.shape:
        raise InputError(
            f"the flat frame {path} is {samples.shape}, but the raw is {frame.pixels.shape}"
        )
    # Shot at another gain, a flat has levels of its own; the user's still beat them.
    levels = {name: file.sensor.fact(name) for name in ("black", "white")}
    flat = frame.with_pixels(samples, sensor=with_stated(frame.sensor, **levels))
    return shading.gains_from_flat(apply_levels(linearize(flat)))
