"""A sensor's values as JSON holds them, in a raw TIFF and in a profile."""

import base64
import dataclasses
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbw_isp.base.limits import check_size
from rgbw_isp.model.layouts import IndexMap, Layout, RandomLayout, Tile
from rgbw_isp.model.maps import GainMap, Region
from rgbw_isp.model.profile import Calibration


def pack(values: np.ndarray, dtype: str = "u1") -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(values, dtype).data)).decode()


def unpack(text: str, shape: Sequence[int], dtype: str = "u1") -> np.ndarray:
    check_size(math.prod(shape), 1)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    packed = zlib.decompressobj().decompress(base64.b64decode(text), size)
    return np.frombuffer(packed, dtype).reshape(shape)


def describe_layout(layout: Layout) -> dict[str, Any]:
    if isinstance(layout, Tile):
        return {"tile": layout.letters}
    if isinstance(layout, RandomLayout):
        return {"random": dataclasses.asdict(layout)}
    return {"map": pack(layout.values)}


def read_layout(cfa: dict[str, Any], shape: tuple[int, int]) -> Layout:
    if "tile" in cfa:
        return Tile(cfa["tile"])
    if "random" in cfa:
        random = cfa["random"]
        return RandomLayout(int(random["seed"]), tuple(random["ratio"]), bool(random["stratified"]))
    return IndexMap(unpack(cfa["map"], shape))


def describe_gain_map(gain_map: GainMap) -> dict[str, Any]:
    region = [(part.start, part.stop, part.step) for part in vars(gain_map.region).values()]
    gains: dict[str, Any] = {"grid": gain_map.gains.shape, "gains": pack(gain_map.gains, "<f4")}
    return vars(gain_map) | gains | {"region": region}


def read_gain_map(stated: dict[str, Any]) -> GainMap:
    region = Region(*(slice(*part) for part in stated["region"]))
    gains = np.atleast_3d(unpack(stated["gains"], stated["grid"], "<f4"))
    return GainMap(region, read_array(stated["origin"], 2), read_array(stated["spacing"], 2), gains)


def read_array(values: Any, *shape: int) -> Any:
    return None if values is None else np.asarray_chkfinite(values, float).reshape(shape)


def describe_calibration(calibration: Calibration) -> dict[str, Any]:
    keys = dataclasses.asdict(calibration)
    return {key: value for key, value in keys.items() if key != "white_xy" or value is not None}


def read_calibration(stated: dict[str, Any]) -> Calibration:
    names = "color_matrix", "to_this_camera", "forward_matrix"
    matrices = {name: read_array(stated[name], 3, 3) for name in names}
    white = read_array(stated.get("white_xy"), 2)
    return Calibration(int(stated["illuminant"]), white_xy=white, **matrices)
