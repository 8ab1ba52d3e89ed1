"""Running PyTorch steps on a device, whatever state the caller has put it in."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

_WARM_UP_CALLS = 3


@contextlib.contextmanager
def own_autograd(device: torch.device) -> Iterator[None]:
    """Gradients on and autocast off, whatever mode the caller is in."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def in_bfloat16(device: torch.device) -> torch.autocast:
    """Autocast on a GPU that has bfloat16, which came with compute capability 8.0."""
    has_it = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    # A captured graph cannot use autocast's cache.
    return torch.autocast(device.type, torch.bfloat16, enabled=has_it, cache_enabled=False)


@contextlib.contextmanager
def lone_workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that each run PyTorch's operations on one core.

    OpenMP's threads wait for each other after every operation, which makes small ones many times
    slower when other programs use the cores. These wait only for whole tasks. Like any new
    thread, they start with gradients on and autocast off.
    """
    usual, all_started = torch.get_num_threads(), threading.Barrier(count)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would undo the next line later
        torch.set_num_threads(1)
        all_started.wait()

    with ThreadPoolExecutor(count) as workers:
        list(workers.map(start, range(count)))
        # The count is each thread's own, but the last one set is also new threads' default.
        torch.set_num_threads(usual)
        yield workers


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
