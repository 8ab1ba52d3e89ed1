"""Saving and loading the networks as PyTorch modules."""

import copy
import functools
from collections.abc import Hashable
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from rgbw_isp.base.atomic import PathLike
from rgbw_isp.base.errors import InputError
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.weight_files import Weights, read_weights, stamped, write_weights


def _as_weights(tensors: dict[str, Tensor], **description: Any) -> Weights:
    return Weights({name: value.numpy(force=True) for name, value in tensors.items()}, description)


def write_tensors(path: Path, tensors: dict[str, Tensor], **description: Any) -> None:
    write_weights(path, _as_weights(tensors, **description))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    arrays, description = read_weights(path)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}, description


def weights_of(network: nn.Module) -> Weights:
    return _as_weights(network.state_dict(), network=network.config)


def save_network(path: Path, network: nn.Module, **description: Any) -> None:
    """The network's `config` holds the arguments that build it."""
    tensors = {name: tensor.half() for name, tensor in network.state_dict().items()}
    write_tensors(path, tensors, network=network.config, **description)


def blank_model[Model: nn.Module](kind: type[Model], config: dict[str, Any]) -> Model:
    """A model to load weights into. Its random start uses none of the caller's random numbers."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        return kind(**config).float()


@functools.lru_cache(maxsize=4)
def _build(path: Path, stamp: tuple[int, ...], kind: Any, purpose: str) -> Any:
    tensors, description = read_tensors(path)
    try:
        network = blank_model(kind, description["network"])
        network.load_state_dict(tensors)
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{path} does not hold weights for {purpose}") from None
    return network


def load_model[Model: nn.Module](
    source: PathLike | Model, kind: type[Model], purpose: str
) -> Model:
    """A copy for the caller to keep. A file is read once, however many frames use it."""
    if isinstance(source, nn.Module):
        return copy.deepcopy(source)
    return copy.deepcopy(_build(*stamped(source), cast(Hashable, kind), purpose))


def load_network(source: PathLike | Network) -> Network:
    return load_model(source, Network, "dip or fast")
