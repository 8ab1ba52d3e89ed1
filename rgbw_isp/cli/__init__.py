"""The `rgbw-isp` command."""

import io
import logging
import signal
import sys
from collections.abc import Sequence

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import logger
from rgbw_isp.cli.app import app
from rgbw_isp.cli.printing import NoteHandler, explain, say

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def main(arguments: Sequence[str] | None = None) -> None:
    handler = NoteHandler()
    logger.addHandler(handler)
    logging.getLogger("tifffile").disabled = True  # our own message names a file's damage
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name is printed as its own bytes, whatever they are.
        sys.stdout.reconfigure(
            encoding=sys.getfilesystemencoding(), errors=sys.getfilesystemencodeerrors()
        )
    # As exceptions, so that partial files are removed as they are after Ctrl-C.
    before = {
        stop: signal.signal(stop, lambda number, _: sys.exit(128 + number))
        for stop in _STOP_SIGNALS
        if signal.getsignal(stop) != signal.SIG_IGN  # as under nohup
    }
    try:
        app(arguments, prog_name="rgbw-isp")
    except (InputError, OSError, MemoryError) as error:
        say(f"error: {explain(error)}")
        sys.exit(1)
    finally:
        for stop, action in before.items():
            signal.signal(stop, action)
        logger.removeHandler(handler)
