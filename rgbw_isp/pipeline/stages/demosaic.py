"""The stage from a mosaic to sensor RGB. Its keys are those of the methods' settings classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.base.parameters import AnyCase, FilePath, Parameters
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.correction.lens import after_demosaic
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline.stage import Stage
from rgbw_isp.reconstruct.learned.inputs import with_cast
from rgbw_isp.reconstruct.methods import ALL_SETTINGS, METHODS, check_method, methods_taking
from rgbw_isp.reconstruct.run import reconstruct, settings_for


def _keys() -> dict[str, Any]:
    """A setting that only some methods take is None until it is set."""
    keys: dict[str, Any] = {}
    for name, (field, about) in ALL_SETTINGS.items():
        hint: Any = {"FILE": FilePath, "DEVICE": Annotated[str, AnyCase]}.get(str(about.metavar))
        hint = hint or field.type
        keys[name] = (hint | None, None) if about.exclusive else (hint, field.default)
    return keys


_MethodKeys: Any = pydantic.create_model(
    "_MethodKeys",
    __base__=Parameters,
    method=(Annotated[str, AnyCase, pydantic.AfterValidator(check_method)], "dip"),
    **_keys(),
)


class Demosaic(Stage, _MethodKeys):
    """Reconstruct and denoise the colours. A raw that already has three planes passes through."""

    accepts = (Kind.RAW,)
    produces = Kind.SENSOR_RGB

    @pydantic.model_validator(mode="after")
    def _settings_suit_the_method(self) -> Self:
        for key, value in self:
            if value is not None and self.method not in (methods := methods_taking(key)):
                owners = " and ".join(methods)
                raise InputError(f"{key} is a setting of {owners}, not of {self.method}")
        settings_for(self.method, dict(self))
        return self

    def _kept_beside(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A new method drops the old one's settings, and a new setting a config's method."""
        method = str(values.get("method", self.method)).strip().lower()
        wanted = [key for key, value in values.items() if value is not None]
        suitable = [name for name in METHODS if all(name in methods_taking(k) for k in wanted)]
        may_yield = "method" not in values and self.given("method").source == "config"
        if may_yield and suitable and method not in suitable:
            note(f"the config's method {method} lacks these settings, so {suitable[0]} is used")
            method = suitable[0]
        kept = super()._kept_beside(values) | {"method": method}
        return {key: value for key, value in kept.items() if method in methods_taking(key)}

    def output_files(self) -> list[Path]:
        return [self.save_fit] if self.save_fit else []

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        settings = settings_for(self.method, dict(self))
        if frame.companions:
            from rgbw_isp.reconstruct.burst.frames import merged_colors

            return after_demosaic(merged_colors(frame, self.method, settings, progress))
        if not frame.is_mosaic:
            return after_demosaic(frame.replace(kind=Kind.SENSOR_RGB))
        frame = with_cast(with_noise(frame))
        rgb = reconstruct(self.method, frame.raw, settings, progress)
        return after_demosaic(frame.with_pixels(np.moveaxis(rgb, 0, -1), kind=Kind.SENSOR_RGB))
