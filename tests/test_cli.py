import json
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from samples import contents, counts, photo

from rgbw_isp import Pipeline, cpsnr, native, read_photo, read_raw


def test_the_main_job(run):
    assert run("simulate photo.png -o", "naïve raw.TIF")[0] == 0
    assert run("process --effort 0.05 -o out.tif", "naïve raw.TIF") == (0, "out.tif\n", "")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].iccprofile and file.asarray().dtype == np.uint16
    assert cpsnr(photo(), read_photo("out.tif")) > 28


def test_demo(run):
    code, output, _ = run("demo --method fast")
    assert code == 0 and float(output.split()[1]) > 32
    assert read_photo("rgbw-isp-demo/comparison.png").shape == (384, 3 * 576 + 16, 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("process absent.tif -o out.tif", "absent.tif: no such file"),
        ("process empty.tif -o out.tif", "empty"),
        ("process cut.tif -o out.tif", "truncated"),
        ("process text.tif -o out.tif", "not an image"),
        ("process photo.png --cfa rggb -o out.tif", "colour image"),
        ("process nan.tif --cfa rggb -o out.tif", "NaN"),
        ("process plain.tif -o out.tif", "--cfa"),
        ("process plain.tif --cfa map.npy -o out.tif", "map is 5x4, but the frame is 32x24"),
        ("process plain.tif --cfa plain.tif -o out.tif", "whole numbers from 0 to 7"),
        ("process plain.tif --cfa bayer -o out.tif", "unknown CFA"),
        ("process plain.tif --cfa RR/GG -o out.tif", "cannot tell three colours apart"),
        ("process raw.tiff --black 900 --white 900 -o out.tif", "must be below the white"),
        ("process raw.tiff --black nan -o out.tif", "levels black"),
        ("process raw.tiff --noise 0.1,0.2 -o out.tif", "2 values"),
        ("process raw.tiff --crop 100,0,100,9 -o out.tif", "outside"),
        ("process raw.tiff --method best -o out.tif", "unknown method"),
        ("process raw.tiff --device gpu -o out.tif", "unknown device"),
        ("process raw.tiff --config absent.toml -o out.tif", "absent.toml"),
        ("process raw.tiff -o absent/out.tif", "cannot write in the folder absent"),
        ("process raw.tiff -o photo.png/out.tif", "cannot write"),
        ("process raw.tiff -o out.gif", "cannot tell the format"),
        ("process raw.tiff --depth float -o out.png", "cannot hold depth float"),
        ("process raw.tiff --exposure 1 -o out.dng", "exposure settings would be lost"),
        ("process raw.tiff -o plain.tif", "--force"),
        ("process raw.tiff -o raw.tiff --force", "never overwritten"),
        ("process raw.tiff -o link.tif --force", "never overwritten"),
        ("process raw.tiff --flat plain.tif -o plain.tif --force", "never overwritten"),
        ("process raw.tiff plain.tif -o out.tif", "must be a folder"),
        ("process raw.tiff", "-o"),
        ("remosaic raw.tiff -o out.tif", ".dng"),
        ("simulate text.tif -o out.tif", "not an image"),
        ("simulate raw.tiff -o out.tif", "this is a raw file"),
        ("simulate photo.png -o out.png", ".tiff"),
        ("info cut.tif", "truncated"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(run, monkeypatch, line, cause):
    Path("empty.tif").touch()
    Path("cut.tif").write_bytes(Path("raw.tiff").read_bytes()[:20000])
    Path("text.tif").write_text("a shopping list")
    Path("link.tif").symlink_to("raw.tiff")
    tifffile.imwrite("nan.tif", np.full((8, 8), np.nan, "f4"))
    np.save("map.npy", counts(4, 5, 3))
    monkeypatch.setattr(
        "rgbw_isp.reconstruct.learned.run.load_packed", lambda *_: pytest.fail("work began")
    )
    before = contents()
    code, output, errors = run(line)
    assert (code, output, errors.count("\n")) == (1, "", 1)
    assert cause in errors
    assert contents() == before


def test_info_names_each_source(run):
    code, output, errors = run("info plain.tif --cfa kodak --black 3 --json")
    sources = {name: fact["source"] for name, fact in json.loads(output).items()}
    assert code == 0 and "12-bit" in errors
    assert [
        sources[name]
        for name in ("width", "cfa", "black", "white", "noise", "white_response", "encoding")
    ] == [
        "file",
        "option",
        "option",
        "estimate",
        "estimate",
        "estimate",
        "assumed",
    ]
    assert "unknown" in run("info plain.tif")[1]


def test_option_beats_config_beats_file(run):
    Path("p.toml").write_text("[levels]\nblack = 11\nwhite = 50000\n")
    facts = json.loads(run("info raw.tiff --config p.toml --black 22 --json")[1])
    assert [facts[name]["value"] for name in ("black", "white")] == [22, 50000]


def test_printed_config_reproduces_the_run(run):
    options = (
        "--method classic --exposure -0.5 --tone film --white-balance 1.2,1,1.1 --depth 8 --seed 5"
    )
    Path("p.toml").write_text(run(f"process --print-config {options}")[1])
    assert tomllib.loads(Path("p.toml").read_text())["version"] == 1
    run(f"process raw.tiff -o a.tif {options}")
    run("process raw.tiff -o b.tif --config p.toml")
    assert np.array_equal(tifffile.imread("a.tif"), tifffile.imread("b.tif"))


def test_dump_writes_every_stage(run):
    run("process raw.tiff -o out.tif --method classic --dump stages")
    assert len(list(Path("stages").iterdir())) == len(Pipeline().stages)
    assert np.array_equal(tifffile.imread("stages/02-levels.tif"), read_raw("raw.tiff").data)
    (last,) = Path("stages").glob("*-encode.tif")
    assert np.allclose(tifffile.imread(last), read_photo("out.tif"), atol=1e-5)


def test_many_files_one_of_them_bad(run):
    Path("raw.tif").write_bytes(Path("raw.tiff").read_bytes())
    code, _, errors = run("process plain.tif raw.tiff raw.tif -o out --method classic")
    assert code == 1 and "plain.tif" in errors and "1 of 3" in errors
    assert sorted(path.name for path in Path("out").iterdir()) == ["raw.tif.tif", "raw.tiff.tif"]


def test_remosaic(run):
    assert run("remosaic raw.tiff -o bayer.dng --method classic")[0] == 0
    assert read_raw("bayer.dng").facts["cfa"] == ("rggb (RG/GB)", "file")


def test_version(run):
    code, output, _ = run("--version")
    assert code == 0 and native.instruction_set() in output and "CUDA" in output


def test_classic_and_info_import_neither_torch_nor_colour_science(run):
    for line in ("info raw.tiff", "process raw.tiff -o out.tif --method classic"):
        command = [sys.executable, "-X", "importtime", "-m", "rgbw_isp", *line.split()]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert " numpy\n" in imports and " torch\n" not in imports and " colour\n" not in imports


@pytest.mark.parametrize(("line", "code"), [("info raw.tiff", 0), ("info absent.tiff", 1)])
def test_the_quick_exit_loses_no_output_handler_or_exit_code(run, line, code):
    program = """
import atexit, rgbw_isp.cli as cli, rgbw_isp.__main__ as process
main = cli.main
cli.main = lambda: (atexit.register(print, "handled"), main())
process.run()
"""
    command = [sys.executable, "-c", program, *line.split()]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=buffered)
    assert (done.returncode, done.stdout) == (code, run(line)[1] + "handled\n")


def test_a_terminal_gets_a_progress_bar(run):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "rgbw_isp",
        "process",
        "raw.tiff",
        "-o",
        "out.tif",
        "--effort",
        "0.1",
    ]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises((OSError, EOFError)):
            while chunk := os.read(ours, 4096):
                shown += chunk
            raise EOFError
    os.close(ours)
    assert process.returncode == 0 and b"fitting" in shown


def test_compare(run):
    run("process raw.tiff -o out.tif --method classic")
    scores = json.loads(run("compare photo.png out.tif --json")[1])
    assert list(scores) == ["cpsnr", "ssim", "fsimc", "delta_e", "scielab"] and scores["cpsnr"] > 27
    assert json.loads(run("compare photo.png photo.png --json")[1])["cpsnr"] is None


def test_evaluate_with_a_users_function(run, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_methods.py").write_text(
        "def grey(raw, cfa):\n    return raw[..., None].repeat(3, 2)\n"
    )
    code, output, _ = run("evaluate photo.png --method classic --method my_methods:grey --json")
    ours, theirs = json.loads(output)
    assert (
        code == 0
        and ours["cpsnr"] > theirs["cpsnr"]
        and Path("rgbw-isp-report/report.html").exists()
    )


def test_a_saved_fit_serves_again(run):
    run("process raw.tiff -o fitted.tif --effort 0.01 --save-fit fit.safetensors")
    run("process raw.tiff -o again.tif --effort 0 --weights fit.safetensors")
    run("process raw.tiff -o fast.tif --method fast")
    fitted, again, fast = (read_photo(f"{name}.tif") for name in ("fitted", "again", "fast"))
    assert cpsnr(fitted, again) > cpsnr(fitted, fast) + 6
    assert "--force" in run("process raw.tiff -o new.tif --save-fit fit.safetensors")[2]


def test_a_physical_capture_upsampled_to_another_cfa(run):
    assert run("simulate photo.png -o small.tiff --sensor pitch=5.6 --sensor f_number=2")[0] == 0
    assert run("upsample small.tiff -o fine.tiff --to-cfa kodak --add-noise same")[0] == 0
    assert run("process fine.tiff -o out.tif --method fast")[0] == 0
    assert read_photo("out.tif").shape == (64, 80, 3)
    assert read_raw("fine.tiff").noise == read_raw("small.tiff").noise


def test_train(run):
    assert run("train --model cnn --steps 2 -o w.safetensors")[0] == 0
    assert (
        "not hold weights for dip" in run("process raw.tiff -o out.tif --weights w.safetensors")[2]
    )
