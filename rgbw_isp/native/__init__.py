"""The only package that touches the compiled extension. It checks arrays and passes addresses."""

import sys

from rgbw_isp.native import _core  # type: ignore[attr-defined]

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
