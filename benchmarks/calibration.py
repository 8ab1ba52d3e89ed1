"""What `calibrate` finds on a sensor whose flaws are known, and the picture that it then gives.

The sensor is tests/bench_sensor.py, which shares no code with `rgbw-isp simulate`. It gives
16 darks and 9 pairs of flats, in a shuffled order.
"""

import sys
from pathlib import Path

import numpy as np
from common import data_parser, photographs, print_header, print_row
from flawed_sensor import light_of, score

from rgbw_isp import Pipeline, SensorProfile, calibrate
from rgbw_isp.lab.summary import summarise
from rgbw_isp.model.noise import Noise

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from bench_sensor import FLAWLESS, WHITE_RESPONSE, BenchSensor

SHAPE = 512, 768
CASES = {
    "kodak": {},
    "kodak, 200 electrons for white": {"electrons_per_count": 200 / 3644},
    "rggb": {"cfa": "rggb"},
    "random": {"cfa": "random"},
    "kodak, corners at 0.44": {"vignetting": 0.5},
}


def picture(samples, light, **read):
    pipeline = Pipeline().configure(read=read, demosaic={"method": "fast"})
    return score(light, pipeline.run(samples, until="demosaic").data)


def main():
    photos = photographs(data_parser(__doc__).parse_args().data, "kodak").values()
    lights = [light_of(photo) for photo in photos if photo.shape[:2] == SHAPE][::4]
    rng, rows = np.random.default_rng(0), []
    print_header(
        "Sensor", "Black, counts off", "White, % off", "Electrons per count, % off",
        "Read noise, % off", "Defects found", "False defects",
    )  # fmt: skip
    for name, settings in CASES.items():
        sensor = BenchSensor(shape=SHAPE, **settings)
        shots = {"dark": sensor.darks(), "flat": rng.permutation(sensor.flats())}
        profile = calibrate(**shots, cfa=sensor.cfa)
        found, true = summarise(profile), sensor.defects
        black = found["black_by_filter"]
        print_row(
            name,
            float(max(abs(level - sensor.black_of(key)) for key, level in black.items())),
            100 * (found["white"] / sensor.white - 1),
            100 * (found["electrons_per_count"] / sensor.electrons_per_count - 1),
            100 * (found["read_noise_electrons"] / sensor.temporal_read_electrons - 1),
            f"{np.sum(profile.defects & true)} of {true.sum()}",
            f"{np.sum(profile.defects & ~true)} of {true.size}",
        )
        # The flawless sensor keeps its lens, and is told every true value.
        ideal = BenchSensor(shape=SHAPE, **settings | FLAWLESS)
        well = (ideal.white - ideal.black) * ideal.electrons_per_count
        levels = SensorProfile(layout=ideal.cfa, black=ideal.black, white=ideal.white)
        told = levels.replace(
            white_response=WHITE_RESPONSE,
            noise=Noise(ideal.read_electrons / well, 1 / well),
            shading=profile.shading if ideal.vignetting else None,
        )
        scores = [
            (
                picture(ideal.shoot(light), light, profile=told),
                picture(flawed := sensor.shoot(light), light, profile=levels),
                picture(flawed, light, profile=profile),
            )
            for light in lights
        ]
        flawless, plain, calibrated = np.mean(scores, 0).tolist()
        rows.append((name, flawless, plain, calibrated, calibrated - flawless))
    print(f"\nCPSNR of `fast` in dB, on {len(lights)} photographs")
    print_header("Sensor", "Flawless", "Flawed, no profile", "With the profile", "Difference")
    for row in rows:
        print_row(*row)


if __name__ == "__main__":
    main()
