"""The stages that correct a levelled raw."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.base.parameters import AnyCase, FilePath
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.layout_check import better_tiles
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.calibration.resolver import with_stated
from rgbw_isp.correction import automatic, shading
from rgbw_isp.correction.defects import repaired
from rgbw_isp.correction.lens import without_late_gains
from rgbw_isp.correction.levels import apply_levels, linearize
from rgbw_isp.io.raw import open_raw, read_samples
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.layouts import INFRARED, WHITE
from rgbw_isp.model.maps import gains_from_maps, grid_at_sites
from rgbw_isp.pipeline.stage import Stage


def _after(frame: Frame, corrected: automatic.Corrected) -> Frame:
    return frame.replace(image=corrected.raw).noting(**corrected.facts)


def _noting_off(frame: Frame, stage: Stage, *keys: str) -> Frame:
    off = [key for key in keys if not getattr(stage, key)]
    return frame.noting(**{key: Fact("off", stage.given(key).source) for key in off})


class RepairDefects(Stage):
    """Replace the defective sites that the file lists and, with `detect`, those that stand out."""

    accepts = (Kind.RAW,)

    detect: bool = True
    threshold: float = Field(default=automatic.DEFECT_THRESHOLD, gt=0)  # in sigmas

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        listed, source = frame.sensor.fact("defects")
        if not frame.is_mosaic:
            return frame
        if self.detect:
            frame = with_noise(frame)
            frame = _after(frame, automatic.repair_defects(frame.raw, self.threshold, listed))
        elif listed is not None:
            frame = frame.replace(image=repaired(frame.raw, listed))
            frame = frame.noting(defects=Fact(int(listed.sum()), source))
        else:
            frame = frame.noting(defects=Fact("off", self.given("detect").source))
        return frame.with_sensor(defects=None)


class CorrectReadout(Stage):
    """Measure and undo a cut at black, repeating gains (unequal greens), crosstalk and banding."""

    accepts = (Kind.RAW,)

    black_cut: bool = True
    site_gains: bool = True
    crosstalk: bool = True
    banding: bool = True

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        if not frame.is_mosaic:
            return frame
        frame = _noting_off(frame, self, "black_cut", "site_gains", "crosstalk", "banding")
        if tiles := " or ".join(map(str, better_tiles(frame.raw))):
            note(
                f"the samples contradict the CFA {frame.raw.layout}: they fit {tiles}. Pass --cfa "
                "to change it"
            )
            # Under a wrong CFA, colours would be taken for flaws.
            return frame.noting(cfa_that_fits=Fact(tiles, "estimate"))
        frame, ceiling = with_noise(frame), frame.ceiling
        if self.black_cut:
            frame = _after(frame, automatic.mark_black_cut(frame.raw))
        if self.banding:
            frame = _after(frame, automatic.remove_banding(frame.raw, ceiling))
        # A camera's colour calibration has its crosstalk in it already.
        crosstalk = self.crosstalk and not frame.sensor.calibrations
        if self.site_gains or crosstalk:
            evened = automatic.even_out_sites(frame.raw, ceiling, self.site_gains, crosstalk)
            frame = _after(frame, evened)
        return frame


class CorrectFilters(Stage):
    """Match a W that is no mix of R, G and B to the colours, and deal with an I filter's infrared.

    `infrared` is "remove", "keep", or "only" for a grey picture of the infrared itself.
    """

    accepts = (Kind.RAW,)

    white_mismatch: bool = True
    infrared: Annotated[Literal["remove", "keep", "only"], AnyCase] = "remove"

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        used = frame.raw.layout.used if frame.is_mosaic else []
        if self.infrared == "only" and INFRARED not in used:
            raise InputError("only a CFA with I sites, such as rgbir, gives an infrared picture")
        if INFRARED in used and self.infrared == "keep":
            frame = frame.noting(infrared=Fact("kept", self.given("infrared").source))
        elif INFRARED in used:
            frame, alone = with_noise(frame), self.infrared == "only"
            frame = _after(frame, automatic.separate_infrared(frame.raw, frame.ceiling, alone))
            if alone:
                return frame.with_sensor(calibrations=None).with_shot(neutral=np.ones(3))
        if WHITE in used and self.white_mismatch:
            frame, may_refit = with_noise(frame), frame.sensor.white_response is None
            frame = _after(frame, automatic.match_white(frame.raw, frame.ceiling, may_refit))
        return _noting_off(frame, self, "white_mismatch") if WHITE in used else frame


class LensShading(Stage):
    """Even out the light with `flat`, a raw of a uniform field, or as the profile or file says."""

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
        elif (grid := frame.sensor.shading) is not None and frame.is_mosaic:
            gains = grid_at_sites(grid, frame.raw.layout, frame.raw.indices)
            used = Fact("calibrated", frame.sensor.fact("shading").source)
        elif maps:
            gains, used = gains_from_maps(maps, frame.pixels.shape), Fact("gain map", source)
        else:
            return frame
        shaded = shading.apply_gains(frame, gains).with_sensor(gain_maps=None, shading=None)
        return shaded.noting(lens_shading=used)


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
