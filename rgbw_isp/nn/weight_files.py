"""Weights files as NumPy arrays: safetensors that say which network they belong to.

This module imports no PyTorch, because the native engine reads the same files.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from rgbw_isp.base.atomic import PathLike, atomic_write
from rgbw_isp.base.errors import InputError, check_version, reading

FORMAT_VERSION = 2
# Version 2 shows the demosaicer three more features, at each of the four sites of a cell.
_COLUMNS_SINCE_VERSION_1 = 12
# What the upsampling study's network adds to each place in the Bayer tile, if it is `marked`.
STUDY_MARKS = ((-0.75, -0.25), (0.25, 0.75))


class Weights(NamedTuple):
    """`description["network"]` holds the arguments that build the network."""

    arrays: dict[str, np.ndarray]
    description: dict[str, Any]


def shipped(name: str) -> Path:
    return Path(__file__).parent / "shipped" / f"{name}.safetensors"


def write_weights(path: Path, weights: Weights) -> None:
    metadata = {"rgbw_isp": json.dumps(weights.description | {"version": FORMAT_VERSION})}
    dense = {name: np.asarray(array, order="C") for name, array in weights.arrays.items()}
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(dense, metadata))


def _from_version_1(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With zero weights for the new features, the network is the old one."""
    heads = arrays.keys() & {"head.weight", "demosaicer.head.weight"}
    padding = (0, 0), (0, _COLUMNS_SINCE_VERSION_1)
    return arrays | {name: np.pad(arrays[name], padding) for name in heads}


def read_weights(path: Path) -> Weights:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["rgbw_isp"])
            version, names = description["version"], file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        arrays = _from_version_1(arrays) if version == 1 else arrays
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (safetensors.SafetensorError, OSError, AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a weights file of rgbw-isp") from None
    check_version(f"{path}: weights", FORMAT_VERSION, version)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{path} is damaged: some of its weights are NaN or infinite")
    return Weights(arrays, description)


def stamped(source: PathLike) -> tuple[Path, tuple[int, ...]]:
    """A cache key: the file's full path, and numbers that change when the file does."""
    with reading(path := Path(source)):
        status = path.stat()
    return path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns)
