"""The `rgbw-isp` command."""

import logging
import signal
import sys
from collections.abc import Sequence

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import logger
from rgbw_isp.cli.app import app
from rgbw_isp.cli.printing import NoteHandler, explain, say


def main(arguments: Sequence[str] | None = None) -> None:
    handler = NoteHandler()
    logger.addHandler(handler)
    logging.getLogger("tifffile").disabled = True  # our own message names a file's damage
    # As an exception, so that partial files are removed as they are after Ctrl-C.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments, prog_name="rgbw-isp")
    except (InputError, OSError, MemoryError) as error:
        say(f"error: {explain(error)}")
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)
        logger.removeHandler(handler)
