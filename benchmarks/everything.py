"""Every command and public function on small, usual and tenfold frames, beside its peers."""

import contextlib
import ctypes
import itertools
import logging
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import rawpy
import skimage.color
import skimage.io
import skimage.metrics
import tifffile
import torch
from common import data_parser, gigabytes, print_header, print_machine, print_row, race, run_command
from PIL import Image

import rgbw_isp as isp
from rgbw_isp import metrics

SIZES = (128, 192), (512, 768), (1620, 2428)
CLASSIC = isp.Pipeline().configure(demosaic={"method": "classic"})
COMMANDS = {
    "info": "info bayer.dng",
    "simulate": "simulate photos/photo.png -o out.tiff --force",
    "process classic": "process raw.tiff -o out.tif --method classic --force",
    "process classic, 10 files": "process raws -o out --method classic --force",
    "process fast": "process raw.tiff -o out.tif --method fast --force",
    "process fast, 10 files": "process raws -o out --method fast --force",
    "process dip": "process raw.tiff -o out.tif --force",
    "remosaic fast": "remosaic raw.tiff -o out.dng --method fast --force",
    "upsample": "upsample raw.tiff -o out.tiff --force",
    "compare": "compare photos/photo.png result.tif",
    "evaluate classic": "evaluate photos --method classic --force",
}
SIZELESS_COMMANDS = {
    "--help": "--help",
    "process --help": "process --help",
    "demo fast": "demo --method fast --force",
    "train, 10 steps": "train -o out.safetensors --steps 10 --force",
}


def write_inputs(photo):
    for folder in ("photos", "raws"):
        Path(folder).mkdir()
    Image.fromarray((photo * 255).round().astype("u1")).save("photos/photo.png", compress_level=1)
    isp.write_raw("raw.tiff", isp.simulate(photo))
    CLASSIC.process("raw.tiff", "result.tif")
    CLASSIC.process("raw.tiff", "bayer.dng", bayer=True)
    for number in range(10):
        shutil.copy("raw.tiff", f"raws/{number}.tiff")


def libraw(path):
    with rawpy.imread(path) as raw:
        return raw.postprocess()


def functions(photo):
    """By name: our call, and for some a peer's name and call."""
    size, result = photo.shape[:2], isp.read_photo("result.tif")
    frame, bayer = isp.simulate(photo), isp.simulate(photo, "rggb")
    cfa, samples = frame.cfa, tifffile.imread("raw.tiff")
    rgb = torch.from_numpy(photo).permute(2, 0, 1)[None].contiguous().requires_grad_()
    raw, pair = torch.from_numpy(frame.data)[None, None], (photo, result)
    planes, sensor = cfa.responses[cfa.indices.long()].permute(2, 0, 1).contiguous(), isp.Sensor()
    noise, rng = isp.SensorNoise(cfa, "paper"), np.random.default_rng(0)

    def demosaic(method, **options):
        return lambda: isp.demosaic(bayer.data, bayer.cfa, method, **options)

    def gradient(loss):
        return lambda: torch.autograd.grad(loss(), rgb)

    def eager_mosaic():
        return (rgb * planes).sum(1, keepdim=True)

    ssim_options = {"gaussian_weights": True, "data_range": 1, "channel_axis": 2}
    return {
        "CFA.random": (
            lambda: isp.CFA.random(*size),
            "NumPy",
            lambda: rng.permutation(frame.raw.indices.ravel()),
        ),
        "CFA.tiled": (lambda: isp.CFA.tiled("kodak", *size),),
        "mosaic": (lambda: isp.mosaic(rgb, cfa), "eager PyTorch", eager_mosaic),
        "mosaic_adjoint": (
            lambda: isp.mosaic_adjoint(raw, cfa),
            "eager PyTorch",
            lambda: raw * planes,
        ),
        "mosaic_loss, gradient": (
            gradient(lambda: isp.mosaic_loss(rgb, raw, cfa)),
            "eager PyTorch",
            gradient(lambda: (eager_mosaic() - raw).square().sum()),
        ),
        "SensorNoise": (lambda: noise(raw),),
        "simulate": (lambda: isp.simulate(photo),),
        "matched_pair": (lambda: isp.matched_pair(photo, sensor, sensor.finer()),),
        "read_photo": (
            lambda: isp.read_photo("photos/photo.png"),
            "scikit-image",
            lambda: skimage.img_as_float32(skimage.io.imread("photos/photo.png")),
        ),
        "read_raw": (
            lambda: isp.read_raw("raw.tiff"),
            "tifffile",
            lambda: (tifffile.imread("raw.tiff") - np.float32(64)) / np.float32(65000),
        ),
        "write_raw": (
            lambda: isp.write_raw("out.tiff", frame, force=True),
            "tifffile",
            lambda: tifffile.imwrite("out.tiff", samples),
        ),
        "demosaic classic": (
            demosaic("classic"),
            "colour-demosaicing",
            lambda: peers.menon(bayer.data, bayer.cfa),
        ),
        "demosaic fast": (
            demosaic("fast"),
            "demosaicnet",
            lambda: peers.demosaicnet(bayer.data, bayer.cfa),
        ),
        "Pipeline.run classic": (
            lambda: CLASSIC.run("bayer.dng").data,
            "rawpy",
            lambda: libraw("bayer.dng"),
        ),
        "Pipeline.process classic": (lambda: CLASSIC.process("raw.tiff", "out.tif", force=True),),
        "process_batch classic, 10 files": (
            lambda: isp.process_batch("raws", "out", CLASSIC, force=True),
        ),
        "upsample": (lambda: isp.upsample(frame),),
        "cpsnr": (
            lambda: isp.cpsnr(*pair),
            "scikit-image",
            lambda: skimage.metrics.peak_signal_noise_ratio(*pair, data_range=1),
        ),
        "ssim": (
            lambda: metrics.ssim(*pair),
            "scikit-image",
            lambda: skimage.metrics.structural_similarity(*pair, **ssim_options),
        ),
        "fsimc": (lambda: metrics.fsimc(*pair), "piq", lambda: peers.piq_measure("fsim", *pair)),
        "delta_e": (
            lambda: metrics.delta_e(*pair),
            "scikit-image",
            lambda: skimage.color.deltaE_ciede2000(*map(skimage.color.rgb2lab, pair)).mean(),
        ),
        "scielab": (lambda: metrics.scielab(*pair),),
    }


def measure(call):
    """Seconds, and the gigabytes that a call adds at its peak. A slow call is made only once."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = gigabytes("VmRSS"), time.perf_counter()
    call()
    seconds, added = time.perf_counter() - start, gigabytes("VmHWM") - before
    return seconds, added


def time_functions(calls):
    """Our seconds and memory, and the peer's seconds if there is one."""
    firsts = [measure(call) for call in calls]
    slow = firsts[0][0] > 0.7 or firsts[-1][0] > 3
    seconds = [first[0] for first in firsts] if slow else race(calls, 0.15, rounds=1)
    return seconds, firsts[0][1]


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="rows whose names start so")
    options = parser.parse_args()
    source = np.tile(isp.read_photo(options.data / "kodak" / "08.png"), (4, 4, 1))
    logging.disable(logging.WARNING)
    print_machine()

    def wanted(table):
        return {name: row for name, row in table.items() if name.startswith(tuple(options.only))}

    commands, calls, peer_names = {}, {}, {}
    # The first size comes twice, so that imports and first calls are over before it counts.
    for number, (height, width) in enumerate([SIZES[0], *SIZES]):
        photo = np.ascontiguousarray(source[:height, :width])
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_inputs(photo)
            for name, (ours, *peer) in wanted(functions(photo)).items():
                if not number:
                    [call() for call in (ours, *peer[1:])]
                    continue
                calls.setdefault(name, []).append(time_functions([ours, *peer[1:]]))
                peer_names[name] = peer[0] if peer else ""
            lines = COMMANDS | (SIZELESS_COMMANDS if number == 1 else {})
            for name, line in wanted(lines).items() if number else ():
                runs = [run_command(line.split())]
                runs += [run_command(line.split()) for _ in range(4 * (runs[0][0] < 0.7))]
                commands.setdefault(name, []).append(sorted(runs)[len(runs) // 2])

    labels = [f"{width}x{height}" for height, width in SIZES]
    print_header("Command", *(f"{label}: s, GB" for label in labels))
    for name, runs in commands.items():
        cells = (f"{seconds:.2f}, {memory:.2f}" for seconds, memory in runs)
        print_row(f"`{name}`", *itertools.islice(itertools.chain(cells, ["", ""]), 3))
    print_header(
        "Function",
        *(f"{label}: ms" for label in labels),
        "MB added, largest",
        "Peer",
        "Peer's time over ours",
    )
    for name, runs in calls.items():
        times = (f"{float(f'{1e3 * seconds[0]:.3g}'):g}" for seconds, _ in runs)
        ratios = " / ".join(f"{s[1] / s[0]:.1f}" for s, _ in runs if len(s) > 1)
        print_row(name, *times, round(1e3 * runs[-1][1]), peer_names[name], ratios)


if __name__ == "__main__":
    main()
