"""rgbw-isp's own raw: an ordinary 16-bit TIFF whose ImageDescription holds JSON.

docs/formats.md specifies it. Every version written so far must stay readable.
"""

import base64
import dataclasses
import json
import math
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from rgbw_isp.base.atomic import atomic_write, check_output
from rgbw_isp.base.errors import InputError, check_version
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import WHITE, IndexMap, Pattern, RandomLayout, Tile
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import Calibration, Tags

FORMAT_VERSION = 1
_KEY = "rgbw_isp_raw"


def _describe_pattern(pattern: Pattern) -> dict[str, Any]:
    if isinstance(pattern, Tile):
        return {"tile": pattern.letters}
    if isinstance(pattern, RandomLayout):
        return {"random": dataclasses.asdict(pattern)}
    return {
        "map": base64.b64encode(zlib.compress(pattern.indices(*pattern.values.shape).data)).decode()
    }


def _read_pattern(cfa: dict[str, Any], width: int, height: int) -> Pattern:
    if "tile" in cfa:
        return Tile(cfa["tile"])
    if "random" in cfa:
        random = cfa["random"]
        return RandomLayout(int(random["seed"]), tuple(random["ratio"]), bool(random["stratified"]))
    packed = zlib.decompressobj().decompress(base64.b64decode(cfa["map"]), width * height)
    return IndexMap(np.frombuffer(packed, np.uint8).reshape(height, width))


def _array(values: Any, *shape: int) -> Any:
    return None if values is None else np.asarray_chkfinite(values, float).reshape(shape)


def _read_calibration(stated: dict[str, Any]) -> Calibration:
    matrices = (
        _array(stated[name], 3, 3) for name in ("color_matrix", "to_this_camera", "forward_matrix")
    )
    return Calibration(int(stated["illuminant"]), *matrices)


def is_own_description(description: str) -> bool:
    return f'"{_KEY}"' in description


def read_description(description: str, width: int, height: int, plain: Tags) -> Tags:
    """The `plain` tags, with those of our own description if there is one."""
    if not is_own_description(description):
        return plain
    stated = json.loads(description)[_KEY]
    check_version("raw", FORMAT_VERSION, stated["version"])
    if stated["encoding"] not in ("linear", "srgb"):
        raise ValueError("unknown encoding")
    # After a crop in another program, the stored pattern is no longer this frame's.
    intact = (stated["width"], stated["height"]) == (width, height)
    return dataclasses.replace(
        plain,
        format=f"rgbw-isp TIFF, version {stated['version']}",
        pattern=_read_pattern(stated["cfa"], width, height) if intact else None,
        white_response=tuple(stated["white_response"]),
        black=np.full((1, 1, 1), float(stated["black"])),
        white=np.array([float(stated["white"])]),
        clips=bool(stated["clips"]),
        noise=stated["noise"] and Noise(**stated["noise"]),
        encoding=stated["encoding"],
        neutral=_array(stated["neutral"], 3),
        white_xy=_array(stated["white_xy"], 2),
        calibrations=tuple(map(_read_calibration, stated["calibrations"])),
        baseline_exposure=float(stated["baseline_exposure"]),
    )


def write_raw(path: str | os.PathLike[str], frame: Frame, *, force: bool = False) -> None:
    """Save a made mosaic. The levels leave room for its noise, so no sample is clipped."""
    check_output(Path(path), force=force)
    if frame.tags.pattern is None or not frame.is_mosaic or frame.tags.format != "array":
        raise InputError("write_raw saves simulated and upsampled mosaics only")
    below, above = max(0.0, -float(frame.pixels.min())), max(1.0, float(frame.pixels.max()))
    span = math.floor(65535 / (below + above)) - (below > 0)
    if span < 1024:
        raise InputError(f"samples from {-below:.3g} to {above:.3g} do not fit a 16-bit raw")
    black, (height, width) = math.ceil(below * span), frame.pixels.shape
    description = {
        "version": FORMAT_VERSION,
        "width": width,
        "height": height,
        "cfa": _describe_pattern(frame.tags.pattern),
        "white_response": [float(f"{value:.7g}") for value in frame.layout[1][WHITE]],
        "black": black,
        "white": black + span,
        "clips": frame.tags.clips,
        "noise": frame.noise and dataclasses.asdict(frame.noise),
        "encoding": frame.encoding,
        "neutral": frame.tags.neutral,
        "white_xy": frame.tags.white_xy,
        "calibrations": [
            dataclasses.asdict(calibration) for calibration in frame.tags.calibrations
        ],
        "baseline_exposure": frame.tags.baseline_exposure,
    }
    samples = np.rint(frame.pixels * span + black).clip(0, 65535).astype(np.uint16)
    with atomic_write(Path(path)) as file:
        text = json.dumps({_KEY: description}, default=np.ndarray.tolist)
        tifffile.imwrite(
            file,
            samples,
            photometric="minisblack",
            description=text,
            metadata=None,
            software="rgbw-isp",
            extratags=[(274, "H", 1, frame.tags.orientation or 1, True)],
        )
