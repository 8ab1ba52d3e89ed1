"""Calling the library changes nothing that the rest of a program can see."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import counts

from rgbw_isp import InputError, native, read_photo, read_raw

PROGRAM = """
import logging, os, random, signal, sys, warnings
import numpy as np, torch, tifffile, scipy.signal, skimage.metrics
from PIL import Image

def state():
    loggers = [logging.getLogger(name) for name in ("", "tifffile", "PIL", "rgbw_isp")]
    return repr([
        Image.MAX_IMAGE_PIXELS, np.geterr(), np.get_printoptions(), warnings.filters,
        [(log.level, log.filters, log.handlers, log.disabled) for log in loggers],
        random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
        torch.get_num_threads(), torch.is_grad_enabled(), dict(os.environ), sys.path, os.getcwd(),
        signal.getsignal(signal.SIGTERM),
    ])

before = state()
import rgbw_isp as isp
photo = isp.read_photo("photo.png")
isp.write_raw("own.tiff", isp.simulate(photo))
isp.Pipeline().configure(demosaic={"effort": 0.01}).process("own.tiff", "out.png")
isp.compare(photo, isp.read_photo("out.png"))
isp.upsample(isp.read_raw("own.tiff"))
assert state() == before
"""


def test_no_global_setting_changes(run):
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)


def test_pillows_limit_neither_changes_nor_applies(run, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_photo("photo.png").shape == (128, 160, 3) and Image.MAX_IMAGE_PIXELS == 10


def test_tifffiles_logger_is_left_alone_while_a_file_is_open(run, monkeypatch):
    seen, decode = [], tifffile.TiffPage.asarray

    def spy(*arguments, **options):
        seen.append(list(tifffile.logger().filters))
        return decode(*arguments, **options)

    monkeypatch.setattr(tifffile.TiffPage, "asarray", spy)
    read_photo("plain.tif")
    assert seen == [[]]


def test_a_lost_page_is_found_even_if_logging_is_off(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for _ in range(3):
            file.write(counts(), metadata=None)
    with tifffile.TiffFile(path) as file:
        last = file.pages[2].offset
    path.write_bytes(path.read_bytes()[:last])
    logging.disable()
    try:
        with pytest.raises(InputError, match="truncated or damaged"):
            read_raw(path, white=4095)
    finally:
        logging.disable(logging.NOTSET)


def test_an_extension_from_another_version_is_refused():
    program = "import rgbw_isp.base.version as v; v.VERSION = '9.9'; import rgbw_isp.native"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "was not built from rgbw-isp 9.9: run `pip install .` again" in ended.stderr


def test_a_kernel_takes_exactly_its_named_fields():
    pixels = np.ones(3, np.float32)
    fields = dict.fromkeys(["height", "width", "row_stride", "column_stride", "channel_stride"], 1)
    fields |= {"input": pixels.ctypes.data, "output": pixels.ctypes.data, "output_bytes": 4}
    with pytest.raises(KeyError, match="steps"):
        native._core.develop((-1, 1), **fields)
    with pytest.raises(TypeError, match="unknown field"):
        native._core.develop((-1, 1), **fields, steps=[], stride=1)


def test_a_cfa_saved_by_version_0_2_still_loads():
    import torch

    cfa = torch.load(Path(__file__).with_name("stored") / "cfa-0.2.pt")
    assert cfa.indices.tolist() == [[0, 1], [1, 2]]
