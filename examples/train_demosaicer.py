"""Train your own demosaicer through the op, on generated scenes."""

import argparse

import torch
from torch import Tensor, nn

from rgbw_isp import CFA, Mosaic, SensorNoise, cpsnr, mosaic_adjoint, mosaic_loss
from rgbw_isp.training.scenes import generate_scenes

SIZE = 48


class SmallNetwork(nn.Module):
    """Sees the samples spread over the three colours, and which filter each site has."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(6, width, 5, padding=2),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 3, 3, padding=1),
        )

    def forward(self, raw: Tensor, cfa: CFA) -> Tensor:
        planes = mosaic_adjoint(raw, cfa), mosaic_adjoint(torch.ones_like(raw), cfa)
        return self.layers(torch.cat(planes, 1))


def parse_steps(default: int = 2000) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=default)
    return parser.parse_args().steps


def main() -> None:
    steps, cfa, model = parse_steps(), CFA.random(SIZE, SIZE), SmallNetwork()
    scenes = generate_scenes(8 + steps // 8, SIZE, seed=0).float()
    held_out, training = scenes[:4], scenes[4:]
    sensor = nn.Sequential(Mosaic(cfa), SensorNoise(cfa, "paper"))
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)

    for step in range(steps + 1):
        if step % 200 == 0 or step == steps:
            score = cpsnr(held_out.numpy(), model(sensor(held_out), cfa).detach().numpy())
            print(f"step {step}: {score:.2f} dB")
        truth = training[torch.randint(len(training), (8,))]
        raw = sensor(truth)
        rgb = model(raw, cfa)
        # The second term needs no ground truth: it keeps the result true to the samples.
        loss = (rgb - truth).square().mean() + 0.1 * mosaic_loss(rgb, raw, cfa, reduction="mean")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


if __name__ == "__main__":
    main()
