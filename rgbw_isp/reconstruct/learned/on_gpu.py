"""Running a network on a GPU, as a PyTorch module."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rgbw_isp.model.geometry import Box
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.ops.sites import Sites, turn, unturn
from rgbw_isp.reconstruct.tiles import Tile, part_of, round_up, tiles_of

_TILES_PER_BATCH = 4


def _batches(tiles: list[Tile]) -> list[list[Tile]]:
    alike: dict[tuple[int, ...], list[Tile]] = defaultdict(list)
    for tile in tiles:
        alike[tile.window[2:]].append(tile)
    return [
        group[first : first + _TILES_PER_BATCH]
        for group in alike.values()
        for first in range(0, len(group), _TILES_PER_BATCH)
    ]


def _averaged(network: nn.Module, sites: Sites, orientations: Sequence[int]) -> Tensor:
    # Float16 has the finer steps that the output needs, and all values inside are near 1.
    with torch.autocast("cuda", torch.float16, enabled=sites.raw.is_cuda):
        results = [
            unturn(network(Sites(*(turn(plane, way) for plane in sites))), way)
            for way in orientations
        ]
    return torch.stack(results).mean(0)


@torch.no_grad()
def run_batched(
    network: nn.Module,
    raw: RawImage,
    orientations: Sequence[int],
    progress: Callable[[int, int], None],
    scale: int = 1,
) -> np.ndarray:
    """(3, H, W) colours, `scale` times as large as the frame, on the network's own device."""
    device = next(network.parameters()).device
    image = np.empty((3, *(scale * round_up(side) for side in raw.shape)), np.float32)
    batches = _batches(tiles_of(raw.shape))
    for done, batch in enumerate(batches):
        progress(done, len(batches))
        sites = Sites.join([Sites.of(raw, tile.window, device) for tile in batch])
        results = _averaged(network, sites, orientations).cpu().numpy()
        for tile, result in zip(batch, results, strict=True):
            part_of(image, tile.box, scale)[...] = part_of(result, tile.inner, scale)
    progress(len(batches), len(batches))
    return part_of(image, Box(0, 0, *raw.shape), scale)
