"""The `rgbw-isp` process. Settings that affect a whole process belong here, not in the library."""

import atexit
import contextlib
import gc
import os
import sys


def _leave_at_once() -> None:
    """Unloading PyTorch's libraries takes a quarter of a second, and reads 100 MB of them in."""
    with contextlib.suppress(AttributeError, OSError):  # Python's own exit handles a bad stream
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def run() -> None:
    # Each of these saves a tenth or so of a short command, which mostly imports.
    gc.set_threshold(200_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch asks for huge pages
    # OpenBLAS's idle threads would spin for 30 ms after each product, on cores that kernels need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if "OMP_WAIT_POLICY" not in os.environ:
        # Idle threads spin just long enough to bridge two kernels. At OpenMP's default, two
        # commands that share the cores each take several times as long.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    # Exit handlers run in reverse order, so those of the libraries still come before this one.
    atexit.register(_leave_at_once)
    try:
        from rgbw_isp.cli import main

        main()
    except BaseException as stop:
        if not isinstance(stop, SystemExit) or stop.code:
            atexit.unregister(_leave_at_once)  # a failure keeps its own exit code
        raise
    finally:
        gc.freeze()  # no last collection at exit


if __name__ == "__main__":
    run()
