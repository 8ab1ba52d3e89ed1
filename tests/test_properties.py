"""Seeded random inputs: each gives a right result or one clear error.

RGBW_FUZZ_TRIALS makes the runs longer.
"""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image
from samples import camera_dng, counts, opcode_list, photo, sense, write_dng, write_ser

from rgbw_isp import InputError, Noise, Pipeline, read_photo, simulate, write_raw
from rgbw_isp.model.layouts import NAMED_TILES, parse_layout

TRIALS = int(os.environ.get("RGBW_FUZZ_TRIALS", "60"))


def pick(rng, options):
    return options[rng.integers(len(options))]


def assert_result_or_one_line(code, errors):
    assert code == 0 or (code, errors.count("\n")) == (1, 1), errors


def test_a_flat_colour_survives_any_size_pattern_type_and_format(run):
    rng = np.random.default_rng(0)
    writers = {"TIF": tifffile.imwrite, "npy": np.save}
    for _ in range(TRIALS):
        color, size = rng.uniform(0.3, 0.7, 3), rng.integers(12, 70, 2)
        cfa = pick(rng, [*NAMED_TILES, "random", "stratified"])
        dtype, white = pick(rng, [("u1", 255), ("u2", 4095), ("i4", 10**6), ("f4", 1), ("f8", 9.5)])
        black, suffix = white * pick(rng, [0, 0.2]), pick(rng, list(writers))
        values = black + sense(np.full((*size, 3), color), cfa) * (white - black)
        if values.max() > white:
            continue
        name = f"ein größeres Bild.{suffix}"
        writers[suffix](name, (values if "f" in dtype else values.round()).astype(dtype))
        method, depth = pick(rng, ["classic", "fast"]), pick(rng, ["8", "16", "float"])
        line = f"process --cfa {cfa.upper()} --black {black} --white {white} --method {method}"
        line += f" --white-response 0.2936,0.4905,0.2159 --color none --depth {depth} --force"
        assert run(f"{line} -o OUT.TIFF", name)[0] == 0, line
        result = read_photo("OUT.TIFF")
        assert result.shape == (*size, 3) and np.abs(result - color).mean() < 0.015, line


OPTIONS = {
    "--method": ["classic", "classic", "fast"],
    "--noise": ["none", "paper", "estimate", "0.01/0.001", "0.1"],
    "--grain": ["0.5", "1"],
    "--repair-defects": [""],
    "--crop": ["1,1,1,1", "3,2,9,5", "0,0,99,99"],
    "--orientation": ["3", "6", "7"],
    "--white-balance": ["auto", "none", "2,1,1.5"],
    "--white-response": ["auto", "1,1,1"],
    "--highlights": ["clip", "none"],
    "--exposure": ["auto", "-20", "20"],
    "--tone": ["film", "0,0,1,1"],
    "--resize": ["1x1", "50x7"],
    "--sharpen": ["10"],
    "--color": ["display-p3", "adobe-rgb", "linear", "xyz", "none"],
    "--black": ["0", "60000", "1,2/3,4"],
    "--encoding": ["linear"],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_mix_of_options_gives_finite_pixels_or_one_line(run):
    rng, worked = np.random.default_rng(1), 0
    for _ in range(TRIALS):
        scene = photo(*rng.integers(1, 40, 2)) * pick(rng, [0, 1, 1, 5])
        raw = simulate(scene, pick(rng, [*NAMED_TILES, "random"]), pick(rng, ["none", "paper"]))
        write_raw("raw.tiff", raw, force=True)
        chosen = [name for name in OPTIONS if name == "--method" or rng.random() < 0.25]
        options = " ".join(f"{name} {pick(rng, OPTIONS[name])}" for name in chosen)
        code, _, errors = run(f"process raw.tiff -o out.tif --depth float --force {options}")
        assert_result_or_one_line(code, errors)
        assert code or np.isfinite(tifffile.imread("out.tif")).all(), options
        worked += not code
    assert worked > TRIALS / 2


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", ["classic", "fast"])
@pytest.mark.parametrize(
    "arguments",
    [
        "spike.npy --cfa kodak --white 1",
        "bright.npy --cfa kodak --white 1",
        "raw.tiff --white {} --black 0",
        "raw.tiff --black -{}",
        "raw.tiff --noise {}",
        "raw.tiff --noise 0/{}",
        "raw.tiff --white-response {0},{0},{0}",
        "raw.tiff --white-balance {},1,1",
        "raw.tiff --white-balance 1,{},1",
        "raw.tiff --color-matrix {0},0,0,0,{0},0,0,0,{0}",
    ],
)
def test_extreme_numbers_give_finite_pixels_or_one_line(run, method, arguments):
    worked = []
    for number in (1e-300, 1e-30, 1e-7, 0.5, 9e7, 1e20, 1e38, 1e300):
        samples = counts() / 4096
        np.save("bright.npy", samples * number)
        samples[5, 5] = number
        np.save("spike.npy", samples)
        line = f"process {arguments.format(number)} --method {method} --color linear --depth float"
        code, _, errors = run(f"{line} -o out.tif --force")
        assert_result_or_one_line(code, errors)
        assert code or np.isfinite(tifffile.imread("out.tif")).all(), line
        worked += [number] * (not code)
    assert 0.5 in worked


def write_sample(name):
    """Writes it, and returns the command line that reads it."""
    writers = {
        "camera.dng": lambda: camera_dng(
            name,
            photo(24, 32),
            "kodak",
            preview=True,
            NoiseProfile=(1e-4, 1e-6),
            OpcodeList1=opcode_list((4, bytes(8)), (5, bytes(12))),
            OpcodeList2=opcode_list((3, bytes(56)), (8, bytes(27) + b"\1\0\0\0\1" + bytes(12))),
        ),
        "phone.dng": lambda: camera_dng(
            name,
            photo(24, 32),
            DefaultUserCrop=(0, 0, 0.5, 1),
            DefaultScale=(1, 1.5),
            ColumnInterleaveFactor=2,
            CalibrationIlluminant1=255,
            IlluminantData1=struct.pack("<H4I", 0, 31, 100, 33, 100),
            OpcodeList3=opcode_list((1, struct.pack(">I8d", 1, 0.9, 0.1, 0, 0, 0, 0, 0.5, 0.5))),
            ProfileGainTableMap=struct.pack("<2I4dI7f", 1, 1, 1, 1, 0, 0, 2, *[0.2] * 5, 2, 1),
        ),
        "jpeg.dng": lambda: write_dng(name, counts(), jpeg_tile=16),
        "own.tif": lambda: write_raw(name, simulate(photo(16, 16))),
        "stack.tif": lambda: tifffile.imwrite(name, [counts(8, 8)] * 2, compression="lzw"),
        "a.png": lambda: Image.fromarray(counts()).save(name),
        "a.pgm": lambda: Path(name).write_bytes(b"P5 # hi\n8 4\n4095\n" + bytes(range(64))),
        "a.npy": lambda: np.save(name, counts(4, 4)),
        "a.bin": lambda: Path(name).write_bytes(b"\4\0\4\0" + counts(4, 4).tobytes()),
        "a.fits": lambda: fits.writeto(name, counts(8, 8), fits.Header({"BAYERPAT": "RGGB"})),
        "a.ser": lambda: write_ser(name, np.stack([counts(4, 4)] * 2)),
        "packed.npy": lambda: np.save(name, counts(4, 16, 255).astype("u1")),
        "a.toml": lambda: Pipeline().save(name),
        "a.txt": lambda: np.savetxt(name, np.arange(4096), "%d"),
        "a.jpg": lambda: Image.open("photo.png").resize((16, 16)).save(name),
    }
    writers[name]()
    if name == "a.jpg":
        return f"simulate {name}"
    option = {
        "a.toml": "plain.tif --config",
        "a.txt": "plain.tif --linearize",
        "packed.npy": "--size 8x4 --packing raw14",
    }.get(name, "")
    return f"process {option} {name} --cfa kodak --method classic"


@pytest.mark.parametrize(
    "name",
    ["camera.dng", "phone.dng", "jpeg.dng", "own.tif", "stack.tif", "packed.npy"]
    + [
        f"a.{suffix}"
        for suffix in ("png", "pgm", "npy", "bin", "fits", "ser", "toml", "txt", "jpg")
    ],
)
def test_damaged_files_give_a_result_or_one_line(run, name):
    line = f"{write_sample(name)} -o out.tif --force"
    assert run(line)[0] == 0
    original, rng = Path(name).read_bytes(), np.random.default_rng(0)
    whole = tifffile.imread("out.tif")
    for trial in range(TRIALS):
        damaged, truncated = np.frombuffer(original, "u1").copy(), trial % 4 == 0
        places = rng.integers(min(len(damaged), 1400), size=2)
        if truncated:
            damaged = damaged[: rng.integers(len(damaged))]
        else:
            damaged[places] = rng.integers(256, size=2) if trial % 2 else rng.choice(damaged, 2)
        Path(name).write_bytes(damaged)
        code, _, errors = run(line)
        assert_result_or_one_line(code, errors)
        # A shorter text file can be a valid one. A shorter image must not pass for whole.
        if truncated and not code and name not in ("a.toml", "a.txt"):
            assert np.array_equal(tifffile.imread("out.tif"), whole)


def configured(stage, key):
    return lambda text: Pipeline().configure(**{stage: {key: text}})


@pytest.mark.parametrize(
    ("parse", "samples"),
    [
        (lambda text: parse_layout(text).indices(5, 7), ["WBWG/BWGW", "random:1:2:1:4", "rggb"]),
        (lambda text: Noise.parse(text).table(4), ["0.1,0.2,0.3,0.4/1e-3", "paper"]),
        (configured("levels", "black"), ["64,65/66,64"]),
        (configured("read", "size"), ["640x480"]),
        (configured("tone_curve", "curve"), ["0,0,0.5,0.7,1,1"]),
        (configured("color_matrix", "matrix"), ["1,0,0,0,1,0,0,0,1"]),
    ],
)
def test_mistyped_values_parse_or_raise_input_error(parse, samples):
    rng, refused = np.random.default_rng(2), 0
    pieces = [*"0123456789,/:x.-e RGBW", "", "nan", "inf", "1e999", "9" * 30, "٣", "²", "ß", "\0"]
    for _ in range(5 * TRIALS):
        letters = list(pick(rng, samples))
        for place in rng.integers(len(letters), size=rng.integers(1, 4)):
            letters[place] = pick(rng, pieces)
        try:
            parse("".join(letters))
        except InputError:
            refused += 1
    assert 0 < refused < 5 * TRIALS
    for sample in samples:
        parse(sample)


def test_a_config_file_as_windows_saves_it(run):
    text = Pipeline().configure(demosaic={"method": "classic"}, read={"cfa": "RGGB"}).to_toml()
    Path("my settings.TOML").write_text(text, "utf-8-sig", newline="\r\n")
    assert run("process --print-config --config", "my settings.TOML")[1] == text
