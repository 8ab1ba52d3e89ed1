"""Everything that is known about a raw before it is demosaiced."""

from pathlib import Path

from rgbw_isp.calibration.mosaic import with_noise
from rgbw_isp.model.frame import Fact, Kind, first_known
from rgbw_isp.pipeline.color_stages import shot_gains
from rgbw_isp.pipeline.pipeline import Pipeline


def inspect_raw(pipeline: Pipeline, path: Path) -> dict[str, Fact]:
    """The values that `pipeline` would use on the file's first frame, and their sources."""
    levels = next((stage.label for stage in pipeline if stage.produces == Kind.RAW), "levels")
    frame = pipeline.run(path, until=levels)
    if frame.is_mosaic:
        frame = (
            frame.noting(cfa=Fact("unknown: give --cfa", "assumed"))
            if frame.indices is None
            else with_noise(frame)
        )

    def option(stage: str, key: str) -> object:
        is_set = stage in pipeline and key in pipeline[stage].model_fields_set
        return getattr(pipeline[stage], key) if is_set else None

    tags, gains = frame.tags, option("white_balance", "gains")
    balance = first_known(None if gains == "shot" else gains, shot_gains(frame))
    matrices = f"{len(tags.calibrations)} calibrated" if tags.calibrations else None
    later = {
        "crop": first_known(option("crop", "box"), tags.crop, "none"),
        "orientation": first_known(option("orient", "orientation"), tags.orientation, 1),
        "defects": first_known(
            (option("repair_defects", "detect") and "detect") or None,
            None if tags.defects is None else int(tags.defects.sum()),
            0,
        ),
        "lens_shading": first_known(
            option("lens_shading", "flat"), "gain map" if tags.gain_maps else None, "none"
        ),
        "white_balance": Fact("auto", "estimate") if balance.value is None else balance,
        "color_matrix": first_known(
            option("color_matrix", "matrix")
            or (option("color_matrix", "chart") and "fitted to the chart"),
            matrices,
            "sRGB primaries",
        ),
        "baseline_exposure": first_known(None, tags.baseline_exposure or None, 0),
    }
    return dict(frame.noting(**later).facts)
