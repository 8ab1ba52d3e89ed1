"""The stage that makes one picture from several frames."""

from pydantic import NonNegativeInt, PositiveInt

from rgbw_isp.base.progress import Progress
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline.stage import Stage


class Merge(Stage):
    """Merge all frames into number `reference`, from 0, or each with a `window` of those nearest.

    Every frame goes through the stages before this one, and `demosaic` then uses them all. With
    neither parameter, the sharpest frame is the reference.
    """

    accepts = (Kind.RAW,)
    one_of = ("reference", "window")

    reference: NonNegativeInt | None = None
    window: PositiveInt | None = None

    def apply(self, frame: Frame, progress: Progress) -> Frame:
        # The frames were brought together when their files were opened: see pipeline/bursts.py.
        return frame
