"""The only package that touches the compiled extension. It checks arrays and passes addresses."""

import importlib.util

from rgbw_isp.base.threads import thread_count
from rgbw_isp.base.version import VERSION

if not importlib.util.find_spec("rgbw_isp.native._core"):
    # Python started in the checkout finds these sources first; the build is in the installed copy.
    from importlib.metadata import distribution

    __path__.append(str(distribution("rgbw-isp").locate_file("rgbw_isp/native")))
_core = importlib.import_module("rgbw_isp.native._core")
if getattr(_core, "VERSION", None) != VERSION:
    raise ImportError(
        f"{_core.__file__} was not built from rgbw-isp {VERSION}: run `pip install .` again"
    )

# Where a kernel runs: -1 and a count of CPU threads, or a CUDA device and one of its streams.
Queue = tuple[int, int]

MAX_FILTERS: int = _core.MAX_FILTERS
instruction_set = _core.instruction_set
instruction_sets = _core.instruction_sets
use_instruction_set = _core.use_instruction_set


def cuda_version() -> str | None:
    """The CUDA toolkit that the kernels were built with, or None for a CPU-only build."""
    major, minor = divmod(_core.CUDA_VERSION // 10, 100)
    return f"{major}.{minor}" if major else None


def cpu_queue() -> Queue:
    return -1, thread_count()
