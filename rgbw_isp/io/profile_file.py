"""A sensor's profile as a file: a ZIP of `profile.json` and the .npy arrays that it names.

It holds only numbers and text. docs/calibration.md specifies it, and every version written so far
must stay readable.
"""

import dataclasses
import functools
import hashlib
import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, get_args

import numpy as np

from rgbw_isp.base.atomic import Claim, PathLike, atomic_write
from rgbw_isp.base.errors import InputError, check_choice, check_version, reading
from rgbw_isp.base.limits import check_magnitude, check_size
from rgbw_isp.io import descriptions
from rgbw_isp.io.descriptions import read_array
from rgbw_isp.model.layouts import IndexMap
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.pattern import FixedPattern, strips
from rgbw_isp.model.profile import BlackLevel, Encoding, HeaderlessFormat, Packing, SensorProfile

FORMAT_VERSION = 1
_KEY, _DESCRIPTION = "rgbw_isp_profile", "profile.json"
_NPY_HEADER_BYTES, _MOST_JSON_BYTES = 4096, 500_000_000
_PLAIN_FIELDS = (
    "iso", "white_response", "encoding", "clips", "linearization", "white", "file_levels",
    "read_noise", "counts_per_electron", "neutral", "measured",
)  # fmt: skip


def _size_of(profile: SensorProfile) -> tuple[int, ...] | None:
    """Its stated size, or else that of a plane that it holds."""
    index_map = profile.layout.values if isinstance(profile.layout, IndexMap) else None
    planes = (plane.shape[::-1] for plane in (profile.defects, index_map) if plane is not None)
    return profile.size or next(planes, None)


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def array(self, name: str, values: np.ndarray) -> str:
        """Store it, and give the member's name."""
        name = f"{name}-{len(self._archive.namelist())}.npy"
        # A ZipInfo has a fixed date, so the same profile always gives the same file.
        with self._archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
            np.lib.format.write_array(member, values, allow_pickle=False)
        return name

    def pattern(self, name: str, pattern: FixedPattern) -> dict[str, Any]:
        keys: dict[str, Any] = pattern._asdict()
        if (sites := pattern.sites) is not None:
            # As 16-bit multiples of a power of 2, which a second save leaves as they are.
            step = 2.0 ** (math.frexp(max(sites.max(), -sites.min(), 1e-9) * 1.001)[1] - 15)
            steps = np.empty(sites.shape, "<i2")
            for strip in strips(sites.shape):
                steps[strip] = np.rint(sites[strip] * np.float32(1 / step))
            keys["sites"] = {"step": step, "file": self.array(name, steps)}
        return keys

    def profile(self, profile: SensorProfile) -> dict[str, Any]:
        if profile.value_maps:
            raise InputError("a profile cannot keep the curves of a DNG's opcodes")
        keys = {name: getattr(profile, name) for name in _PLAIN_FIELDS}
        keys |= {
            "size": _size_of(profile),
            "cfa": profile.layout and descriptions.describe_layout(profile.layout),
            "headerless": profile.headerless and profile.headerless._asdict(),
            "black": profile.black and profile.black._asdict(),
            "noise": profile.noise and dataclasses.asdict(profile.noise),
            "offsets": profile.offsets and self.pattern("offsets", profile.offsets),
            "response": profile.response and self.pattern("response", profile.response),
        }
        if profile.shading is not None:
            keys["shading"] = self.array("shading", profile.shading.astype("<f4"))
        if profile.defects is not None:
            places = np.divmod(np.flatnonzero(profile.defects), profile.defects.shape[1])
            keys["defects"] = self.array("defects", np.stack(places, 1).astype("<i4"))
        for name, describe in (
            ("calibrations", descriptions.describe_calibration),
            ("gain_maps", descriptions.describe_gain_map),
            ("other_gains", self.profile),
        ):
            keys[name] = list(map(describe, getattr(profile, name) or ())) or None
        return {name: value for name, value in keys.items() if value is not None}


def _numbers(values: Any, *shape: int, least: float = -np.inf) -> Any:
    found = read_array(values, *shape)
    if found is not None:
        check_magnitude("a profile's numbers", found / 2**32)
        if not found.size or found.min() < least:
            raise ValueError("a value is out of range")
    return found


def _single(values: Any) -> Any:
    return None if values is None else values.astype(np.float32)


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, size: Any) -> None:
        self._archive = archive
        self._size = size and (int(size[0]), int(size[1]))
        if self._size:
            check_size(*self._size)
        self._shape = self._size[::-1] if self._size else (0, 0)

    def array(self, name: str, dtype: str, most_values: int) -> np.ndarray:
        most_bytes = most_values * np.dtype(dtype).itemsize + _NPY_HEADER_BYTES
        if self._archive.getinfo(name).file_size > most_bytes:
            raise ValueError(f"{name} is too large for this sensor")
        # Read whole, so that its checksum is tested.
        member = io.BytesIO(self._archive.read(name))
        values = np.lib.format.read_array(member, allow_pickle=False)
        if values.dtype != dtype:
            raise ValueError(f"{name} holds {values.dtype}")
        return values

    def pattern(self, keys: dict[str, Any]) -> FixedPattern:
        block, sites = keys["block"], keys["sites"]
        if sites is not None:
            steps = self.array(sites["file"], "<i2", math.prod(self._shape)).reshape(self._shape)
            sites = steps * np.float32(_numbers(sites["step"]))
        return FixedPattern(
            _single(_numbers(block, len(block or ()), -1)),
            _single(_numbers(keys["rows"], self._shape[0])),
            _single(_numbers(keys["columns"], self._shape[1])),
            sites,
        )

    def defects(self, name: str) -> np.ndarray:
        places = self.array(name, "<i4", 2 * math.prod(self._shape))
        mask = np.zeros(self._shape, bool)
        mask.flat[np.ravel_multi_index(tuple(places.T), self._shape)] = True
        return mask

    def shading(self, name: str) -> np.ndarray:
        grid = self.array(name, "<f4", 2**24)
        return _single(_numbers(grid, *grid.shape[:2], -1, least=1e-3))

    def black(self, keys: dict[str, Any]) -> BlackLevel:
        block = _numbers(keys["block"], *np.shape(keys["block"])[:2], -1)
        return BlackLevel(block, _numbers(keys["by_row"], -1), _numbers(keys["by_column"], -1))

    def headerless(self, keys: dict[str, Any]) -> HeaderlessFormat:
        sizes = (int(_numbers(keys[key], least=0)) for key in ("width", "height", "offset"))
        width, height, offset = sizes
        packing: Any = check_choice("packing", get_args(Packing), keys["packing"])
        return HeaderlessFormat(
            width, height, packing, keys["stride"] and int(keys["stride"]), offset
        )

    def other_gains(self, gains: list[dict[str, Any]]) -> tuple[SensorProfile, ...]:
        return tuple(self.profile(keys | {"iso": keys["iso"]}) for keys in gains)

    def profile(self, keys: dict[str, Any]) -> SensorProfile:
        readers: dict[str, Any] = {
            "size": lambda _: self._size,
            "cfa": lambda cfa: descriptions.read_layout(cfa, self._shape),
            "headerless": self.headerless,
            "encoding": lambda name: check_choice("encoding", get_args(Encoding), name),
            "clips": bool,
            "iso": lambda iso: float(_numbers(iso, least=1e-6)),
            "linearization": lambda table: _numbers(table, -1),
            "black": self.black,
            "white": lambda level: _numbers(level, *np.shape(level)[:1]).tolist(),
            "file_levels": lambda levels: tuple(_numbers(levels, 2).tolist()),
            "white_response": lambda response: tuple(_numbers(response, 3).tolist()),
            "noise": lambda noise: Noise(**noise),
            "read_noise": lambda values: _numbers(values, -1, least=0),
            "counts_per_electron": lambda values: _numbers(values, -1, least=1e-30),
            "offsets": self.pattern,
            "response": self.pattern,
            "defects": self.defects,
            "shading": self.shading,
            "gain_maps": lambda maps: tuple(map(descriptions.read_gain_map, maps)),
            "calibrations": lambda found: tuple(map(descriptions.read_calibration, found)),
            "neutral": lambda neutral: _numbers(neutral, 3, least=1e-6),
            "other_gains": self.other_gains,
            "measured": dict,
        }
        values = {check_choice("key", readers, key): readers[key](keys[key]) for key in keys}
        return SensorProfile(layout=values.pop("cfa", None), **values)


def is_profile(path: Path) -> bool:
    """Whether this is a profile's file, be it whole or damaged."""
    with reading(path), path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK\3\4") and (_DESCRIPTION.encode() in start or b".npy" in start)


def _write(file: BinaryIO, profile: SensorProfile) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        keys = {"version": FORMAT_VERSION} | _Writer(archive).profile(profile)
        text = json.dumps({_KEY: keys}, default=lambda values: values.tolist(), allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), text)


def profile_digest(profile: SensorProfile) -> str:
    stored = io.BytesIO()
    _write(stored, profile)
    return hashlib.sha256(stored.getbuffer()).hexdigest()


def write_profile(path: PathLike, profile: SensorProfile, *, force: bool = False) -> None:
    """Save a profile, for `--profile`. `force` replaces a file.

    >>> write_profile("camera.profile", SensorProfile(layout="grbg", black=64, white=4095))
    >>> read_raw("plain.tif", profile="camera.profile").facts["white"]
    Fact(value=4095, source='profile')
    """
    with Claim([Path(path)], force=force).held(), atomic_write(Path(path)) as file:
        _write(file, profile)


@functools.lru_cache(maxsize=1)  # a batch asks for the same profile with every file
def _read(path: Path, state: tuple[int, ...]) -> SensorProfile:
    if not zipfile.is_zipfile(path) and not is_profile(path):
        raise InputError("this is not a profile: `rgbw-isp calibrate` makes one")
    with zipfile.ZipFile(path) as archive:
        if _DESCRIPTION not in archive.namelist():
            raise InputError("this is not a profile: `rgbw-isp calibrate` makes one")
        if archive.getinfo(_DESCRIPTION).file_size > _MOST_JSON_BYTES:
            raise ValueError("its description is too long")
        keys = json.loads(archive.read(_DESCRIPTION))[_KEY]
        check_version("profile", FORMAT_VERSION, keys.pop("version"))
        return _Reader(archive, keys.get("size")).profile(keys)


def read_profile(path: PathLike) -> SensorProfile:
    """Load a profile that `rgbw-isp calibrate` or `write_profile` has saved.

    >>> write_profile("camera.profile", SensorProfile(layout="grbg", black=64))
    >>> read_profile("camera.profile")
    <SensorProfile: layout, black>
    """
    with reading(Path(path)):
        status = Path(path).stat()
        state = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _read(Path(path), state)
