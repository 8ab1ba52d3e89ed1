"""The scenes and cameras that batches are drawn from.

They cost far more than crops of them do, so each round of steps replaces only the oldest few.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rgbw_isp.training.cameras import Camera, draw_camera
from rgbw_isp.training.samples import Batch, draw_batch
from rgbw_isp.training.scenes import generate_scenes

_ROUNDS_KEPT = 30
# New ones in each round, for each crop of a batch.
_SCENES_PER_CROP, _CAMERAS_PER_CROP = 3, 8
_SCENE_MARGIN = 32


@dataclass(frozen=True)
class Rounds(Dataset[list[np.ndarray]]):
    """Each round's new scenes, then its cameras' fields. They depend only on these values."""

    seed: int
    batch: int
    crop: int
    photos: Sequence[Tensor]

    def __getitem__(self, number: int) -> list[np.ndarray]:
        side, rng = self.crop + _SCENE_MARGIN, np.random.default_rng((self.seed, number, 1))
        scenes = generate_scenes(
            _SCENES_PER_CROP * self.batch, side, (self.seed, number), self.photos
        )
        cameras = [draw_camera(rng, self.crop) for _ in range(_CAMERAS_PER_CROP * self.batch)]
        return [scenes.numpy(), *map(np.stack, zip(*cameras, strict=True))]


class Pool:
    """The latest rounds, in buffers that stay in place so that a CUDA graph can read them."""

    def __init__(self, rounds: Rounds, numbers: range, device: torch.device, workers: int) -> None:
        self.batch, self.device = rounds.batch, device
        self.buffers: list[Tensor] = []
        self.filled = torch.zeros((), dtype=torch.long, device=device)
        needed = range(max(numbers.start - _ROUNDS_KEPT + 1, 0), numbers.stop)
        # Forked workers share the photographs, which a container's shared memory could not hold.
        processes: Any = (
            {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
        )
        loader = DataLoader(rounds, None, sampler=needed, collate_fn=list, **processes)
        self.coming: Iterator[tuple[int, list[np.ndarray]]] = zip(needed, loader, strict=True)

    def advance_to(self, wanted: int) -> None:
        for number, arrays in self.coming:
            fresh = [torch.from_numpy(array).to(self.device) for array in arrays]
            self.buffers = self.buffers or [
                new.new_zeros(_ROUNDS_KEPT, *new.shape) for new in fresh
            ]
            for buffer, new in zip(self.buffers, fresh, strict=True):
                buffer[number % _ROUNDS_KEPT] = new
            if number == wanted:
                break
        self.filled.fill_(min(wanted + 1, _ROUNDS_KEPT))

    def draw(self) -> Batch:
        scenes, *fields = (buffer.flatten(0, 1) for buffer in self.buffers)
        scene_count, camera_count = (self.filled * buffer.shape[1] for buffer in self.buffers[:2])
        return draw_batch(scenes, Camera(*fields), scene_count, camera_count, self.batch)
