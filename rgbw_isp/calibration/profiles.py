"""What a profile says about one file, which may have another gain or scale than the profile's."""

from collections.abc import Sequence

import numpy as np

from rgbw_isp.base.notes import note
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.profile import BlackLevel, SensorProfile

# The fields that change with a sensor's gain.
GAIN_FIELDS = (
    "iso", "black", "white", "noise", "read_noise", "counts_per_electron", "offsets", "file_levels",
)  # fmt: skip
_SAME_ISO = 0.02


def gains_of(profile: SensorProfile) -> list[SensorProfile]:
    return [profile, *(profile.other_gains or ())]


def is_same_iso(first: float, second: float) -> bool:
    return abs(first / second - 1) < _SAME_ISO


def stated_levels(sensor: SensorProfile) -> tuple[float, float] | None:
    """One black and one white level, if both are stated."""
    if sensor.black is None or sensor.white is None or sensor.fact("white").source == "assumed":
        return None
    return float(sensor.black.block.mean()), float(np.min(sensor.white))


def with_spreads_scaled(sensor: SensorProfile, factor: float) -> SensorProfile:
    """Its noise and offsets, for counts that are `factor` times as many."""
    noise = {
        name: value * factor
        for name in ("read_noise", "counts_per_electron")
        if (value := getattr(sensor, name)) is not None
    }
    return sensor.replace(offsets=sensor.offsets and sensor.offsets.scaled(factor), **noise)


def _noise_at(gains: Sequence[SensorProfile], iso: float) -> dict[str, np.ndarray]:
    """Counts per electron grow with the ISO, and a part of the read variance with its square."""
    known = [
        (gain.iso, gain.read_noise, gain.counts_per_electron)
        for gain in gains
        if gain.iso and gain.read_noise is not None and gain.counts_per_electron is not None
    ]
    if len(known) < 2:
        return {}
    first = int(np.clip(sum(gain[0] < iso for gain in known) - 1, 0, len(known) - 2))
    (low, low_read, low_shot), (high, high_read, high_shot) = known[first : first + 2]
    share = np.clip(np.log(iso / low) / np.log(high / low), 0, 1)
    shot = iso * (low_shot / low) ** (1 - share) * (high_shot / high) ** share
    variance = low_read**2 + (high_read**2 - low_read**2) * (iso**2 - low**2) / (high**2 - low**2)
    if not low < iso < high:
        read, ratio = (low_read, iso / low) if iso < low else (high_read, iso / high)
        variance = variance.clip(read**2 * min(ratio, 1) ** 2, read**2 * max(ratio, 1) ** 2)
    return {"read_noise": np.sqrt(variance), "counts_per_electron": shot}


def _at_iso(profile: SensorProfile, iso: float | None, file: SensorProfile) -> SensorProfile:
    gains = gains_of(profile)
    if profile.iso is None or (iso is None and len(gains) == 1):
        return profile
    nearest = min(gains, key=lambda gain: abs(np.log((gain.iso or 1) / (iso or 1))))
    values = {name: getattr(nearest, name) for name in GAIN_FIELDS}
    if iso and is_same_iso(iso, values["iso"]):
        return profile.replace(**values)
    # Offsets hold only at the gain at which they were measured, and a file knows its levels best.
    kept = {name: values[name] for name in ("black", "white") if getattr(file, name) is None}
    noise = _noise_at(gains, iso) if iso else {}
    if noise and not kept:
        kept["file_levels"] = values["file_levels"]
    if iso is None:
        note("the profile knows several gains, and the file states none: pass --iso")
    elif not noise and profile.counts_per_electron is not None:
        note(
            f"the profile's noise was measured at ISO {profile.iso:g}, so it is not used at {iso:g}"
        )
    return profile.replace(**dict.fromkeys(GAIN_FIELDS) | kept | noise)


def _on_scale_of(file: RawFile, profile: SensorProfile) -> SensorProfile:
    """Follow a file whose stated levels differ from those that the calibration's files stated."""
    before = profile.file_levels
    if before is None and file.is_rescaled and profile.measured:
        before = stated_levels(profile)  # levels that a user wrote down are meant as they stand
    now = stated_levels(file.sensor)
    if before is None or now is None or before == now or profile.linearization is not None:
        return profile
    factor = (now[1] - now[0]) / (before[1] - before[0])
    shift, black, white = now[0] - factor * before[0], profile.black, profile.white
    if black is not None:
        lines = (None if part is None else part * factor for part in black[1:])
        black = BlackLevel(black.block * factor + shift, *lines)
    white = None if white is None else np.multiply(white, factor) + shift
    return with_spreads_scaled(profile, factor).replace(black=black, white=white)


def profile_for(file: RawFile, iso: float | None, profile: SensorProfile) -> SensorProfile:
    """The values of the profile that hold for this file, shot at this ISO, in its own counts."""
    profile = _on_scale_of(file, _at_iso(profile, iso, file.sensor))
    listed, found = file.sensor.defects, profile.defects
    if listed is not None and found is not None and listed.shape == found.shape:
        profile = profile.replace(defects=listed | found)
    return profile.replace(iso=None, other_gains=None, measured=None, file_levels=None)
