"""Image quality. Every measure takes two (H, W, 3) sRGB images in 0..1, the reference first.

`cpsnr`, `ssim` and `delta_e` also take (N, 3, H, W) tensors, and can then serve as losses.
"""

from rgbw_isp.metrics.color_difference import delta_e, scielab
from rgbw_isp.metrics.fidelity import cpsnr, ssim
from rgbw_isp.metrics.fsim import fsimc
from rgbw_isp.metrics.scores import MEASURES, compare

__all__ = ["MEASURES", "compare", "cpsnr", "delta_e", "fsimc", "scielab", "ssim"]
