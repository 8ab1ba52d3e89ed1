"""The per-frame fit: a deep image prior that starts from trained weights.

Each step trains on a new exercise. One more, the exam, is never trained on: it says when to stop
and which weights to keep.
"""

import copy

import torch

from rgbw_isp.base.progress import Progress
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.muon import Muon
from rgbw_isp.reconstruct.learned.fit_data import Teacher
from rgbw_isp.reconstruct.settings import Capture

_MOST_STEPS = 200
_RATE = 1.2e-3
_MOSAIC_CROPS, _REHEARSAL_CROPS = 1, 3
_MOSAIC_WEIGHT = 0.15  # its target is noisy, and more of it does harm
_STEPS_PER_EXAM, _EXAM_CROPS = 40, 16
# It stops after this many exams in a row that gain less than this share of the squared error.
_PATIENCE, _LEAST_GAIN = 2, 0.005


def fit(
    network: Network,
    capture: Capture,
    effort: float,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> None:
    """Adapt `network` in place. Both sides of the frame are at least SMALLEST_SIDE."""
    steps = max(round(_MOST_STEPS * effort), 1)
    progress("fitting", 0, steps)
    teacher = Teacher(network, capture, seed, device)
    exam = teacher.draw(_EXAM_CROPS, _EXAM_CROPS)
    with torch.no_grad():
        first_error, first_mismatch = exam.errors(network)
    best = first_error + first_mismatch

    learner, average = copy.deepcopy(network), copy.deepcopy(network)
    optimiser, idle_exams = Muon(learner), 0
    for step in range(1, steps + 1):
        error, mismatch = teacher.draw(_MOSAIC_CROPS, _REHEARSAL_CROPS).errors(learner)
        optimiser.step(20 * (error + _MOSAIC_WEIGHT * mismatch), _RATE * min(step / 10, 1))
        with torch.no_grad():
            # A mean over about the last quarter of the steps, so that any step may be the last.
            for mean, latest in zip(average.parameters(), learner.parameters(), strict=True):
                mean.lerp_(latest, min(4 / step, 1))
            if step % _STEPS_PER_EXAM == 0 or step == steps:
                score = torch.add(*exam.errors(average))
                gain = float((best - score) / (first_error + 1e-20))
                if gain > 0:
                    best = score
                    network.load_state_dict(average.state_dict())
                idle_exams = 0 if gain > _LEAST_GAIN / effort else idle_exams + 1
        if idle_exams == _PATIENCE:
            break
        progress("fitting", step, steps)
    progress("fitting", steps, steps)
