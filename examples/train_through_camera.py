"""Train an edge detector for a dark scene, through a noisy RGBW camera."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from train_demosaicer import SIZE, parse_steps

from rgbw_isp import Demosaicer, Develop, Mosaic, SensorNoise
from rgbw_isp.training.scenes import generate_scenes


class Camera(nn.Module):
    """From an sRGB picture to what a camera would make of that scene in dim light."""

    def __init__(self) -> None:
        super().__init__()
        self.mosaic = Mosaic("kodak")
        # White gives between 200 and 20 photons.
        self.noise = SensorNoise("kodak", "0.01/0.005", up_to="0.05/0.05", poisson=True)
        self.demosaicer = Demosaicer("kodak", "fast", learnable=True)
        self.develop = Develop(gains=(1.8, 1, 1.5))

    def forward(self, picture: Tensor) -> Tensor:
        raw = self.mosaic(self.develop.inverse(picture))
        levels = self.noise.levels(raw)  # drawn for each sample, and told to the demosaicer
        return self.develop(self.demosaicer(self.noise(raw, noise=levels), levels))


def new_detector() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1, padding_mode="replicate"),
        nn.BatchNorm2d(16, track_running_stats=False),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 1, 3, padding=1),
    )


def edges_of(picture: Tensor) -> Tensor:
    down, across = torch.gradient(picture.mean(1, keepdim=True), dim=(2, 3))
    return (down.hypot(across) > 0.04).float()


def train(model: nn.Module, rates: dict[nn.Module, float], scenes: Tensor, steps: int) -> None:
    optimiser = torch.optim.Adam({"params": part.parameters(), "lr": rates[part]} for part in rates)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        picture = scenes[torch.randint(len(scenes), (8,))]
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(model(picture), edges_of(picture)).backward()
        optimiser.step()
        schedule.step()


@torch.no_grad()
def report(name: str, model: nn.Module, scenes: Tensor) -> None:
    torch.manual_seed(1)
    logits, truth = model(scenes), edges_of(scenes)
    wrong = ((logits > 0) != truth).float().mean()
    loss = functional.binary_cross_entropy_with_logits(logits, truth)
    print(f"{name}: {wrong:.1%} of pixels wrong, cross-entropy {loss:.3f}")


def main() -> None:
    steps = parse_steps(600)
    scenes = generate_scenes(32 + steps // 2, SIZE, seed=0).float()
    held_out, training = scenes[:24], scenes[24:]
    camera, detector = Camera(), new_detector()
    model = nn.Sequential(camera, detector)

    train(detector, {detector: 1e-2}, training, steps)
    report("trained on clean pictures", model, held_out)
    train(model, {detector: 2e-3, camera: 1e-4}, training, steps)
    report("then through the camera", model, held_out)


if __name__ == "__main__":
    main()
