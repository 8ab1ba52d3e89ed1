"""Design RGBW tiles jointly with `fast`, and score the best beside `kodak` after equal tuning."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from common import data_parser, photographs, print_header, print_row

from rgbw_isp import CFA, Demosaicer, LearnedMosaic, Mosaic, SensorNoise, cpsnr, demosaic
from rgbw_isp.training.textures import read_photographs

NOISE, BATCH, SIDE = "paper", 8, 48
NETWORK_RATE, TILE_RATE = 1e-4, 0.03
# Each is a start, and whether the choices are hard from the first step.
STARTS = [(4, False), (6, False), ("kodak", False), ("kodak", True)]


def detailed_crops(photos, count):
    """The half of twice as many random crops that has more detail."""
    crops = []
    for number in torch.randint(len(photos), (2 * count,)):
        photo = photos[number]
        top, left = (torch.randint(side - SIDE + 1, ()) for side in photo.shape[1:])
        crops.append(photo[:, top : top + SIDE, left : left + SIDE])
    crops = torch.stack(crops).float()
    return crops[crops.diff().abs().mean((1, 2, 3)).topk(count).indices]


def train(sensor, photos, steps, learn_tile):
    """Fine-tune `fast` behind the sensor. Every call sees the same crops and noise draws."""
    torch.manual_seed(1)
    network = Demosaicer("kodak", learnable=True)
    groups = [{"params": network.parameters(), "lr": NETWORK_RATE}]
    if learn_tile:
        groups.append({"params": sensor.parameters(), "lr": TILE_RATE})
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 50, 1, 2 * (1 - step / steps))
    )
    for step in range(steps):
        sensor.temperature = 0.05 ** (step / steps)
        truth = detailed_crops(photos, BATCH)
        rgb = network(sensor(truth), sensor.noise, cfa=sensor.cfa_for(truth))
        optimiser.zero_grad()
        (-cpsnr(truth, rgb)).backward()
        optimiser.step()
        schedule.step()
    return network


@torch.no_grad()
def validate(tile, truth):
    torch.manual_seed(2)
    raw = SensorNoise(tile, NOISE)(Mosaic(tile)(truth))
    return cpsnr(truth, Demosaicer(tile, noise=NOISE)(raw)).item()


def score(tile, pictures, **settings):
    """Mean CPSNR over whole pictures, with the noise told."""
    torch.manual_seed(3)
    scores = []
    for picture in pictures:
        truth = torch.from_numpy(picture).float().permute(2, 0, 1)[None]
        raw = SensorNoise(tile, NOISE)(Mosaic(tile)(truth))
        cfa = CFA.named(tile, *truth.shape[2:])
        scores.append(cpsnr(truth, demosaic(raw, cfa, "fast", noise=NOISE, **settings)).item())
    return float(np.mean(scores))


def main():
    parser = data_parser(__doc__)
    parser.add_argument("training", type=Path, help="a folder of photographs to train on")
    parser.add_argument("--design-steps", type=int, default=600)
    parser.add_argument("--tuning-steps", type=int, default=1500)
    options = parser.parse_args()
    photos = read_photographs(options.training)
    torch.manual_seed(0)
    held_out = detailed_crops(photos[::6], 256)
    photos = [photo for number, photo in enumerate(photos) if number % 6]

    print_header("Start", "Choices", "Tile", "Held-out crops, dB")
    print_row("kodak", "none", LearnedMosaic("kodak").letters, validate("kodak", held_out))
    designs = {}
    for number, (start, hard) in enumerate(STARTS):
        torch.manual_seed(number)
        sensor = LearnedMosaic(start, noise=NOISE, hard=hard)
        train(sensor, photos, options.design_steps, learn_tile=True)
        designs[sensor.letters] = validate(sensor.letters, held_out)
        print_row(start, "hard" if hard else "soft", sensor.letters, designs[sensor.letters])
    designs.pop(LearnedMosaic("kodak").letters, None)

    sets = [photographs(options.data, name).values() for name in ("kodak", "mcmaster")]
    print_header("Tile", "Kodak", "McMaster", "Kodak, tuned", "McMaster, tuned")
    for tile in ("kodak", max(designs, key=designs.get)):
        sensor = LearnedMosaic(tile, noise=NOISE).requires_grad_(False)
        network = train(sensor, photos, options.tuning_steps, learn_tile=False)
        with tempfile.TemporaryDirectory() as folder:
            network.save(tuned := Path(folder, "tuned.safetensors"))
            before = [score(tile, pictures) for pictures in sets]
            print_row(tile, *before, *(score(tile, pictures, weights=tuned) for pictures in sets))


if __name__ == "__main__":
    main()
