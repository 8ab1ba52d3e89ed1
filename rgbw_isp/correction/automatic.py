"""The corrections that are made by default. Each measures its flaw, and undoes what it finds.

Each takes a mosaic whose noise is known, and gives a mosaic and the facts to report. `ceiling` is
the level from which samples are clipped.
"""

from typing import Any, NamedTuple

import numpy as np

from rgbw_isp.calibration.area import picture_area
from rgbw_isp.calibration.banding import estimate_banding
from rgbw_isp.calibration.clipping import black_cut
from rgbw_isp.calibration.defects import find_bad_lines, find_bad_sites
from rgbw_isp.calibration.estimate import Estimate
from rgbw_isp.calibration.site_gains import estimate_site_pattern
from rgbw_isp.calibration.white_mismatch import estimate_white_mismatch
from rgbw_isp.correction.clipping import mark_cut
from rgbw_isp.correction.defects import repaired
from rgbw_isp.correction.infrared import infrared_alone, infrared_picture, without_infrared
from rgbw_isp.correction.readout import without_banding, without_site_pattern
from rgbw_isp.correction.white_mismatch import (
    with_response,
    with_white_matched,
    without_white_offset,
)
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.layouts import INFRARED, WHITE
from rgbw_isp.model.raw_image import RawImage

DEFECT_THRESHOLD = 6.0
_CANNOT_TELL = Fact("cannot tell", "assumed")


class Corrected(NamedTuple):
    raw: RawImage
    facts: dict[str, Fact]


def _reported(name: str, found: Estimate[Any] | None, size: Any) -> dict[str, Fact]:
    """A flaw's `size`, which is 0 if there is none, and the error of one that was found."""
    if found is None:
        return {name: _CANNOT_TELL}
    values = {name: size, f"{name}_error": found.error} if size else {name: 0}
    return {key: Fact(float(f"{value:.2g}"), "estimate") for key, value in values.items()}


def repair_defects(raw: RawImage, threshold: float, listed: np.ndarray | None = None) -> Corrected:
    """Hot and dead lines and sites, with those of the (H, W) mask `listed`."""
    rows, columns = find_bad_lines(raw)
    defects = np.zeros(raw.shape, bool) if listed is None else listed.copy()
    defects[rows], defects[:, columns] = True, True
    # Until they are repaired, these would hide the defects beside them.
    if listed is not None or len(rows) or len(columns):
        raw = repaired(raw, defects)
    if len(sites := find_bad_sites(raw, threshold)):
        defects.flat[sites] = True
        raw = repaired(raw, defects)
    facts = {"defects": int(np.count_nonzero(defects)), "bad_lines": len(rows) + len(columns)}
    return Corrected(raw, {name: Fact(count, "estimate") for name, count in facts.items()})


def mark_black_cut(raw: RawImage) -> Corrected:
    """Noise that the sensor cut off at black. The fact is the share of the sites that it cut."""
    level, share = black_cut(raw), 0.0
    if level is not None:
        raw = mark_cut(raw, level)
        assert raw.bounds is not None
        share = np.count_nonzero(raw.bounds < 0) / raw.bounds.size
    return Corrected(raw, {"black_cut": Fact(float(f"{share:.2g}"), "estimate")})


def even_out_sites(raw: RawImage, ceiling: float, gains: bool, crosstalk: bool) -> Corrected:
    """Gains that repeat, such as unequal greens, and crosstalk; each only if it is asked for."""
    found = estimate_site_pattern(raw, ceiling, crosstalk)
    block = found.gains.value if gains and found.gains else np.ones((1, 1))
    spread, share = np.ptp(block), found.crosstalk.value if found.crosstalk else 0.0
    facts = _reported("site_gains", found.gains, spread) if gains else {}
    facts |= _reported("crosstalk", found.crosstalk, share) if crosstalk else {}
    if spread or found.crosstalk_to_undo:
        raw = without_site_pattern(raw, block, found.crosstalk_to_undo, ceiling)
    return Corrected(raw, facts)


def remove_banding(raw: RawImage, ceiling: float) -> Corrected:
    """Offsets of whole rows and columns. The facts are their standard deviations."""
    area, offsets = picture_area(raw), []
    facts: dict[str, Fact] = {}
    names = ("row_banding", area.height), ("column_banding", area.width)
    for (name, size), found in zip(names, estimate_banding(raw, area, ceiling), strict=True):
        facts |= _reported(name, found, found and found.value.sigma)
        offsets.append(found.value.offsets if found else np.zeros(size))
    if any(part.any() for part in offsets):
        raw = without_banding(raw, area, offsets[0], offsets[1], ceiling)
    return Corrected(raw, facts)


def match_white(raw: RawImage, ceiling: float, may_refit: bool) -> Corrected:
    """A W that is no mix of R, G and B. With `may_refit`, its response was only an estimate."""
    has_primaries = np.array_equal(raw.responses[:WHITE], np.eye(3))
    if not (has_primaries and raw.layout.used[: WHITE + 1] == list(range(WHITE + 1))):
        return Corrected(raw, {})
    even = raw.without_vignetting_gain()
    found = estimate_white_mismatch(even, ceiling, may_refit)
    facts = _reported("white_mismatch", found, found and found.value.size)
    if not found:
        return Corrected(raw, facts)
    mismatch = found.value
    if not np.array_equal(mismatch.response, raw.responses[WHITE]):
        facts["white_response"] = Fact(mismatch.response, "estimate")
        raw, even = (with_response(image, mismatch.response) for image in (raw, even))
    if mismatch.offset:
        facts["white_offset"] = Fact(mismatch.offset, "estimate")
        even = without_white_offset(even, mismatch.offset)
    if mismatch.size:
        even = with_white_matched(even, mismatch, ceiling - max(mismatch.offset, 0))
    elif not mismatch.offset:
        return Corrected(raw, facts)
    if raw.vignetting is not None:
        even = even.replace(samples=even.samples * raw.vignetting, vignetting=raw.vignetting)
    return Corrected(even, facts)


def separate_infrared(raw: RawImage, ceiling: float, alone: bool = False) -> Corrected:
    """The visible light of a sensor with I sites, or its infrared `alone`. The fact is its mean."""
    if INFRARED not in raw.layout.used or raw.responses[INFRARED].any():
        return Corrected(raw, {})
    infrared = infrared_picture(raw)
    raw = infrared_alone(raw, infrared) if alone else without_infrared(raw, infrared, ceiling)
    return Corrected(raw, {"infrared": Fact(float(f"{infrared.mean():.2g}"), "estimate")})
