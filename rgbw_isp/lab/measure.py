"""What a camera and a pipeline deliver together, measured without a reference picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.color import chart as checker
from rgbw_isp.color import spaces
from rgbw_isp.color.cie import to_lab
from rgbw_isp.lab import slanted_edge
from rgbw_isp.lab.summary import rounded
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline import ColorMatrix, Crop, Pipeline
from rgbw_isp.pipeline.source import SourceLike
from rgbw_isp.pipeline.stages.color import chart_corners

_MIDDLE_GREY = 21


def _luminance(rgb: np.ndarray) -> np.ndarray:
    return rgb @ spaces.to_xyz()[1]


def _edge_figures(picture: Frame, box: Sequence[int]) -> dict[str, Any]:
    (left, top, width, height), (rows, columns) = box, picture.pixels.shape[:2]
    if left + width > columns or top + height > rows:
        raise InputError(
            f"the box {left},{top},{width},{height} runs outside the {columns}x{rows} picture"
        )
    rgb = picture.data[top : top + height, left : left + width].astype(float)
    if slanted_edge.runs_across(_luminance(rgb)):
        rgb = rgb.swapaxes(0, 1)
    edge = slanted_edge.locate_edge(_luminance(rgb))

    def mtf_of(plane: np.ndarray) -> np.ndarray:
        return slanted_edge.transfer_function(*slanted_edge.edge_profile(plane, edge))

    distances, levels, _ = slanted_edge.edge_profile(_luminance(rgb), edge)
    mtf, sides = (
        mtf_of(_luminance(rgb)),
        [rgb[edge.distances * sign > 3].mean(0) for sign in (1, -1)],
    )
    # A channel in which the two sides hardly differ has no edge to measure.
    has_edge = abs(sides[0] - sides[1]) > 0.1 * abs(sides[0] - sides[1]).max()
    return {
        "mtf50": slanted_edge.frequency_at(mtf, 0.5),
        "mtf10": slanted_edge.frequency_at(mtf, 0.1),
        "mtf_at_nyquist": float(np.interp(0.5, slanted_edge.FREQUENCIES, mtf)),
        "mtf50_by_channel": {
            name: slanted_edge.frequency_at(mtf_of(rgb[..., n]), 0.5) if has_edge[n] else None
            for n, name in enumerate("RGB")
        },
        "edge_angle": edge.angle,
        "mtf": {"frequency": slanted_edge.FREQUENCIES[::2], "value": mtf[::2]},
        "edge_profile": {"distance": distances, "level": levels},
    }


def _snr_db(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> float:
    """A patch's mean over its noise. A slope in the lighting does not count as noise."""
    if len(values) < 9:
        return np.nan
    terms = np.column_stack([np.ones(len(rows)), rows - rows.mean(), columns - columns.mean()])
    rest = values - terms @ np.linalg.lstsq(terms, values)[0]
    with np.errstate(all="ignore"):
        return float(20 * np.log10(values.mean() / np.sqrt(rest @ rest / (len(values) - 3))))


def _chart_figures(picture: Frame, sensor_rgb: Frame, where: Any) -> dict[str, Any]:
    image, reference = picture.data, checker.reference_colors()
    # The look stages may change the picture's size, but not which of its patches clipped.
    scale = np.divide(image.shape[1::-1], sensor_rgb.pixels.shape[1::-1])
    corners = chart_corners(where, sensor_rgb.data) / (1 if where == "auto" else scale)
    ceiling = sensor_rgb.saturation if sensor_rgb.clips else np.inf
    fit = checker.fit_matrix(sensor_rgb.data, corners, np.full(3, ceiling))
    if not fit.usable.all():
        note(f"{np.sum(~fit.usable)} patches are overexposed, and are left out of the figures")
    patches = checker.patch_pixels(image.shape, fit.corners * scale)
    colors = checker.patch_colors(image, fit.corners * scale)
    greys = np.arange(24)[checker.GREYS][fit.usable[checker.GREYS]]
    # How bright the chart was lit is no error of the camera's.
    colors *= _luminance(reference[greys]).sum() / _luminance(colors[greys]).sum()
    errors = np.where(fit.usable, checker.delta_e(colors, reference), np.nan)
    tints = to_lab(colors @ spaces.to_xyz().T) - to_lab(reference @ spaces.to_xyz().T)
    snr = np.array([_snr_db(_luminance(image[pixels]), *pixels) for pixels in patches])
    snr[~fit.usable] = np.nan
    return {
        "snr_db": snr[_MIDDLE_GREY],
        "delta_e": np.nanmean(errors),
        "delta_e_max": np.nanmax(errors),
        "delta_e_fitted": fit.error,
        "white_balance_error": np.hypot(*tints[greys, 1:].T).mean(),
        "chart": (fit.corners * scale).round(1).ravel(),
        "patches": [
            {"rgb": color, "delta_e": error, "snr_db": ratio}
            for color, error, ratio in zip(colors, errors, snr, strict=True)
        ],
    }


def _note_clipping(sensor_rgb: Frame, picture: Frame, box: Sequence[int]) -> None:
    left, top, width, height = np.rint(
        np.multiply(box, sensor_rgb.pixels.shape[1] / picture.pixels.shape[1])
    ).astype(int)
    part = sensor_rgb.data[top : top + height, left : left + width]
    if sensor_rgb.clips and np.mean(part.max(2) > 0.98 * sensor_rgb.saturation) > 0.1:
        note("the edge's bright side is at saturation. If it is clipped, the MTF is too high")


def measure(
    source: SourceLike,
    pipeline: Pipeline | None = None,
    *,
    edge: Sequence[int] | str | None = None,
    chart: Sequence[float] | str | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Develop a raw, and give the figures that `rgbw-isp measure --json` prints.

    `edge` is the left, top, width and height of a box that a slanted edge crosses. `chart` is
    "auto", or the x and y of a ColorChecker's four corners. Both are in the finished picture.

    >>> rows, columns = np.indices((64, 64))
    >>> scene = 0.4 + 0.2 * np.tanh((columns - 32 + 0.1 * (rows - 32)) / 2)
    >>> raw = simulate(np.dstack([scene] * 3), "rggb", "none", encoding="linear")
    >>> classic = Pipeline().configure(demosaic={"method": "classic"})
    >>> round(measure(raw, classic, edge=(8, 8, 48, 48))["mtf50"], 2)
    0.11
    """
    box = None if edge is None else Crop.from_config({"box": edge}).box
    where = None if chart is None else ColorMatrix.from_config({"chart": chart}).chart
    if not (box or where):
        raise InputError("say what to measure: --edge LEFT,TOP,W,H or --chart auto")
    pipeline = pipeline or Pipeline()
    stages = [stage for stage in pipeline if stage.produces != Kind.ENCODED]
    sensor_rgb = None
    for _, picture in Pipeline(stages).steps(source, progress=progress):
        is_plain = picture.kind == Kind.SENSOR_RGB and (picture.gains == 1).all()
        sensor_rgb = picture if is_plain else sensor_rgb
    if sensor_rgb is None:
        raise InputError("there is nothing to measure before the demosaic stage")
    picture, sensor_rgb = spaces.linear_light(picture), spaces.linear_light(sensor_rgb)
    figures: dict[str, Any] = {}
    if box:
        figures |= _edge_figures(picture, box)
        _note_clipping(sensor_rgb, picture, box)
    if where:
        figures |= _chart_figures(picture, sensor_rgb, where)
    return rounded(figures, 4)
