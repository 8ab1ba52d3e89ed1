"""Loading networks for the native engine, without PyTorch."""

import functools
from pathlib import Path
from typing import Any

from rgbw_isp.base.errors import InputError
from rgbw_isp.native import instruction_set
from rgbw_isp.native.packing import PackedNetwork, Role, pack
from rgbw_isp.nn.weight_files import Weights, read_weights, stamped

_PURPOSES = {"demosaicer": "dip or fast", "upsampler": "best", "merger": "merge"}


def _packed(weights: Weights, role: Role, name: object, integers: bool) -> PackedNetwork:
    try:
        config = weights.description["network"]
        # Without a limit, as in version 1, features can be too uneven for 16 bits.
        return pack(weights.arrays, config, role, integers and bool(config.get("feature_limit")))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{name} does not hold weights for {_PURPOSES[role]}") from None


@functools.lru_cache(maxsize=2)
def _from_file(path: Path, stamp: tuple[int, ...], role: Role, integers: bool) -> PackedNetwork:
    return _packed(read_weights(path), role, path, integers)


def load_packed(source: Any, role: Role) -> PackedNetwork:
    """From a file, which is read once however many frames use it, or from a PyTorch module."""
    integers = instruction_set() != "baseline"  # only vector instructions make them faster
    if not hasattr(source, "state_dict"):
        return _from_file(*stamped(source), role, integers)
    from rgbw_isp.nn.weights import weights_of

    return _packed(weights_of(source), role, "the network", integers)
