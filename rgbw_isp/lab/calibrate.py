"""From a sensor's darks, flats and charts to its profile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.base.notes import note
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.calibration.profiles import GAIN_FIELDS, gains_of, is_same_iso
from rgbw_isp.calibration.resolver import with_stated
from rgbw_isp.lab.gain import Gain
from rgbw_isp.lab.lights import parse_light, with_colors
from rgbw_isp.lab.shots import Place, ShotReader, places_of
from rgbw_isp.model.profile import SensorProfile
from rgbw_isp.pipeline import Levels, Linearize, Pipeline, Read

# What it takes to read a sensor's files. A profile keeps these, and no shot measures them.
_READING_FIELDS = "layout", "headerless", "size", "encoding", "linearization", "white_response"
_SITE_FIGURES = "dead_sites", "response_spreads", "charts"


def _laid_over(older: SensorProfile, newer: SensorProfile) -> SensorProfile:
    values = {name: value for name, value in vars(newer).items() if value is not None}
    return older.replace(**values | {"sources": {}})


def _only(sensor: SensorProfile, names: Sequence[str], *sources: str) -> SensorProfile:
    """These fields, as far as they came from one of the `sources`, or from any."""
    wanted = (name for name in names if not sources or sensor.fact(name).source in sources)
    return SensorProfile(**{name: getattr(sensor, name) for name in wanted})


def _stated(sensor: SensorProfile, levels: Levels, step: int) -> SensorProfile:
    """With the user's levels, which may be for counts that the file has at the top of 16 bits."""
    sensor = with_stated(sensor, black=levels.given("black"), white=levels.given("white"))
    white, black = sensor.white, sensor.black
    if white is None or not 1 < step <= 256 or step * 2 ** int(np.max(white)).bit_length() != 2**16:
        return sensor
    if black is not None and black.block.max() < np.max(white) / 8:
        black = black.block * step
    return sensor.replace(white=np.max(white) * step, black=black)


def _note_overruled(given: SensorProfile, found: SensorProfile) -> None:
    if given.black and found.black and abs(given.black.block.mean() - found.black.block.mean()) > 1:
        note(f"the darks read {found.black.block.mean():.1f}, but the profile keeps your --black")
    if given.white and found.white and abs(given.white / found.white - 1) > 0.005:
        note(f"the flats saturate at {found.white:g}, but the profile keeps your --white")


def _gather(
    reader: ShotReader, darks: Sequence[Place], flats: Sequence[Place], progress: Progress
) -> dict[float | None, Gain]:
    """Every frame, read once and sorted by its ISO."""
    gains: dict[float | None, Gain] = {}
    for job, places, add in (("darks", darks, Gain.add_dark), ("flats", flats, Gain.add_flat)):
        done = 0
        for taken in reader.frames(places):
            if taken.number == 0:
                progress(job, done, len(places))
                done += 1
            if gains and (None in gains) != (taken.iso is None):
                other = next((gain.darks + gain.flats)[0].name for gain in gains.values())
                raise InputError(
                    f"{taken.name}: only one of it and {other} states "
                    "an ISO. If their gain is the same, pass --iso"
                )
            add(gains.setdefault(taken.iso, Gain(reader)), taken)
    return gains


def _take_same_gain(earlier: list[SensorProfile], iso: float | None) -> SensorProfile:
    """Remove from an earlier profile's gains the one that new shots at this ISO add to."""
    if iso is None and len(earlier) > 1:
        raise InputError("the profile knows several gains, and these shots state none: pass --iso")
    for number, gain in enumerate(earlier):
        if iso is None or gain.iso is None or is_same_iso(iso, gain.iso):
            return earlier.pop(number)
    return SensorProfile()


def _with_series(
    profile: SensorProfile,
    reader: ShotReader,
    levels: Levels,
    gains: dict[float | None, Gain],
    progress: Progress,
) -> SensorProfile:
    earlier = [_only(gain, (*GAIN_FIELDS, "measured")) for gain in gains_of(profile)]
    shared = {k: v for k, v in (profile.measured or {}).items() if k in _SITE_FIGURES}
    # Each site's gain is the same at every ISO, so one series of flats gives it.
    fullest = max(gains, key=lambda iso: (len(gains[iso].flats), -(iso or 0)))
    finished = []
    for iso, gain in sorted(gains.items(), key=lambda item: item[0] or 0):
        before, stated = (
            _take_same_gain(earlier, iso),
            _stated(reader.sensors[iso], levels, gain.step),
        )
        gain.measure_darks()
        gain.check_black(stated)
        if gain.darks:
            before = before.replace(offsets=None)
        given = _only(stated, ("black", "white", "noise"), "option", "config")
        known = _laid_over(_only(stated, ("black", "white")), before)
        known = _laid_over(_laid_over(known, given), gain.found)
        if known.defects is None:
            known = known.replace(defects=profile.defects)
        gain.measure_flats(known, iso == fullest, progress)
        found = gain.found
        _note_overruled(given, found)

        if found.defects is not None:
            listed = False if profile.defects is None else profile.defects
            profile = profile.replace(defects=found.defects | listed)
        if "response_spreads" in gain.figures:
            profile = profile.replace(response=found.response, shading=found.shading)
        shared |= {key: gain.figures.pop(key) for key in _SITE_FIGURES if key in gain.figures}
        found = _only(found, GAIN_FIELDS).replace(
            iso=iso,
            file_levels=reader.file_levels[iso],
            measured={**(before.measured or {}), **gain.figures},
        )
        finished.append(_laid_over(_laid_over(before, found), given))
    lowest, *others = sorted(earlier + finished, key=lambda gain: gain.iso or 0)
    others = [
        gain.replace(measured={k: v for k, v in (gain.measured or {}).items() if k not in shared})
        for gain in others
    ]
    return profile.replace(
        **{name: getattr(lowest, name) for name in GAIN_FIELDS},
        other_gains=tuple(others) or None,
        measured={**(lowest.measured or {}), **shared},
    )


def _configured(pipeline: Pipeline, options: dict[str, Any]) -> Pipeline:
    changes: dict[str, dict[str, Any]] = {"read": {}, "linearize": {}, "levels": {}}
    for key, value in options.items():
        check_choice("keyword", [*Read.model_fields, "black", "white"], key)
        changes["levels" if key in ("black", "white") else "read"][key] = value
    return pipeline.configure(**changes)


def calibrate(
    *,
    dark: Any = None,
    flat: Any = None,
    chart: Any = None,
    lights: Sequence[str | float] = (),
    shading: bool = True,
    pipeline: Pipeline | None = None,
    progress: Progress = silent,
    **options: Any,
) -> SensorProfile:
    """Measure a sensor from whichever shots there are, as `rgbw-isp calibrate` does.

    `dark`, `flat` and `chart` are each a file, a folder, an array, or a list of those. `lights`
    names each chart's light, such as "D65" or "3200K". Without `shading`, the profile leaves the
    flats' falloff out. `options` are `black`, `white` and the keys of the `read` stage, and they
    beat the `pipeline`'s. A `profile` among them is added to.

    >>> darks = np.random.default_rng(0).normal(64, 2, (8, 48, 64)).round().astype(np.uint16)
    >>> profile = calibrate(dark=darks, cfa="rggb")
    >>> round(profile.black.block.mean()), round(profile.read_noise.mean()), profile.white
    (64, 2, None)
    """
    darks, flats, charts = map(places_of, (dark, flat, chart), ("dark", "flat", "chart"))
    if not (darks or flats or charts):
        raise InputError("give some shots: --dark, --flat or --chart-raw")
    if lights and len(lights) != len(charts):
        raise InputError(f"there are {len(charts)} charts, so name that many lights, or none")
    named_lights = list(map(parse_light, lights))
    pipeline = _configured(pipeline or Pipeline(), options)
    read, linearize, levels = (pipeline[name] for name in ("read", "linearize", "levels"))
    assert isinstance(read, Read) and isinstance(linearize, Linearize)
    assert isinstance(levels, Levels)

    profile = read.loaded_profile()
    bare = read.model_copy(update={"profile": _only(profile, _READING_FIELDS)})
    reader = ShotReader(bare, linearize, (darks + flats + charts)[0])
    first, (height, width) = reader.first_sensor, reader.sampling.indices.shape
    profile = _laid_over(profile, _only(first, _READING_FIELDS, "option", "config"))
    profile = profile.replace(
        layout=first.layout, size=(width, height), headerless=first.headerless
    )
    if darks or flats:
        gains = _gather(reader, darks, flats, progress)
        profile = _with_series(profile, reader, levels, gains, progress)
    else:
        given = _only(_stated(first, levels, 1), ("black", "white", "noise"), "option", "config")
        profile = _laid_over(profile, given)
    if charts:
        profile = with_colors(profile, charts, named_lights, pipeline, progress)
    return profile if shading else profile.replace(shading=None)
