"""Learn which filter goes where in a 4x4 RGBW tile, together with the network that reads it."""

import torch
from torch import Tensor
from train_demosaicer import SIZE, parse_steps

from rgbw_isp import Demosaicer, LearnedMosaic, cpsnr
from rgbw_isp.training.scenes import generate_scenes


def main() -> None:
    torch.manual_seed(0)
    steps = parse_steps(600)
    scenes = generate_scenes(16 + steps // 4, SIZE, seed=0).float()
    held_out, training = scenes[:12], scenes[12:]
    # The sensor starts as a Bayer array, and may put R, G, B or W on each site.
    sensor = LearnedMosaic("RGRG/GBGB/RGRG/GBGB", "RGBW", noise="paper", hard=False)
    network = Demosaicer("rggb", "fast", learnable=True)
    optimiser = torch.optim.Adam(
        [{"params": sensor.parameters(), "lr": 0.03}, {"params": network.parameters(), "lr": 1e-4}]
    )

    def quality(truth: Tensor) -> Tensor:
        # The network is told the sensor's filters and noise, and passes gradients back to both.
        rgb = network(sensor(truth), sensor.noise, cfa=sensor.cfa_for(truth))
        return cpsnr(truth, rgb)

    def report(when: str) -> None:
        sensor.eval()  # each site takes its best filter
        print(f"{when}: --cfa {sensor.letters} gives {quality(held_out):.2f} dB")
        sensor.train()

    report("before")
    for step in range(steps):
        sensor.temperature = 0.05 ** (step / steps)  # mixed filters slowly become pure ones
        optimiser.zero_grad()
        (-quality(training[torch.randint(len(training), (8,))])).backward()
        optimiser.step()
    report("after")


if __name__ == "__main__":
    main()
