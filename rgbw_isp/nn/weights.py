"""Network weights as safetensors files that say which network they belong to."""

import copy
import functools
import json
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar, cast

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from rgbw_isp.base.atomic import PathLike, atomic_write
from rgbw_isp.base.errors import InputError, check_version, reading
from rgbw_isp.nn.demosaicer import Network

FORMAT_VERSION = 1

Model = TypeVar("Model", bound=nn.Module)


def shipped(name: str) -> Path:
    return Path(__file__).parent / "shipped" / f"{name}.safetensors"


def write_tensors(path: Path, tensors: dict[str, Tensor], **description: Any) -> None:
    metadata = {"rgbw_isp": json.dumps({"version": FORMAT_VERSION} | description)}
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(dense, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            description = json.loads(file.metadata()["rgbw_isp"])
            version, names = description["version"], file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a weights file of rgbw-isp") from None
    check_version(f"{path}: weights", FORMAT_VERSION, version)
    return tensors, description


def save_network(path: Path, network: nn.Module, **description: Any) -> None:
    """The network's `config` holds the arguments that build it."""
    tensors = {name: tensor.half() for name, tensor in network.state_dict().items()}
    write_tensors(path, tensors, network=network.config, **description)


@functools.lru_cache(maxsize=4)
def _build(path: Path, kind: Any, purpose: str, stamp: tuple[int, ...]) -> Any:
    tensors, description = read_tensors(path)
    try:
        # The random start is thrown away, and must not use up the caller's random numbers.
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            network = kind(**description["network"]).float()
        network.load_state_dict(tensors)
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{path} does not hold weights for {purpose}") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: some of its weights are NaN or infinite")
    return network


def load_model(source: PathLike | Model, kind: type[Model], purpose: str) -> Model:
    """A copy for the caller to keep. A file is read once, however many frames use it."""
    if isinstance(source, nn.Module):
        return copy.deepcopy(source)
    with reading(path := Path(source)):
        status = path.stat()
    stamp = status.st_ino, status.st_size, status.st_mtime_ns
    return copy.deepcopy(_build(path.absolute(), cast(Hashable, kind), purpose, stamp))


def load_network(source: PathLike | Network) -> Network:
    return load_model(source, Network, "dip or fast")
