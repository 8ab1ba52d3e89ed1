"""Mean scores on whole Kodak and McMaster images, with the noise level not told.

A case is "CFA NOISE METHOD,METHOD". The noise is `none`, `paper`, a multiple of it such as
`0.25x`, or electrons at white such as `300e`: linear light with shot noise and 2 electrons of
read noise, scored after the sRGB curve. A method may have an effort, as in `dip@0.5`.
"""

import functools
import json
import time
from pathlib import Path

import numpy as np
import peers
from common import data_parser, one_thread_each, print_header, print_row

from rgbw_isp import Noise, demosaic, read_photo, simulate
from rgbw_isp.color.spaces import decode_srgb, encode_srgb
from rgbw_isp.metrics import MEASURES

SETS = "kodak", "mcmaster"


def parse_noise(text):
    if text.endswith("x"):
        return Noise.paper(float(text[:-1]))
    if text[0].isdigit() and text.endswith("e"):
        return Noise(2 / float(text[:-1]), 1 / float(text[:-1]))
    return Noise.parse(text)


def reconstruct(photo, cfa, noise, method, told=False):
    """The truth, a method's answer, and the seconds that it took."""
    truth, model = read_photo(photo), parse_noise(noise)
    linear = any(model.shot)
    raw = simulate(decode_srgb(truth) if linear else truth, cfa, model, seed=int(photo.stem) - 1)
    name, _, effort = method.partition("@")
    run = peers.DEMOSAICERS.get(name) or functools.partial(
        demosaic, method=name, noise=model if told else "auto", effort=float(effort or 1)
    )
    start = time.process_time()
    rgb = run(raw.data, raw.cfa)
    return truth, encode_srgb(rgb.clip(0, 1)) if linear else rgb, time.process_time() - start


def score(photo, cfa, noise, method, told, measures):
    truth, rgb, seconds = reconstruct(photo, cfa, noise, method, told)
    return {name: MEASURES[name](truth, rgb) for name in measures} | {"seconds": seconds}


def main():
    parser = data_parser(__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--told", action="store_true", help="give the methods the true noise")
    parser.add_argument("--every", type=int, default=1, help="use every nth image of each set")
    parser.add_argument("--measures", nargs="+", default=["cpsnr"], choices=MEASURES)
    parser.add_argument("--each", help="append every image's scores to this file, as JSON lines")
    options = parser.parse_args()
    sets = [sorted((options.data / name).iterdir())[:: options.every] for name in SETS]
    photos = [photo for members in sets for photo in members]
    columns = [f"{name} {measure}" for name in SETS for measure in options.measures]
    print_header("CFA", "Noise", "Method", *columns, "Least gain over the next row")
    with one_thread_each() as pool:
        cases = [
            [
                (
                    (cfa, noise, method),
                    [
                        pool.submit(score, p, cfa, noise, method, options.told, options.measures)
                        for p in photos
                    ],
                )
                for method in methods.split(",")
            ]
            for cfa, noise, methods in map(str.split, options.cases)
        ]
        for rows in cases:
            found = [{p: f.result() for p, f in zip(photos, fs, strict=True)} for _, fs in rows]
            for (labels, _), scores, below in zip(rows, found, [*found[1:], None], strict=True):
                means = [
                    f"{np.mean([scores[p][m] for p in members]):.{4 if 'sim' in m else 2}f}"
                    for members in sets
                    for m in options.measures
                ]
                least = below and min(scores[p]["cpsnr"] - below[p]["cpsnr"] for p in photos)
                print_row(*labels, *means, "" if below is None else least)
                if options.each:
                    with Path(options.each).open("a") as file:
                        for photo, values in scores.items():
                            print(json.dumps([*labels, str(photo), values]), file=file)


if __name__ == "__main__":
    main()
