"""Camera makers' own raw formats, through LibRaw."""

from pathlib import Path

import numpy as np

from rgbw_isp.color.camera import D65
from rgbw_isp.errors import InputError
from rgbw_isp.io.source import RawFile, check_size
from rgbw_isp.patterns import Tile
from rgbw_isp.tags import Calibration, Tags

# LibRaw takes some headerless files for cameras by their length alone, so it gets only these.
SUFFIXES = frozenset(
    f".{name}"
    for name in "3fr arw cr2 cr3 crw dcr erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw".split()  # noqa: SIM905
)
_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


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
        black, pattern = np.array(raw.black_level_per_channel), None
        if samples.ndim == 3:
            samples, black = samples[..., :3], black[:3].reshape(1, 1, 3)
        else:
            period = len(raw.raw_pattern)
            colors = raw.raw_colors_visible[:period, :period]
            # Colour 3 is the second green.
            pattern, black = (
                Tile.from_indices(np.where(colors == 3, 1, colors)),
                black[colors][..., None],
            )
        stated = [
            level for level in raw.camera_white_level_per_channel or () if level > black.max()
        ]
        matrix, gains = (
            np.array(raw.rgb_xyz_matrix[:3], float),
            np.array(raw.camera_whitebalance[:3]),
        )
        tags = Tags(
            "camera raw",
            pattern=pattern,
            encoding="linear",
            black=black,
            white=np.array([min([raw.white_level, *stated])]),
            orientation=_ORIENTATION_OF_FLIP[sizes.flip & 7],
            calibrations=(Calibration(D65, matrix),) if np.linalg.matrix_rank(matrix) == 3 else (),
            neutral=1 / gains if (gains > 0).all() else None,
        )
    return RawFile(tags, lambda _: samples)
