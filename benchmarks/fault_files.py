"""The small inputs of a folder of faults, each beside its right value."""

import numpy as np
import tifffile

from rgbw_isp import Pipeline, cpsnr

_TWELVE_BITS = {"black": 256, "white": 4095}
_MIXED_WHITE = {"cfa": "rggb", "white_response": "0.3,0.5,0.2"}
# The options for `read` and `levels`, and the least CPSNR against the file's truth.
SCORED = {
    "text-on-paper": ({"cfa": "kodak"}, _TWELVE_BITS, 33),
    "rccb": ({"cfa": "rccb"}, _TWELVE_BITS, 45),
    "dark-clipped-at-zero": ({"cfa": "rggb"}, {"black": 0, "white": 4095}, 44),
    "letterbox": ({"cfa": "rggb"}, _TWELVE_BITS, 38.2),
    "infrared-in-w": ({"cfa": "kodak"}, _TWELVE_BITS, 46),
}
# The options for `read`, the right colour (None: the samples, as grey), and the largest error.
EXACT = {
    "hard-edges": (_MIXED_WHITE, None, 0.25),
    "rgb-ir": ({"cfa": "RGBG/GIGI/BGRG/GIGI"}, (0.5, 0.3, 0.2), 0.01),
    "hot-sites": (_MIXED_WHITE, 0.2, 0.03),
    "unequal-greens": ({"cfa": "rggb"}, 0.4, 0.005),
}


def developed(path, method, read, levels=None):
    pipeline = Pipeline().configure(
        read=read,
        levels=levels or {},
        demosaic={"method": method},
        encode={"space": "none", "depth": "float"},
    )
    return pipeline.run(path).data


def rows(folder, methods):
    """Each file's name, its right value, and what each method gives."""
    for name, (read, levels, least) in SCORED.items():
        truth = tifffile.imread(folder / f"{name}.truth.tif").astype(np.float32)
        pictures = (developed(folder / f"{name}.tif", m, read, levels) for m in methods)
        yield name, f"{least} dB or more", *(float(cpsnr(truth, rgb)) for rgb in pictures)
    for name, (read, color, most) in EXACT.items():
        path = folder / f"{name}.npy"
        truth = np.load(path)[..., None] if color is None else color
        errors = (abs(developed(path, m, read) - truth).max() for m in methods)
        yield name, f"within {most}", *(f"{error:.4f}" for error in errors)
