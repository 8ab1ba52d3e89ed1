"""The `rgbw-isp` command."""

import sys
from collections.abc import Sequence

from rgbw_isp.cli.app import app
from rgbw_isp.cli.printing import say
from rgbw_isp.errors import InputError


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="rgbw-isp")
    except (InputError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
    except MemoryError:
        say("error: there is not enough memory for this frame")
        sys.exit(1)
