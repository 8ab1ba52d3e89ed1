"""The only package that touches the compiled extension. It checks arrays and passes addresses."""

import importlib.util
import sys

if not importlib.util.find_spec("rgbw_isp.native._core"):
    # Python started in the checkout finds these sources first; the build is in the installed copy.
    from importlib.metadata import distribution

    __path__.append(str(distribution("rgbw-isp").locate_file("rgbw_isp/native")))
_core = importlib.import_module("rgbw_isp.native._core")

MAX_FILTERS: int = _core.MAX_FILTERS
instruction_set = _core.instruction_set
instruction_sets = _core.instruction_sets
use_instruction_set = _core.use_instruction_set


def cuda_version() -> str | None:
    """The CUDA toolkit that the kernels were built with, or None for a CPU-only build."""
    major, minor = divmod(_core.CUDA_VERSION // 10, 100)
    return f"{major}.{minor}" if major else None


def thread_count() -> int:
    """PyTorch's thread count once it is loaded; before that, OpenMP's default."""
    torch = sys.modules.get("torch")
    return torch.get_num_threads() if torch else _core.default_threads()
