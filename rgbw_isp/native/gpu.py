"""Choosing between the CPU and a GPU."""

import re

import torch

from rgbw_isp import native
from rgbw_isp.base.errors import InputError


def choose_device(name: str) -> torch.device:
    """`auto` is the GPU if both PyTorch and this build can use one."""
    usable = torch.cuda.device_count() if native.cuda_version() and torch.cuda.is_available() else 0
    if name == "auto":
        name = "cuda" if usable else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"unknown device {name!r}: give auto, cpu, cuda or cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= usable:
        cause = (
            "PyTorch finds no such GPU"
            if native.cuda_version()
            else "rgbw-isp was built without nvcc"
        )
        raise InputError(f"cannot use {name}: {cause}")
    return device
