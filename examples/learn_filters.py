"""Learn the filters' responses together with the demosaicer that reads them."""

import torch
from train_demosaicer import SIZE, SmallNetwork, parse_steps

from rgbw_isp import CFA, Mosaic, SensorNoise
from rgbw_isp.training.scenes import generate_scenes


def main() -> None:
    steps, start, model = parse_steps(), CFA.tiled("RG/BW", SIZE, SIZE), SmallNetwork()
    scenes = generate_scenes(8 + steps // 8, SIZE, seed=0).float()
    filters, noise = Mosaic(start, learnable=True), SensorNoise(start, 0.03)
    optimiser = torch.optim.Adam([*model.parameters(), *filters.parameters()], 2e-3)

    for _ in range(steps):
        truth = scenes[torch.randint(len(scenes), (8,))]
        loss = (model(noise(filters(truth)), filters.cfa) - truth).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            filters.responses.clamp_(0, 1)  # a filter can only take light away

    print(filters.responses.detach().numpy().round(3))
    print(f"largest change: {(filters.responses - start.responses).abs().max():.3f}")


if __name__ == "__main__":
    main()
