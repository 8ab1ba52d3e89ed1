"""The Demosaicer layer, forward and backward, beside the same network in plain PyTorch layers."""

import argparse
import functools

import torch
from common import print_header, print_machine, print_row, race
from plain_demosaicer import PlainDemosaicer

from rgbw_isp import Demosaicer, Mosaic, SensorNoise
from rgbw_isp.training.scenes import generate_scenes

LAYOUTS = torch.contiguous_format, torch.channels_last


def step(model, raw):
    """The colours, and the gradients by the raw and by any weights that are being learnt."""
    rgb = model(raw)
    learnt = [weight for weight in model.parameters() if weight.requires_grad]
    return rgb, torch.autograd.grad(rgb.square().sum(), [raw, *learnt])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=1, help="for each of three rounds")
    options = parser.parse_args()
    wait = torch.cuda.synchronize if options.device != "cpu" else lambda: None
    torch.backends.cudnn.allow_tf32 = False
    raw = SensorNoise("kodak")(Mosaic("kodak")(generate_scenes(16, 128, seed=0).float()))
    raw = raw.to(options.device).requires_grad_()

    print_machine()
    print_header("Network", "Weights", "Ours, ms", "Plain, ms", "Channels-last, ms", "x best plain")
    for method in ("fast", "dip"):
        for learnable in (False, True):
            layer = Demosaicer("kodak", method, noise="paper", learnable=learnable).to(raw.device)
            models = layer, *(PlainDemosaicer(layer, raw, layout) for layout in LAYOUTS)
            calls = [functools.partial(step, model, raw) for model in models]
            (rgb, (gradient, *_)), *others = (call() for call in calls)
            for plain_rgb, (plain_gradient, *_) in others:
                torch.testing.assert_close(plain_rgb, rgb, atol=1e-3, rtol=0)
                assert (plain_gradient - gradient).abs().mean() < 1e-3 * gradient.abs().mean()
            ours, *plain = race(calls, options.seconds, wait=wait)
            times = (round(1e3 * seconds) for seconds in (ours, *plain))
            print_row(method, "learnt" if learnable else "frozen", *times, min(plain) / ours)


if __name__ == "__main__":
    main()
