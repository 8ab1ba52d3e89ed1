"""A profile's figures, as `calibrate` and `info` print them. What is not known is None."""

import math
from typing import Any

import numpy as np

from rgbw_isp.calibration.profiles import gains_of
from rgbw_isp.model.profile import SensorProfile

# EMVA 1288's floor on the dark variance, in squared steps. Below it, rounding hides the noise.
_LEAST_VARIANCE = 0.24


def rounded(value: Any, digits: int = 5) -> Any:
    """Plain numbers, lists and dicts, with no more digits than mean anything."""
    if isinstance(value, dict):
        return {key: rounded(part, digits) for key, part in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [rounded(part, digits) for part in value]
    if not isinstance(value, float | np.floating):
        return value
    if not math.isfinite(value):
        return None
    return int(value) if float(value).is_integer() else float(f"{value:.{digits}g}")


def _parts(spreads: Any, scale: float = 1) -> dict[str, float] | None:
    names = "rows", "columns", "sites"
    return spreads and {name: scale * part for name, part in zip(names, spreads, strict=True)}


def _gain_figures(gain: SensorProfile, used: list[int] | slice) -> dict[str, Any]:
    measured = gain.measured or {}
    black = gain.black and float(gain.black.block.mean())
    white = None if gain.white is None else float(np.min(gain.white))
    counts = read = electrons = full_well = None
    if gain.counts_per_electron is not None:
        counts = float(np.resize(gain.counts_per_electron, 8)[used].mean())
    if gain.read_noise is not None:
        read = float(np.sqrt(np.mean(np.resize(gain.read_noise, 8)[used] ** 2)))
    step = measured.get("count_step", 1)
    dark_variance = read and max(read**2, _LEAST_VARIANCE * step**2)
    if counts and dark_variance:
        electrons = math.sqrt(dark_variance - step**2 / 12) / counts
    if counts and white and black is not None:
        full_well = (white - black) / counts
    # The least signal that equals its own noise, in electrons.
    threshold = counts and dark_variance and math.sqrt(dark_variance) / counts + 0.5
    linearity = measured.get("linearity_error")
    return {
        "iso": gain.iso,
        "darks": measured.get("darks"),
        "flats": measured.get("flats"),
        "paired_exposures": measured.get("exposures"),
        "black": black,
        "black_by_filter": measured.get("black_by_filter"),
        "white": white,
        "electrons_per_count": counts and 1 / counts,
        "read_noise_counts": read,
        "read_noise_electrons": electrons,
        "row_noise_counts": measured.get("row_noise"),
        "full_well_electrons": full_well,
        "dynamic_range_db": full_well and threshold and 20 * math.log10(full_well / threshold),
        "max_snr_db": full_well and 10 * math.log10(full_well),
        "linearity_error_percent": linearity and 100 * linearity,
        "offset_spread_counts": _parts(measured.get("offset_spreads")),
        "hot_sites": measured.get("hot_sites"),
    }


def summarise(profile: SensorProfile) -> dict[str, Any]:
    measured, form = profile.measured or {}, profile.headerless
    used = profile.layout.used if profile.layout else slice(None)
    lowest, *others = (_gain_figures(gain, used) for gain in gains_of(profile))
    charts = [
        {key: value for key, value in chart.items() if key not in ("patches", "usable")}
        for chart in measured.get("charts", ())
    ]
    figures = {
        "cfa": profile.layout and str(profile.layout),
        "width": profile.size and profile.size[0],
        "height": profile.size and profile.size[1],
        "packing": form and form.packing,
        **lowest,
        "dead_sites": measured.get("dead_sites"),
        "defects": None if profile.defects is None else int(np.count_nonzero(profile.defects)),
        "gain_spread_percent": _parts(measured.get("response_spreads"), 100),
        "largest_shading_gain": None if profile.shading is None else float(profile.shading.max()),
        "noise": profile.noise and str(profile.noise),
        "white_response": profile.white_response,
        "calibrations": profile.calibrations and len(profile.calibrations),
        **{key: charts[0][key] if charts else None for key in ("white_balance", "color_matrix")},
        "delta_e": float(np.mean([chart["delta_e"] for chart in charts])) if charts else None,
        "charts": charts,
        "other_gains": others,
    }
    return rounded(figures)


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_as_text(part)}" for key, part in value.items())
    if isinstance(value, list):
        return (" / " if isinstance(value[0], list) else ", ").join(map(_as_text, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return "unknown" if value is None else str(value)


def table_rows(figures: dict[str, Any]) -> list[tuple[str, str]]:
    """A name and a value for each figure that is known. Long series are left to JSON."""
    rows = []
    for key, value in figures.items():
        if key == "other_gains" or (key == "charts" and len(value) > 1):
            for number, part in enumerate(value, 1):
                prefix = f"ISO {part['iso']:g}" if "iso" in part else f"chart {number}"
                rows += [(f"{prefix}: {n}", text) for n, text in table_rows(part) if n != "iso"]
        elif value is not None and key not in ("charts", "mtf", "edge_profile", "patches"):
            rows.append((key.replace("_", " "), _as_text(value)))
    return rows
