"""Mean CPSNR on whole Kodak and McMaster images, with the noise level not told."""

import numpy as np
from common import data_parser, photographs, print_header, print_row

from rgbw_isp import cpsnr, demosaic, simulate

CASES = ["random paper dip,fast,classic", "stratified paper fast,classic", "rggb none fast,classic"]


def main():
    parser = data_parser(__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help='each is "CFA NOISE METHOD,METHOD"')
    parser.add_argument("--told", action="store_true", help="give the methods the true noise")
    parser.add_argument("--each", action="store_true", help="print every image's scores")
    parser.add_argument("--sets", nargs="+", default=["kodak", "mcmaster"])
    options = parser.parse_args()
    sets = [photographs(options.data, name) for name in options.sets]
    print_header("CFA", "Noise", "Method", *options.sets)
    for cfa, noise, methods in map(str.split, options.cases):
        for method in methods.split(","):
            means = []
            for images in sets:
                scores = []
                for seed, (name, truth) in enumerate(images.items()):
                    raw = simulate(truth, cfa, noise, seed=seed)
                    rgb = demosaic(
                        raw.data, raw.cfa, method, noise=noise if options.told else "auto"
                    )
                    scores.append(cpsnr(truth, rgb))
                    if options.each:
                        print(f"  {name} {method} {scores[-1]:.3f}", flush=True)
                means.append(float(np.mean(scores)))
            print_row(cfa, noise, method, *means)


if __name__ == "__main__":
    main()
