"""The recipe that makes the weights of `dip`, `fast` and `merge`."""

import contextlib
import hashlib
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rgbw_isp.base.devices import in_bfloat16
from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.base.threads import thread_count
from rgbw_isp.native.network import ALIGNMENT
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.merger import Merger
from rgbw_isp.nn.muon import Muon
from rgbw_isp.nn.trunk import Trunk
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import load_model, load_network, read_tensors, save_network, write_tensors
from rgbw_isp.training.bursts import burst_loss
from rgbw_isp.training.pool import Pool, Rounds
from rgbw_isp.training.samples import batch_loss, record
from rgbw_isp.training.textures import read_photographs

# Each network's arguments, and the steps of a run that does not give them.
MODELS: dict[str, tuple[dict[str, Any], int]] = {
    "demosaicer": ({"width": 64, "blocks": 10, "coarse_width": 128, "coarse_blocks": 3}, 95000),
    "fast": ({"width": 32, "blocks": 6, "coarse_width": 64, "coarse_blocks": 2}, 98000),
    "merger": ({"width": 32, "blocks": 4, "coarse_width": 64, "coarse_blocks": 1}, 10000),
}
_FEATURE_LIMIT = 8
_PEAK_RATE, _PEAK_RATE_FROM_WEIGHTS = 0.005, 0.003
_WEIGHT_DECAY = 0.02
_WARM_UP_STEPS = 100
_COOLING_SHARE = 0.85
_STEPS_PER_ROUND = 100
_CHECKPOINT_SECONDS = 30


def _digest(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _resume(checkpoint: Path, run: dict[str, Any], state: dict[str, Tensor], steps: int) -> int:
    """Load `state` from a checkpoint of the same run, and return the steps that it has done."""
    tensors, description = read_tensors(checkpoint)
    differing = [key for key, value in run.items() if description.get(key) != value]
    if differing or description["step"] > steps:
        raise InputError(
            f"{checkpoint} belongs to a run that differs in its {', '.join(differing) or 'steps'}: "
            "delete it to start again"
        )
    for name, tensor in state.items():
        tensor.copy_(tensors[name])
    return description["step"]


@contextlib.contextmanager
def _training_mode(device: torch.device) -> Iterator[None]:
    """The caller's random numbers and cuDNN settings are put back afterwards."""
    with (
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False),
    ):
        yield


def _seed(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def _loss_function(network: Trunk, pool: Pool) -> Callable[[], Tensor]:
    """The loss of a new batch. On a GPU the convolutions use bfloat16."""
    demosaicer = load_network(shipped("fast")).to(pool.device)

    def loss() -> Tensor:
        batch = pool.draw()
        if isinstance(network, Merger):
            return burst_loss(network, demosaicer, batch)
        return batch_loss(network(record(batch.light, batch.cameras)), batch)

    return in_bfloat16(pool.device)(loss)


def _new_network(model: str, start: Path | None) -> Trunk:
    kind = Merger if model == "merger" else Network
    if start:
        return load_model(start, kind, model)
    return kind(**MODELS[model][0], feature_limit=_FEATURE_LIMIT)


def _rate_share(step: int, steps: int) -> float:
    return min(step / _WARM_UP_STEPS, 1, (1 - (step - 1) / steps) / _COOLING_SHARE)


def train(
    output: Path,
    steps: int | None = None,
    *,
    model: str = "demosaicer",
    start: Path | None = None,
    data: Path | None = None,
    batch: int = 8,
    crop: int = 64,
    seed: int = 0,
    device: torch.device | str = "cpu",
    progress: Progress = silent,
) -> None:
    """Train from scratch, or from the weights in `start`, and write the result to `output`.

    Each step sees `batch` crops with sides of `crop` pixels. The photographs in the folder `data`
    are mixed in among the generated scenes. A checkpoint beside `output` lets an interrupted run
    go on, and on a CPU it reaches the same result.
    """
    if crop % ALIGNMENT:
        raise InputError(f"the side of a crop must be a multiple of {ALIGNMENT}, not {crop}")
    usual_steps, device = MODELS[model][1], torch.device(device)
    steps, peak = steps or usual_steps, _PEAK_RATE_FROM_WEIGHTS if start else _PEAK_RATE
    checkpoint = output.with_name(output.name + ".checkpoint")
    photos = read_photographs(data) if data else []
    with _training_mode(device):
        _seed(device, seed)
        network = _new_network(model, start)
        run = {"network": network.config, "seed": seed, "batch": batch, "crop": crop}
        run["start"] = start and _digest(network.state_dict().values())
        run["photographs"] = _digest(photos)
        optimiser = Muon(network.to(device), _WEIGHT_DECAY)
        state = network.state_dict() | optimiser.state()
        if checkpoint.exists():
            optimiser.steps = _resume(checkpoint, run, state, steps)

        rounds = range(optimiser.steps // _STEPS_PER_ROUND, math.ceil(steps / _STEPS_PER_ROUND))
        # A GPU uses up scenes as fast as all the cores can make them.
        workers = thread_count() - 1 if device.type == "cuda" else 0
        pool = Pool(Rounds(seed, batch, crop, photos), rounds, device, workers)
        loss, saved = _loss_function(network, pool), time.monotonic()
        descent = optimiser.descend(loss, lambda n: peak * _rate_share(n, steps), steps, True)
        for number in rounds:
            pool.advance_to(number)
            _seed(device, hash((seed, number)) % 2**63)
            for step in itertools.islice(descent, _STEPS_PER_ROUND):
                progress("training", step, steps)
            if optimiser.steps < steps and time.monotonic() >= saved + _CHECKPOINT_SECONDS:
                write_tensors(checkpoint, state, **run, step=optimiser.steps)
                saved = time.monotonic()
    save_network(output, network, seed=seed, steps=steps, batch=batch, crop=crop)
    checkpoint.unlink(missing_ok=True)
