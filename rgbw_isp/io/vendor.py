"""Camera makers' own raw formats, through LibRaw."""

from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_size
from rgbw_isp.color.camera import D65, calibration_from_matrix
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.layouts import Tile
from rgbw_isp.model.profile import Calibration, SensorProfile, Shot

# LibRaw takes some headerless files for cameras by their length alone, so it gets only these.
SUFFIXES = frozenset({
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos",
    ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw",
})  # fmt: skip
_PANASONIC = b"IIU\0"
# Formats that are known by their first bytes, under any name.
SIGNATURES = (_PANASONIC, b"IIRO", b"IIRS", b"MMOR", b"FUJIFILM", b"\0MRM", b"IIIICwaR", b"MMMMRaw")
_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


def _calibrations(raw: Any) -> tuple[Calibration, ...]:
    """LibRaw has a matrix from its camera table, or one from the file, or zeros."""
    from_xyz, to_srgb = raw.rgb_xyz_matrix[:3].astype(float), raw.color_matrix[:, :3].astype(float)
    daylight = np.array(raw.daylight_whitebalance[:3])
    if np.linalg.matrix_rank(from_xyz) == 3:
        return (Calibration(D65, from_xyz),)
    if np.linalg.matrix_rank(to_srgb) == 3 and (daylight > 0).all():
        return (calibration_from_matrix(to_srgb, 1 / daylight),)
    return ()


def open_vendor(path: Path) -> RawFile:
    import rawpy

    with path.open("rb") as file, rawpy.imread(file) as raw:
        sizes = raw.sizes
        check_size(sizes.width, sizes.height)
        samples = raw.raw_image_visible.copy()
        if raw.num_colors != 3 or samples.shape[:2] != (sizes.height, sizes.width):
            raise InputError(
                "this camera's sensor layout is not supported: convert the file to DNG"
            )
        black, tile = np.array(raw.black_level_per_channel), None
        if raw.raw_pattern is None:
            samples, black = samples[..., :3], black[:3].reshape(1, 1, 3)
        else:
            period = len(raw.raw_pattern)
            colors = raw.raw_colors_visible[:period, :period]
            # Colour 3 is the second green.
            tile = Tile.from_indices(np.where(colors == 3, 1, colors))
            black = black[colors][..., None]
        stated = [
            level for level in raw.camera_white_level_per_channel or () if level > black.max()
        ]
        gains = np.array(raw.camera_whitebalance[:3])
        sensor = SensorProfile(
            layout=tile,
            encoding="linear",
            black=black,
            white=min([raw.white_level, *stated]),
            calibrations=_calibrations(raw) or None,
        )
    neutral = 1 / gains if (gains > 0).all() else None
    shot = Shot(orientation=_ORIENTATION_OF_FLIP[sizes.flip & 7], neutral=neutral)
    return RawFile("camera raw", lambda _: samples, sensor, shot)
