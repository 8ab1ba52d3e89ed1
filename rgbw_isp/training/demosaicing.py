"""The recipe that makes the shipped weights."""

import functools
from pathlib import Path

import numpy as np
import torch

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.muon import Muon
from rgbw_isp.nn.weights import load_network, read_tensors, save_network, write_tensors
from rgbw_isp.training.samples import batch_loss, draw_batch
from rgbw_isp.training.scenes import generate_scenes
from rgbw_isp.training.textures import read_photographs

# Each network's arguments, and the steps of one run.
MODELS = {
    "demosaicer": ({}, 22000),
    "fast": ({"width": 48, "blocks": 4, "coarse_width": 64, "coarse_blocks": 1}, 16000),
}
_BATCH = 8
_PEAK_RATE, _PEAK_RATE_FROM_WEIGHTS = 0.008, 0.005
_WEIGHT_DECAY = 0.03
_WARM_UP_STEPS = 100
_COOLING_SHARE = 0.6
_SCENE_SIZE = 128
# Scenes cost far more than crops of them, so each serves for a while before it is replaced.
_STEPS_PER_ROUND = 100
_SCENES_PER_ROUND = 24
_ROUNDS_KEPT = 30


def _rate(peak: float, step: int, steps: int) -> float:
    return peak * min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_COOLING_SHARE * steps))


def train(
    output: Path,
    steps: int | None = None,
    *,
    model: str = "demosaicer",
    start: Path | None = None,
    data: Path | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
    progress: Progress = silent,
) -> None:
    """Train from scratch, or from the weights in `start`, and write the result to `output`.

    The photographs in the folder `data` are mixed in among the generated scenes.
    A checkpoint beside `output` lets an interrupted run go on to the same result.
    """
    config, usual_steps = MODELS[model]
    steps = steps or usual_steps
    checkpoint = output.with_name(output.name + ".checkpoint")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = (load_network(start) if start else Network(**config)).to(device)
    photos = read_photographs(data) if data else []
    peak = _PEAK_RATE_FROM_WEIGHTS if start else _PEAK_RATE
    optimiser = Muon(network, _WEIGHT_DECAY)
    state = network.state_dict() | optimiser.state()
    run = {
        "network": network.config,
        "seed": seed,
        "start": bool(start),
        "photographs": len(photos),
    }
    if checkpoint.exists():
        tensors, description = read_tensors(checkpoint)
        stored = {key: description.get(key, 0) for key in run}
        if stored != run or description["step"] > steps:
            raise InputError(f"{checkpoint} belongs to a run with other settings")
        for name, tensor in state.items():
            tensor.copy_(tensors[name])
        optimiser.steps = description["step"]

    @functools.lru_cache(_ROUNDS_KEPT)
    def new_scenes(number: int) -> torch.Tensor:
        return generate_scenes(_SCENES_PER_ROUND, _SCENE_SIZE, (seed, number), photos)

    @functools.lru_cache(1)
    def scenes(latest: int) -> torch.Tensor:
        return torch.cat([new_scenes(n) for n in range(latest + 1)[-_ROUNDS_KEPT:]])

    def loss(step: int) -> torch.Tensor:
        rng = np.random.default_rng((seed, step - 1, 1))
        batch = draw_batch(rng, scenes((step - 1) // _STEPS_PER_ROUND), _BATCH)
        batch = torch.utils._pytree.tree_map(lambda tensor: tensor.to(device), batch)
        return batch_loss(network(batch.sites), batch)

    for step in optimiser.descend(loss, lambda step: _rate(peak, step - 1, steps), steps):
        progress("training", step, steps)
        if step % _STEPS_PER_ROUND == 0:
            write_tensors(checkpoint, state, **run, step=step)
    save_network(output, network, seed=seed, steps=steps)
    checkpoint.unlink(missing_ok=True)
