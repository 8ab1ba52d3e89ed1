"""Choosing between the CPU and a GPU. PyTorch is imported only where a GPU may be used."""

import ctypes
import functools
import re

from rgbw_isp import native
from rgbw_isp.base.errors import InputError

_OLDEST_GPU, _NEWEST_COMPILED_GPU = (7, 5), (9, 0)  # as in CMakeLists.txt


@functools.cache
def _driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the NVIDIA driver supports, or None if there is no driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return divmod(version.value // 10, 100)


def _gpu_count() -> int:
    if not _driver_version():
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@functools.cache
def runs_our_kernels(index: int) -> bool:
    """Whether the extension's CUDA kernels were built, and suit this GPU and its driver."""
    import torch

    built, driver = native.cuda_version(), _driver_version()
    if not built or not driver:
        return False
    major, minor = map(int, built.split("."))
    capability = torch.cuda.get_device_capability(index)
    # A newer GPU runs PTX, which only a driver as new as the toolkit can compile.
    needed = (major, minor if capability > _NEWEST_COMPILED_GPU else 0)
    return capability >= _OLDEST_GPU and driver >= needed


def choose_device(name: str) -> str:
    """`cpu`, `cuda` or `cuda:N`. `auto` is the GPU if PyTorch can use one."""
    if name == "auto":
        return "cuda" if _gpu_count() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"unknown device {name!r}: give auto, cpu, cuda or cuda:N")
    if name != "cpu" and int(name.partition(":")[2] or 0) >= _gpu_count():
        raise InputError(f"cannot use {name}: PyTorch finds no such GPU")
    return name
