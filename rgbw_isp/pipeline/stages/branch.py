"""A side road in a pipeline, for one more output."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline.runner import final_frame
from rgbw_isp.pipeline.stage import Stage, as_stage, stage_from_config


class Branch(Stage):
    """Run more `stages` on a copy of the frame, for one more output. The frame goes on unchanged.

    Beside `out.tif`, a branch named "web" with `suffix=".jpg"` writes `out.web.jpg`.
    """

    accepts = tuple(Kind)

    name: str = Field(pattern=r"^[\w-]+$")
    stages: tuple[Any, ...] = Field(exclude=True, min_length=1)
    suffix: str | None = Field(default=None, pattern=r"^\.\w+$")

    @field_validator("stages")
    @classmethod
    def _build(cls, stages: tuple[Any, ...], info: ValidationInfo) -> tuple[Stage, ...]:
        folder = (info.context or {}).get("folder")
        built = tuple(
            stage_from_config(s, folder) if isinstance(s, dict) else as_stage(s) for s in stages
        )
        if any(stage.inner_stages() for stage in built):
            raise InputError("a branch cannot hold another")
        return built

    def to_config(self, folder: Path | None = None) -> dict[str, Any]:
        return super().to_config(folder) | {"stages": [s.to_config(folder) for s in self.stages]}

    def inner_stages(self) -> tuple[Stage, ...]:
        return self.stages

    def with_absolute_paths(self) -> Self:
        stages = tuple(stage.with_absolute_paths() for stage in self.stages)
        return self.model_copy(update={"stages": stages})

    def side_output(self, main: Path) -> Path:
        return main.with_suffix(f".{self.name}{self.suffix or main.suffix}")

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        result = final_frame(self.stages, frame.replace(branches={}), progress)
        return frame.replace(branches={**frame.branches, self.name: result})
