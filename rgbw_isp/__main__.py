"""The `rgbw-isp` process. Settings that affect a whole process belong here, not in the library."""

import gc
import os


def run() -> None:
    # Each of these saves a tenth or so of a short command, which mostly imports.
    gc.set_threshold(200_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch asks for huge pages
    from rgbw_isp.cli import main

    try:
        main()
    finally:
        gc.freeze()  # no last collection at exit


if __name__ == "__main__":
    run()
