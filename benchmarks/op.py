"""The ops beside the best eager PyTorch and torch.compile of it, through the public calls."""

import argparse
import functools

import numpy as np
import torch
from common import print_header, print_machine, print_row, race

from rgbw_isp import CFA, mosaic, mosaic_loss

SIZES = [(1, 128, 128), (1, 512, 768), (16, 256, 256), (1, 3000, 4000)]
CASES = [
    ("mosaic_loss", 3, SIZES),
    ("mosaic", 3, SIZES),
    ("mosaic", 31, [(1, 128, 128), (16, 128, 128), (1, 512, 512), (1, 1024, 1024)]),
]
LAYOUTS = {"planar": torch.contiguous_format, "channels-last": torch.channels_last}
WEIGHTS = (0.5, 0.5, 0.5, 1.5)


def dense_mosaic(rgb, response):
    return (rgb * response).sum(1, keepdim=True)


def dense_loss(rgb, raw, response, weight):
    return (weight * (dense_mosaic(rgb, response) - raw).square()).sum()


def folded_loss(rgb, raw, response):
    """The roots of the weights are folded into `raw` and `response` beforehand."""
    return torch.nn.functional.mse_loss(dense_mosaic(rgb, response), raw, reduction="sum")


def contenders(operation, rgb, raw, cfa):
    """Our call, then the plain forms, each of which is given its per-site tables ready made."""
    response = torch.empty_like(rgb[:1]).copy_(cfa.responses[cfa.indices.long()].permute(2, 0, 1))
    if operation == "mosaic":
        return (mosaic, cfa), [(dense_mosaic, response)]
    weight = torch.tensor(WEIGHTS, device=rgb.device)[cfa.indices.long()]
    folded = folded_loss, raw * weight.sqrt(), response * weight.sqrt()
    return (mosaic_loss, raw, cfa, WEIGHTS), [(dense_loss, raw, response, weight), folded]


def with_gradient(rgb, seed, function, *rest):
    return torch.autograd.grad(function(rgb, *rest), rgb, seed)


def measure(operation, size, layout, device, wait, bands=3):
    torch.compiler.reset()
    batch, height, width = size
    rgb = torch.rand(batch, bands, height, width, device=device).contiguous(memory_format=layout)
    raw = torch.rand(batch, 1, height, width, device=device)
    cfa = CFA.random(height, width, device=device)
    if bands != 3:
        cfa = CFA.random(
            height, width, ratio=[1] * 16, responses=torch.rand(16, bands), device=device
        )
    ours, plain = contenders(operation, rgb, raw, cfa)
    compiled = [(torch.compile(function, fullgraph=True), *rest) for function, *rest in plain]
    rgb.requires_grad_()

    seed = raw if operation == "mosaic" else None
    calls = [
        functools.partial(with_gradient, rgb, seed, *form) for form in (ours, *plain, *compiled)
    ]
    for call in calls[1:]:
        torch.testing.assert_close(call(), calls[0]())
    source, target = rgb.detach(), torch.empty_like(rgb)
    fused, *others, copy = race([*calls, lambda: target.copy_(source)], wait=wait)
    eager, inductor = min(others[: len(plain)]), min(others[len(plain) :])
    # The bytes that must move: the image, its gradient, the mosaic and the indices.
    moved = raw.numel() * (8 * bands + (10 if operation == "mosaic" else 5))
    times = (f"{1e3 * seconds:.3f}" for seconds in (fused, others[0], eager, inductor))
    return *times, eager / fused, inductor / fused, moved / fused / 1e9, 2 * rgb.nbytes / copy / 1e9


def time_the_shortcut():
    """The public calls, which go round the dispatcher, beside the registered ops."""
    ops = torch.ops.rgbw_isp
    print_header("With its gradient", "Size", "Public call, ms", "Registered op, ms", "Ratio")
    for batch, height, width in SIZES:
        rgb, raw = (torch.rand(batch, channels, height, width) for channels in (3, 1))
        cfa, rgb = CFA.random(height, width), rgb.requires_grad_()
        table = cfa.indices, cfa.responses
        cases = {
            "mosaic": ((mosaic, cfa), (ops.mosaic, *table), raw),
            "mosaic_loss": (
                (mosaic_loss, raw, cfa, WEIGHTS),
                (ops.mosaic_loss, raw, *table, None, WEIGHTS, False),
                None,
            ),
        }
        for name, (*forms, seed) in cases.items():
            ours, theirs = race([functools.partial(with_gradient, rgb, seed, *f) for f in forms])
            times = (f"{1e3 * seconds:.3f}" for seconds in (ours, theirs))
            print_row(name, f"{batch} x {width}x{height}", *times, theirs / ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--largest-only", action="store_true")
    parser.add_argument("--registered", action="store_true", help="time the shortcut instead")
    options = parser.parse_args()
    if options.registered:
        return time_the_shortcut()
    wait = torch.cuda.synchronize if options.device != "cpu" else lambda: None
    print_machine()
    for operation, bands, sizes in CASES:
        print_header(
            f"{operation} and gradient, {bands} bands",
            "Layout",
            "Ours, ms",
            "Plain eager, ms",
            "Best eager, ms",
            "Compiled, ms",
            "x best eager",
            "x compiled",
            "GB/s",
            "Copy, GB/s",
        )
        for size in sizes[-1:] if options.largest_only else sizes:
            for name, layout in LAYOUTS.items():
                label = f"{size[0]} x {size[2]}x{size[1]}"
                print_row(
                    label, name, *measure(operation, size, layout, options.device, wait, bands)
                )

    sites = np.repeat(np.arange(4, dtype=np.uint8), np.array([1, 1, 1, 3]) * 2_000_000)
    rng = np.random.default_rng(0)
    make = functools.partial(CFA.random, 3000, 4000, device=options.device)
    ours, stratified, shuffle = race(
        [make, lambda: make(stratified=True), lambda: rng.shuffle(sites)], wait=wait
    )
    print_header("CFA.random at 12 MP, ms", "Stratified, ms", "NumPy shuffle, ms", "x NumPy")
    print_row(1e3 * ours, 1e3 * stratified, 1e3 * shuffle, shuffle / ours)


if __name__ == "__main__":
    main()
