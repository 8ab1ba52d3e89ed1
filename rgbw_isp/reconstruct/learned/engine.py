"""Running a network on the CPU, in the native engine. Nothing here imports PyTorch."""

from collections.abc import Sequence

import numpy as np

from rgbw_isp.model.geometry import Box, orient
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.model.windows import mirrored_part
from rgbw_isp.native import network as engine
from rgbw_isp.native.packing import PackedNetwork
from rgbw_isp.reconstruct.tiles import Tile

_BLIND = 1e-9  # a filter that passes less says nothing, and would overflow the table


def site_table(raw: RawImage) -> np.ndarray:
    """For each filter, the scale of its samples and then what `Sites` says about its sites."""
    gain = np.abs(raw.responses).sum(1, keepdims=True)
    scale = np.divide(1, gain, out=np.zeros_like(gain), where=gain > _BLIND)
    read_variance, shot = np.hsplit(raw.noise_table, 2)
    doubt = raw.white_doubt * (np.arange(len(gain))[:, None] == WHITE)
    return np.hstack([scale, raw.responses * scale, read_variance * scale**2, shot * scale, doubt])


def site_codes(raw: RawImage, box: Box) -> np.ndarray:
    """Each site's filter index, with flags for what is wrong with its sample."""
    codes = mirrored_part(raw.indices, box)
    if raw.bounds is not None:
        bounds = mirrored_part(raw.bounds, box)
        codes = codes | (bounds > 0) * np.uint8(engine.SATURATED)
        codes |= (bounds < 0) * np.uint8(engine.CUT_OFF)
    if raw.missing is not None:
        codes = np.where(mirrored_part(raw.missing, box), np.uint8(engine.MISSING), codes)
    return codes


def fill_tile(
    network: PackedNetwork,
    raw: RawImage,
    orientations: Sequence[int],
    tile: Tile,
    rgb: np.ndarray,
) -> None:
    """Write the mean of the tile's colours, as seen in each of these TIFF orientations."""
    samples, codes = mirrored_part(raw.samples, tile.window), site_codes(raw, tile.window)
    table, pixels = site_table(raw), np.moveaxis(rgb, 0, -1)
    for number, turn in enumerate(orientations):
        engine.run_on_sites(
            network,
            orient(samples, turn),
            orient(codes, turn),
            table,
            tile.inner.turned(turn, samples.shape)[:2],
            np.moveaxis(orient(pixels, turn), -1, 0),
            share=1 / len(orientations),
            adds=number > 0,
        )
