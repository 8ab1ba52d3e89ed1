"""Hot and dead sites."""

import numpy as np

from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image


def find_defects(raw: RawImage, threshold: float) -> np.ndarray:
    """A mask of the lone sites over `threshold` noise sigmas outside their neighbours' range."""
    arrays = raw.samples, raw.indices, raw.responses, raw.noise_table
    return mosaic_image.find_defects(*arrays, threshold)


def repaired(raw: RawImage, defects: np.ndarray) -> RawImage:
    """The mosaic with the sites of an (H, W) mask predicted from their usable neighbours."""
    unusable = defects if raw.missing is None else defects | raw.missing
    filled = mosaic_image.fill_sites(raw.samples, raw.indices, raw.responses, unusable)
    return raw.replace(samples=np.where(defects, filled, raw.samples))
