"""Choosing where the networks run."""

import contextlib
import re
from collections.abc import Callable, Iterator

import torch

from rgbw_isp import native
from rgbw_isp.base.errors import InputError

_WARM_UP_CALLS = 3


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


@contextlib.contextmanager
def own_autograd(device: torch.device) -> Iterator[None]:
    """Gradients on and autocast off, whatever mode the caller is in."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


class Replayed:
    """Calls a step. On CUDA, calls with the same numbers as before replay it as a captured graph.

    The step must read its tensors from fixed buffers, and its result is overwritten by the next.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.calls = device, 0
        self.numbers: tuple[float, ...] | None = None

    def __call__(self, step: Callable[..., torch.Tensor], *numbers: float) -> torch.Tensor:
        if self.device.type != "cuda":
            return step(*numbers)
        with torch.cuda.device(self.device):
            if numbers != self.numbers:
                self.numbers, self.calls = numbers, 0
                self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            self.calls += 1
            if self.calls <= _WARM_UP_CALLS:
                # On the stream of the capture, so that libraries set up their workspaces for it.
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    self.result = step(*numbers)
                torch.cuda.current_stream().wait_stream(self.stream)
                return self.result
            if self.calls == _WARM_UP_CALLS + 1:
                with torch.cuda.graph(
                    self.graph, stream=self.stream, capture_error_mode="thread_local"
                ):
                    self.result = step(*numbers)
            self.graph.replay()
            return self.result
