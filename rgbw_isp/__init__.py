"""Clean colour images from noisy raw mosaics of any colour filter array.

Names load on first use, so the op does not wait for the file libraries, nor `info` for PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
