"""colour-science, loaded on first use: it takes a second to import."""

import functools
import warnings
from typing import Any

import numpy as np


@functools.cache
def colour() -> Any:
    # It warns about optional packages, and changes how NumPy prints for the whole program.
    with warnings.catch_warnings(action="ignore"), np.printoptions():
        import colour as module
    return module
