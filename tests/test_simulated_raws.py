"""Photographs in, self-describing raws out, and back."""

import contextlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from samples import counts, photo, sense

from rgbw_isp import InputError, Noise, Pipeline, read_photo, read_raw, simulate, write_raw
from rgbw_isp.model.layouts import IndexMap, parse_layout

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize(
    "cfa", ["random", "stratified:1:2:1:4", "xtrans", "cmy", IndexMap(counts(128, 160, 3))], ids=str
)
def test_everything_survives_the_file(tmp_path, cfa):
    made = simulate(photo(), cfa, Noise.paper(4), seed=7, white_response=(0.8, 1, 0.7))
    write_raw(tmp_path / "a.tiff", made)
    read = read_raw(tmp_path / "a.tiff")
    assert made.data.min() < 0 and made.data.max() > 1
    assert_allclose(read.data, made.data, atol=4e-5)
    assert_array_equal(read.raw.indices, made.raw.indices)
    assert_array_equal(read.raw.responses, made.raw.responses)
    assert (read.noise, read.encoding, read.missing) == (made.noise, "srgb", None)
    with Image.open(tmp_path / "a.tiff") as image:
        assert (image.mode, image.size) == ("I;16", (160, 128))


def test_simulation_follows_equation_1_and_its_seed():
    assert_allclose(simulate(photo(), noise="none").data, sense(photo(), "random"), atol=1e-6)
    first, again, other = (simulate(photo(), "rggb", seed=seed).data for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_raw_cropped_elsewhere_does_not_keep_its_pattern(tmp_path):
    write_raw(tmp_path / "a.tiff", simulate(photo()))
    with tifffile.TiffFile(tmp_path / "a.tiff") as file:
        tifffile.imwrite(
            tmp_path / "b.tiff",
            file.asarray()[1:],
            description=file.pages[0].description,
            metadata=None,
        )
    with pytest.raises(InputError, match="--cfa"):
        Pipeline().run(tmp_path / "b.tiff")


def test_a_newer_version_is_refused_by_name(tmp_path):
    (tmp_path / "a.tiff").write_bytes(
        (STORED / "raw-v1.tiff").read_bytes().replace(b'"version": 1', b'"version": 9')
    )
    with pytest.raises(InputError, match="version 9 needs a newer"):
        read_raw(tmp_path / "a.tiff")


def test_version_1_raw_still_opens():
    frame = read_raw(STORED / "raw-v1.tiff")
    assert_array_equal(frame.raw.indices, parse_layout("random", 3).indices(16, 24))
    assert frame.noise == Noise(1e-4, 0) and frame.encoding == "srgb"
    assert_allclose(
        Pipeline().configure(demosaic={"method": "classic"}).run(frame).array(),
        np.full((16, 24, 3), [0.8, 0.5, 0.2]),
        atol=5e-3,
    )


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "a.webp"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_photographs_as_pillow_saves_them(tmp_path, name, mode):
    image = Image.fromarray((photo() * 255).round().astype("u1")).convert(mode)
    image.save(tmp_path / name, lossless=True)
    assert_allclose(
        read_photo(tmp_path / name),
        np.asarray(image.convert("RGB")) / 255,
        atol=4e-3 if mode == "P" else 1e-6,
    )


def test_a_flipped_bit_in_a_png_never_changes_its_pixels(tmp_path):
    Image.fromarray((photo(8, 8) * 255).astype("u1")).save(path := tmp_path / "a.png")
    original, whole = path.read_bytes(), read_photo(path)
    for place in range(len(original)):
        damaged = bytearray(original)
        damaged[place] ^= 4
        path.write_bytes(damaged)
        with contextlib.suppress(InputError):
            assert_array_equal(read_photo(path), whole)


def test_16_bit_photographs_keep_their_precision(tmp_path):
    pixels = np.dstack([counts(top=65535, seed=seed) for seed in range(3)])
    imagecodecs.imwrite(tmp_path / "a.png", pixels)
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate"
    )
    for name in ("a.png", "a.tif"):
        assert_allclose(read_photo(tmp_path / name), pixels / 65535, atol=1e-7)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray((photo() * 255).astype("u1")).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        assert_allclose(
            read_photo(tmp_path / "a.jpg"),
            np.asarray(ImageOps.exif_transpose(image)) / 255,
            atol=1e-6,
        )
