"""Merging bursts of whole Kodak and McMaster images, with the motion and the noise not told.

A case is "KIND CFA FRAMES,... METHOD". Kinds are `shaken`, `still`, `object` (a square of another
image crosses a shaken scene at 20 pixels a frame, and only its place in the reference is scored),
`bracket` (-2, 0 and +2 stops, shaken) and `still-bracket`. --speed times commands at 12 MP.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import data_parser, one_thread_each, print_header, print_row, run_command
from PIL import Image

from rgbw_isp import Noise, Pipeline, cpsnr, merge, read_photo, simulate, write_raw
from rgbw_isp.color.spaces import decode_srgb, encode_srgb
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.simulation.burst import frame_seed, shaken

INNER = np.s_[16:-16, 16:-16]
OBJECT = np.s_[200:296, 100:196]
BRACKET = 1, 1 / 4, 4
SENSOR = Noise(3 / 2000, 1 / 2000)  # 2000 electrons at white, and 3 of read noise


def shoot(scenes, cfa, seed, noise="paper", **options):
    layout = parse_layout(cfa, seed)
    frames = (
        simulate(rgb, layout, noise, seed=frame_seed(seed, n), **options)
        for n, rgb in enumerate(scenes)
    )
    return [frame.with_raw(noise=None) for frame in frames]


def with_object(photo, count, seed):
    scenes = list(shaken(photo, count, 8, seed))
    thing = photo[::-1, ::-1][OBJECT].copy()
    for number, scene in enumerate(scenes):
        np.copyto(scene[:, 20 * number :][OBJECT], thing)
    return scenes


def burst_scores(photo, kind, cfa, counts, method, seed):
    """For each count of frames, of the reference alone and of the merge."""
    count = max(counts)
    if kind == "object":
        scenes, region = with_object(photo, count, seed), OBJECT
    else:
        scenes, region = list(shaken(photo, count, 8 * (kind == "shaken"), seed)), INNER
    frames = shoot(scenes, cfa, seed)
    bursts = (frames[:count] for count in (1, *counts))
    results = (merge(f, method=method, reference=0, until="demosaic") for f in bursts)
    alone, *merged = (cpsnr(scenes[0][region], result.data[region]) for result in results)
    return [score for together in merged for score in (alone, together)]


def bracket_scores(photo, shake, cfa, method, seed):
    """Of the best single frame and of the merge, in the shadows and then in the highlights.

    A pixel's tone is that of the brightest value within two pixels of it.
    """
    light = decode_srgb(photo) * np.geomspace(0.2, 3.6, photo.shape[1], dtype="f4")[:, None]
    scenes = [scene.clip(min=0) for scene in shaken(light, 3, shake, seed)]
    exposed = [scene * factor for scene, factor in zip(scenes, BRACKET, strict=True)]
    frames = shoot(exposed, cfa, seed, SENSOR, encoding="linear", clip=True)
    linear = Pipeline().configure(encode={"space": "linear", "depth": "float"})
    whole = merge(frames, linear, method=method, reference=0).data
    # Each exposure alone is shot from the reference's place, so that all have one truth.
    alone = shoot([light * f for f in BRACKET], cfa, seed, SENSOR, encoding="linear", clip=True)
    singles = [merge([frame], method=method, until="demosaic").data for frame in alone]

    def score(truth, rgb, low, high):
        brightest = cv2.dilate(truth.max(-1), np.ones((5, 5)))[INNER]
        tones = (brightest >= low) & (brightest < high)
        truth, rgb = (encode_srgb((x[INNER][tones] / 4).clip(0, 1)) for x in (truth, rgb))
        return -10 * np.log10(np.mean((truth - rgb) ** 2))

    scores = []
    for tones in ((0, 0.1), (0.7, 4)):
        each = zip(singles, BRACKET, strict=True)
        scores += [max(score(light, rgb / factor, *tones) for rgb, factor in each)]
        scores += [score(light, whole, *tones)]
    return scores


def scores(path, kind, cfa, counts, method):
    photo, seed = read_photo(path), int(path.stem) - 1
    if kind.endswith("bracket"):
        return bracket_scores(photo, 8 * (kind == "bracket"), cfa, method, seed)
    return burst_scores(photo, kind, cfa, list(map(int, counts.split(","))), method, seed)


def quality(data, cases, every):
    print_header("Case", "Set", "One frame", "Merged", "Least gain")
    with one_thread_each() as pool:
        for case in cases:
            for name in ("kodak", "mcmaster"):
                paths = sorted((data / name).iterdir())[::every]
                futures = [pool.submit(scores, path, *case.split()) for path in paths]
                found = np.array([future.result() for future in futures], float)
                for pair in np.split(found, found.shape[1] // 2, 1):
                    print_row(case, name, *np.nanmean(pair, 0), np.nanmin(np.diff(pair)))


def speed(data):
    photos = [read_photo(path) for path in sorted((data / "mcmaster").iterdir())[:12]]
    sheet = np.vstack([np.hstack(photos[row : row + 4]) for row in (0, 4, 8)])
    scene = cv2.resize(sheet, (4000, 3000), interpolation=cv2.INTER_CUBIC)
    print_header("Frames of 12 MP", "Seconds", "Times one frame", "Peak GB")
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.tiff") for number in range(80)]
        for file, frame in zip(files, shoot(shaken(scene, 8, 8, 0), "random", 0), strict=False):
            write_raw(file, frame)
        for number in range(8, 80):  # a copy of the reference would count as a still frame
            files[number].hardlink_to(files[1 + number % 7])
        options = "--method", "fast", "-o", Path(folder, "out.tif"), "--force"
        one = min(run_command(["process", files[0], *options]) for _ in range(3))
        print_row(1, one[0], 1.0, one[1])
        for count, runs in ((8, 3), (80, 1)):
            seconds, peak = min(
                run_command(["merge", *files[:count], *options]) for _ in range(runs)
            )
            print_row(count, seconds, seconds / one[0], peak)


def picture(data, path):
    """One frame and eight, in light so low that white is 100 electrons."""
    light = decode_srgb(read_photo(data / "kodak" / "08.png")[100:372, 200:600])
    frames = shoot(shaken(light, 8, 8, 0), "random", 0, Noise(2 / 100, 1 / 100), encoding="linear")
    eight_bits = Pipeline().configure(encode={"depth": "8"})
    crops = [merge(some, eight_bits, reference=0).data[INNER] for some in (frames[:1], frames)]
    gap = np.full((len(crops[0]), 4, 3), 255, np.uint8)
    Image.fromarray(np.hstack([crops[0], gap, crops[1]])).save(path, optimize=True)


def main():
    parser = data_parser(__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--every", type=int, default=1, help="use every nth image of each set")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--picture", type=Path, help="write the manual's picture to this file")
    options = parser.parse_args()
    if options.cases:
        quality(options.data, options.cases, options.every)
    if options.speed:
        speed(options.data)
    if options.picture:
        picture(options.data, options.picture)


if __name__ == "__main__":
    main()
