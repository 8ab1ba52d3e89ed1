"""rgbw-isp's own raw: an ordinary 16-bit TIFF whose ImageDescription holds JSON.

docs/formats.md specifies it. Every version written so far must stay readable.
"""

import dataclasses
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from rgbw_isp.base.atomic import Claim, PathLike, atomic_write
from rgbw_isp.base.errors import InputError, check_version
from rgbw_isp.base.notes import note
from rgbw_isp.io.descriptions import (
    describe_calibration,
    describe_gain_map,
    describe_layout,
    pack,
    read_array,
    read_calibration,
    read_gain_map,
    read_layout,
    unpack,
)
from rgbw_isp.io.exif import write_into
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.maps import GainMap, LateCrop, gains_from_maps, grid_at_sites
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import SensorProfile

FORMAT_VERSION = 2
_KEY = "rgbw_isp_raw"
_VIGNETTING_STEP = 16


def is_own_description(description: str) -> bool:
    return f'"{_KEY}"' in description


def read_description(page: tifffile.TiffPage, plain: RawFile) -> RawFile:
    """The `plain` TIFF, with what our own description says if the page has one."""
    if not is_own_description(page.description):
        return plain
    stated, shape = json.loads(page.description)[_KEY], (page.imagelength, page.imagewidth)
    check_version("raw", FORMAT_VERSION, stated["version"])
    if stated["encoding"] not in ("linear", "srgb"):
        raise ValueError("unknown encoding")
    # After a crop in another program, nothing that depends on a site's place still holds.
    placed = stated if (stated["height"], stated["width"]) == shape else {}
    sensor = SensorProfile(
        layout=read_layout(stated["cfa"], shape) if placed else None,
        white_response=tuple(stated["white_response"]),
        black=float(stated["black"]),
        white=float(stated["white"]),
        clips=bool(stated["clips"]),
        noise=stated["noise"] and Noise(**stated["noise"]),
        encoding=stated["encoding"],
        calibrations=tuple(map(read_calibration, stated["calibrations"])) or None,
        gain_maps=tuple(map(read_gain_map, placed.get("gain_maps", ()))) or None,
        defects=unpack(placed["defects"], shape) > 0 if "defects" in placed else None,
    )
    shot = dataclasses.replace(
        plain.shot,
        crop=Box(*map(int, placed["crop"])) if "crop" in placed else None,
        neutral=read_array(stated["neutral"], 3),
        white_xy=read_array(stated["white_xy"], 2),
        baseline_exposure=float(stated["baseline_exposure"]),
        pixel_aspect=float(np.clip(stated.get("pixel_aspect", 1), 1 / 16, 16)),
    )
    name = f"rgbw-isp TIFF, version {stated['version']}"
    return RawFile(name, plain.samples, sensor, shot, plain.camera, is_rescaled=True)


def _corrections(frame: Frame) -> tuple[np.ndarray, dict[str, Any]]:
    """The samples to store, and the keys of version 2: the corrections that they still need."""
    samples, maps, defects = frame.pixels, frame.sensor.gain_maps or (), frame.sensor.defects
    if frame.sensor.shading is not None:
        gains = grid_at_sites(frame.sensor.shading, frame.raw.layout, frame.raw.indices)
        maps = (GainMap.sampling(gains),)
    if frame.raw.vignetting is not None:
        # Stored as the lens darkened them, the samples keep one noise and one white level.
        maps = (*maps, GainMap.sampling(frame.raw.vignetting, _VIGNETTING_STEP))
        samples = samples / gains_from_maps(maps[-1:], samples.shape)
        if frame.raw.bounds is not None:
            # Shading has spread the saturated sites, and a reader knows them by their one level.
            samples[frame.raw.bounds > 0] = samples[frame.raw.indices == WHITE].max(initial=0)
    waiting = frame.shot.after_demosaic
    if waiting or frame.shot.gain_table:
        note("a raw TIFF cannot keep the corrections that the DNG asks for after demosaicing")
    crops = (step.within(samples.shape) for step in waiting if isinstance(step, LateCrop))
    keys: dict[str, Any] = {
        "crop": next(crops, frame.shot.crop),
        "pixel_aspect": frame.shot.pixel_aspect != 1 and frame.shot.pixel_aspect,
        "gain_maps": list(map(describe_gain_map, maps)),
    }
    keys["defects"] = None if defects is None else pack(defects)
    return samples, {key: value for key, value in keys.items() if value}


def write_raw(path: PathLike, frame: Frame | Sequence[Frame], *, force: bool = False) -> None:
    """Save a levelled mosaic as a 16-bit TIFF that describes itself.

    The levels leave room for the noise, so no sample is clipped. `force` replaces a file. A list
    of one sensor's frames makes a stack, which the first of them describes.

    >>> write_raw("grey.tiff", simulate(np.full((4, 6, 3), 0.5), "grbg"))
    >>> read_raw("grey.tiff").facts["cfa"]
    Fact(value='grbg (GR/BG)', source='file')
    """
    claim, frames = Claim([Path(path)], force=force), [frame] if isinstance(frame, Frame) else frame
    if not frames or any(each.kind != Kind.RAW or not each.is_mosaic for each in frames):
        raise InputError("write_raw saves a levelled mosaic, such as read_raw or simulate gives")
    frame, *later = frames
    if not all(np.array_equal(each.raw.indices, frame.raw.indices) for each in later):
        raise InputError("the frames of a stack must have one size and one CFA")
    values, corrections = _corrections(frame)
    pages = [values, *(_corrections(each)[0] for each in later)]
    below = max(0.0, *(-float(page.min()) for page in pages))
    above = max(1.0, *(float(page.max()) for page in pages))
    span = math.floor(65535 / (below + above)) - (below > 0)
    if span < 1024:
        raise InputError(f"samples from {-below:.3g} to {above:.3g} do not fit a 16-bit raw")
    black, (height, width) = math.ceil(below * span), frame.pixels.shape
    description = {
        "version": 2 if corrections else 1,  # so that older releases open what they can
        "width": width,
        "height": height,
        "cfa": describe_layout(frame.raw.layout),
        "white_response": [float(f"{value:.7g}") for value in frame.raw.responses[WHITE]],
        "black": black,
        "white": black + span,
        "clips": frame.clips,
        "noise": frame.noise and dataclasses.asdict(frame.noise),
        "encoding": frame.encoding,
        "neutral": frame.shot.neutral,
        "white_xy": frame.shot.white_xy,
        "calibrations": list(map(describe_calibration, frame.sensor.calibrations or ())),
        "baseline_exposure": frame.shot.baseline_exposure,
    }
    with claim.held(), atomic_write(Path(path)) as file, tifffile.TiffWriter(file) as tiff:
        text = json.dumps({_KEY: description | corrections}, default=np.ndarray.tolist)
        tags = [
            (274, "H", 1, frame.shot.orientation or 1, True),
            *write_into(tiff, frame.shot.exif),
        ]
        for number, page in enumerate(pages):
            tiff.write(
                np.rint(page * span + black).clip(0, 65535).astype(np.uint16),
                photometric="minisblack",
                description=None if number else text,
                metadata=None,
                software="rgbw-isp",
                extratags=[] if number else tags,
            )
