"""Checking a stated tile against the samples.

Over a block, the places in a tile that share a filter have one mean. The tile that fits is the
simplest one of which that holds.
"""

import numpy as np

from rgbw_isp.calibration.blocks import aligned_blocks
from rgbw_isp.model.layouts import NAMED_TILES, Tile
from rgbw_isp.model.raw_image import RawImage

_PERIOD = 12  # every named tile repeats within it
_SIDE, _MOST_BLOCKS, _LEAST_BLOCKS = 2 * _PERIOD, 200, 4
# Unequal greens and crosstalk stay under this relative spread within a filter.
_LEAST_MISFIT = 0.04
_LIKELY_TILES = ("rggb", "quad", "xtrans", "kodak", "sony", "gindele", "yamagami", "honda")


def _misfit(means: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Of each of (n, 144) place means: the variance that is left within the tile's filters."""
    indices = np.tile(block, (_PERIOD // len(block), _PERIOD // block.shape[1])).ravel()
    members = (indices[:, None] == np.unique(indices)).astype(np.float32)
    explained = np.sum((means @ members) ** 2 / members.sum(0), 1)
    return (np.sum(means**2, 1) - explained) / (indices.size - members.shape[1])


def _phases(name: str) -> list[np.ndarray]:
    block = Tile(NAMED_TILES[name]).block
    shifts = np.ndindex(block.shape)
    return [np.roll(block, (-down, -right), (0, 1)) for down, right in shifts]


def better_tiles(raw: RawImage) -> list[Tile]:
    """The tiles that fit, if the samples clearly contradict the stated one; else none.

    There are usually two, since no frame shows which of two filters is the red one.
    """
    if not isinstance(raw.layout, Tile) or any(_PERIOD % side for side in raw.layout.block.shape):
        return []
    blocks = aligned_blocks(raw.samples, _SIDE, _MOST_BLOCKS)
    means = blocks.reshape(-1, 2, _PERIOD, 2, _PERIOD).mean((1, 3)).reshape(-1, _PERIOD**2)
    level: np.ndarray = means.mean(1, keepdims=True)
    lit: np.ndarray = level.ravel() > 1e-3
    means = means[lit] / level[lit]
    if len(means) < _LEAST_BLOCKS:
        return []
    means -= 1
    # What does not repeat every four or every six sites is noise and texture.
    rest = np.minimum(*(_misfit(means, np.arange(n * n).reshape(n, n)) for n in (4, 6)))

    def excess(block: np.ndarray) -> float:
        """The misfit beyond noise and texture, in the clearer blocks."""
        return float(np.mean((_misfit(means, block) - rest)[rest <= np.median(rest)]))

    stated = excess(raw.layout.block)
    if stated < max(_LEAST_MISFIT**2, 0.15 * float(np.quantile(rest, 0.25))):
        return []
    candidates = [[(block, excess(block)) for block in _phases(name)] for name in _LIKELY_TILES]
    least = min(misfit for phases in candidates for _, misfit in phases)
    good_enough = min(least + 0.07 * stated, 0.35 * stated)
    for phases in candidates:
        if fitting := [
            Tile.from_indices(block) for block, misfit in phases if misfit < good_enough
        ]:
            return list(dict.fromkeys(fitting))[:2]
    return []
