"""A sensor's colour, from shots of a ColorChecker under one light or several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting, note
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.levels import CLIP_LEVEL
from rgbw_isp.color import camera, chart, spaces
from rgbw_isp.color.cie import adaptation
from rgbw_isp.color.science import colour
from rgbw_isp.lab.shots import Place
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import FILTER_LETTERS, WHITE
from rgbw_isp.model.profile import Calibration, SensorProfile
from rgbw_isp.pipeline import Pipeline
from rgbw_isp.pipeline.stages.color import chart_corners

_EXIF_LIGHTS = {"a": 17, "f2": 14, "d50": 23, "d55": 20, "d65": camera.D65, "d75": 22}
_OTHER_LIGHT = 255
# Charts whose balances differ by less than this share were shot under one light.
_SAME_LIGHT = 0.05
_LEAST_PATCHES = 12


class _Light(NamedTuple):
    illuminant: int
    white_xy: np.ndarray | None = None


def parse_light(text: str | float) -> _Light:
    """A CIE illuminant's name, or a colour temperature such as 3200K."""
    name = str(text).strip().lower()
    if name in _EXIF_LIGHTS:
        return _Light(_EXIF_LIGHTS[name])
    kelvin = name.removesuffix("k").strip()
    if not (kelvin.replace(".", "", 1).isdecimal() and 1700 <= float(kelvin) <= 25000):
        names = ", ".join(_EXIF_LIGHTS).upper()
        raise InputError(f"a light is one of {names}, or 1700K to 25000K, not {text!r}")
    method = "Kang 2002" if float(kelvin) < 4000 else "CIE Illuminant D Series"
    return _Light(_OTHER_LIGHT, colour().CCT_to_xy(float(kelvin), method))


def _patch_means(mosaic: Frame, corners: np.ndarray) -> np.ndarray:
    """Each filter's mean, in the patches where all are present and none is clipped."""
    raw, rows = mosaic.raw, []
    ceiling = CLIP_LEVEL * mosaic.saturation if mosaic.clips else np.inf
    for pixels in chart.patch_pixels(raw.shape, corners):
        samples, filters = raw.samples[pixels], raw.indices[pixels]
        lens = 1 if raw.vignetting is None else raw.vignetting[pixels]
        counts = np.bincount(filters, minlength=len(raw.responses))
        if counts[raw.layout.used].all() and np.mean(samples > 0.95 * ceiling * lens) < 0.02:
            rows.append(np.bincount(filters, samples, len(counts)) / counts.clip(min=1))
    return np.reshape(rows, (-1, len(raw.responses)))


def _white_response(mosaic: Frame, means: np.ndarray) -> tuple[float, ...] | None:
    """The mix of R, G and B that W is on the patches."""
    from scipy.optimize import nnls

    raw = mosaic.raw
    if WHITE not in raw.layout.used:
        return None
    if raw.can_spare_white and len(means) >= _LEAST_PATCHES:
        others = [index for index in raw.layout.used if index != WHITE]
        # An I site gives the infrared that every filter has on top of its colour.
        blind = [index for index in others if not raw.responses[index].any()]
        means = means - means[:, blind].sum(1, keepdims=True)
        colors = np.linalg.lstsq(raw.responses[others], means[:, others].T)[0].T
        weights = means[:, WHITE].clip(min=means[:, WHITE].max() / 20) ** -0.5
        return tuple(nnls(colors * weights[:, None], means[:, WHITE] * weights)[0].tolist())
    if raw.can_spare_white:
        note(
            f"{FILTER_LETTERS[WHITE]} is clipped on most patches, so its response is only estimated"
        )
    # The matrix is fitted for this response, so the profile must keep it.
    return tuple(raw.responses[WHITE].tolist())


class _ChartShots:
    def __init__(self, pipeline: Pipeline, profile: SensorProfile, progress: Progress) -> None:
        # A colour matrix has the sensor's crosstalk in it.
        pipeline = pipeline.configure(
            demosaic={"method": "classic"},
            correct_readout={"crosstalk": False},
            read={"profile": profile},
        )
        self.pipeline = pipeline.remove(*(name for name in ("crop",) if name in pipeline))
        self._progress = progress

    def developed(self, place: Place) -> tuple[Frame, Frame]:
        """Its mosaic before W is matched to the colours, and its linear sensor RGB."""
        mosaic = self.pipeline.run(place.source, until="lens_shading")
        if mosaic.raw.colors_seen < 3:
            raise InputError(
                f"{place.name}: the CFA {mosaic.raw.layout} has no colours to calibrate"
            )
        picture = self.pipeline.run(mosaic, until="demosaic", progress=self._progress)
        return mosaic, spaces.linear_light(picture)


def _fitted(place: Place, picture: Frame, corners: Any) -> chart.ChartFit:
    try:
        found = chart_corners(corners, picture.data)
        ceiling = picture.saturation if picture.clips else np.inf
        return chart.fit_matrix(picture.data, found, np.full(3, ceiling))
    except InputError as error:
        raise InputError(f"{place.name}: {error}") from None


def _by_light(fits: Sequence[chart.ChartFit]) -> list[list[int]]:
    """The charts' numbers, in one group for each light, from the bluest light to the warmest."""
    tints = [np.log(fit.gains[::2] / fit.gains[1]) for fit in fits]
    groups: list[list[int]] = []
    for number in sorted(range(len(fits)), key=lambda n: tints[n][1] - tints[n][0]):
        if groups and abs(tints[number] - tints[groups[-1][0]]).max() < _SAME_LIGHT:
            groups[-1].append(number)
        else:
            groups.append([number])
    return groups


def _calibration(light: _Light, matrix: np.ndarray, neutral: np.ndarray) -> Calibration:
    """The one that gives this matrix, from balanced RGB to sRGB, under this light."""
    calibration = Calibration(light.illuminant, np.eye(3), white_xy=light.white_xy)
    white, to_xyz = camera.light_of(calibration), spaces.to_xyz()
    assert white is not None
    camera_to_xyz = adaptation(to_xyz.sum(1), white) @ to_xyz @ matrix / neutral
    return Calibration(light.illuminant, np.linalg.inv(camera_to_xyz), white_xy=light.white_xy)


def _calibrations(
    fits: Sequence[chart.ChartFit], lights: Sequence[_Light]
) -> tuple[list[Calibration], list[np.ndarray]]:
    """One for each light, with the sensor's response to that light."""
    calibrations: list[Calibration] = []
    neutrals = []
    for group in _by_light(fits):
        neutral = np.mean([fits[n].gains.min() / fits[n].gains for n in group], 0)
        if lights:
            light = lights[group[0]]
        elif calibrations:
            # A chart cannot show its light's colour, but it can show how two lights differ.
            white = np.linalg.solve(calibrations[0].color_matrix, neutral)
            light = _Light(_OTHER_LIGHT, white[:2] / white.sum())
        else:
            light = _Light(camera.D65)
        matrix = np.mean([fits[n].matrix for n in group], 0)
        calibrations.append(_calibration(light, matrix, neutral))
        neutrals.append(neutral)
    return calibrations, neutrals


def with_colors(
    profile: SensorProfile,
    places: Sequence[Place],
    lights: Sequence[_Light],
    pipeline: Pipeline,
    progress: Progress,
) -> SensorProfile:
    """The profile with these charts' colour. The pipeline's `chart` may give their corners."""
    corners = getattr(pipeline["color_matrix"], "chart", None) or "auto"
    profile = profile.replace(calibrations=None, neutral=None)
    fits, means = [], []
    shots = _ChartShots(pipeline, profile, progress)
    with collecting([]):  # the second look tells its own notes
        for place in places:
            mosaic, picture = shots.developed(place)
            fits.append(_fitted(place, picture, corners))
            means.append(_patch_means(mosaic, fits[-1].corners))
    if (
        mosaic.sensor.white_response is None
        or mosaic.sensor.fact("white_response").source == "file"
    ):
        profile = profile.replace(white_response=_white_response(mosaic, np.vstack(means)))
    shots = _ChartShots(pipeline, profile, progress)
    fits = [
        _fitted(place, shots.developed(place)[1], tuple(fit.corners.ravel()))
        for place, fit in zip(places, fits, strict=True)
    ]
    calibrations, neutrals = _calibrations(fits, lights)
    charts = [
        {
            "file": place.name,
            "white_balance": (fit.gains / fit.gains.min()).tolist(),
            "color_matrix": fit.matrix.tolist(),
            "delta_e": fit.error,
            "usable": fit.usable.tolist(),
            "patches": fit.colors.round(5).tolist(),
        }
        for place, fit in zip(places, fits, strict=True)
    ]
    return profile.replace(
        calibrations=tuple(calibrations),
        neutral=neutrals[0] if len(neutrals) == 1 else None,
        measured={**(profile.measured or {}), "charts": charts},
    )
