"""The `rgbw-isp` process. Settings that affect a whole process belong here, not in the library."""

import gc
import os


def run() -> None:
    # Each of these saves a tenth or so of a short command, which mostly imports.
    gc.set_threshold(200_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch asks for huge pages
    if "OMP_WAIT_POLICY" not in os.environ:
        # Idle threads spin just long enough to bridge two kernels. At OpenMP's default, two
        # commands that share the cores each take several times as long.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    from rgbw_isp.cli import main

    try:
        main()
    finally:
        gc.freeze()  # no last collection at exit


if __name__ == "__main__":
    run()
