"""Hot and dead sites."""

import numpy as np

from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic_image


def repaired(raw: RawImage, defects: np.ndarray) -> RawImage:
    """The mosaic with the sites of an (H, W) mask missing.

    Their samples are predicted from their neighbours, for whatever does not look at `missing`.
    """
    raw = raw.with_missing(defects)
    assert raw.missing is not None
    return raw.replace(
        samples=mosaic_image.fill_sites(raw.samples, raw.indices, raw.responses, raw.missing)
    )
