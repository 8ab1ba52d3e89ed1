"""The networks on a GPU in float16, beside the CPU: their scores, and their times at 12 MP."""

import functools

import skimage.data
import torch
from common import print_header, print_machine, print_row, race

from rgbw_isp import CFA, demosaic, mosaic

PHOTOGRAPHS = "astronaut", "chelsea", "coffee", "rocket"
METHODS = {"fast": ("fast", 1), "dip --effort 0": ("dip", 0), "dip": ("dip", 1)}
CASES = {"random, noise of 0.03": ("random", 0.03), "noise-free Bayer": ("rggb", 0.0)}
DEVICES = "cpu", "cuda"


def noisy_mosaic(truth, layout, sigma):
    cfa = CFA.named(layout, *truth.shape[2:])
    noise = torch.randn(truth[:, :1].shape, generator=torch.Generator().manual_seed(0))
    return mosaic(truth, cfa) + sigma * noise, cfa


def mean_score(truths, layout, sigma, method, effort, device):
    scores = []
    for truth in truths:
        raw, cfa = noisy_mosaic(truth, layout, sigma)
        rgb = demosaic(raw, cfa, method, noise=sigma, effort=effort, device=device)
        scores.append(-10 * (rgb.clamp(0, 1) - truth).square().mean().log10().item())
    return sum(scores) / len(scores)


def main():
    print_machine()
    pictures = (torch.from_numpy(getattr(skimage.data, name)()) for name in PHOTOGRAPHS)
    truths = [picture.permute(2, 0, 1)[None] / 255 for picture in pictures]
    print_header("CPSNR, dB", "Mosaic", *DEVICES)
    for name, method in METHODS.items():
        for case, sensor in CASES.items():
            scores = (mean_score(truths, *sensor, *method, device) for device in DEVICES)
            print_row(name, case, *(f"{score:.3f}" for score in scores))

    raw, cfa = noisy_mosaic(truths[0].tile(6, 8)[..., :3000, :4000], "random", 0.03)
    print_header("Seconds at 12 MP", *DEVICES)
    for name, (method, effort) in METHODS.items():
        run = functools.partial(demosaic, raw, cfa, method, noise=0.03, effort=effort)
        print_row(name, *race([functools.partial(run, device=d) for d in DEVICES], rounds=1))


if __name__ == "__main__":
    main()
