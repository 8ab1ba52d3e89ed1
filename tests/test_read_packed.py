"""Packed dumps, FITS and SER."""

import struct

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from samples import counts, photo, sense, write_ser

from rgbw_isp import InputError, Pipeline, read_raw
from rgbw_isp.model.layouts import parse_layout

BITS = {"raw10": 10, "raw12": 12, "raw14": 14, "12packed": 12, "10p": 10, "12p": 12}
MOSAIC = (sense(photo(25, 32), "rggb") * 4095).astype("u2")


def packed(row, packing):
    """One row, in Python's integers, from the words of the specifications."""
    bits, values = BITS[packing], [int(value) for value in row]
    if packing.endswith("p"):
        stream = sum(value << bits * n for n, value in enumerate(values))
        return stream.to_bytes(-(-bits * len(values) // 8), "little")
    size, low, found = 2 if bits == 12 else 4, bits - 8, b""
    for start in range(0, len(values), size):
        group = [*values[start : start + size], 0, 0, 0][:size]
        high = bytes(value >> low for value in group)
        rest = sum(value % 2**low << low * n for n, value in enumerate(group))
        rest = rest.to_bytes(size * low // 8, "little")
        found += high[:1] + rest + high[1:] if packing == "12packed" else high + rest
    return found


def stored(path, frame=0, **options):
    return Pipeline().configure(read=options).run(path, until="read", frame=frame).data


@pytest.mark.parametrize("packing", BITS)
def test_any_size_of_dump_or_array_unpacks(tmp_path, packing):
    rng, top = np.random.default_rng(0), 2 ** BITS[packing] - 1
    for seed in range(8):
        height, width = rng.integers(2, 30, 2).tolist()
        samples, stride = counts(height, width, top, seed), 2 * width + 8
        rows = b"".join(packed(row, packing).ljust(stride, b"\xff") for row in samples)
        (tmp_path / "a.raw").write_bytes(rows)
        array = np.frombuffer(rows, "u1").reshape(height, stride)
        np.save(tmp_path / "a.npy", [array // 2, array])
        form = {"size": (width, height), "packing": packing}
        assert_array_equal(stored(tmp_path / "a.raw", stride=stride, **form), samples)
        assert_array_equal(stored(tmp_path / "a.npy", frame=1, **form), samples)
    assert read_raw(tmp_path / "a.npy", **form).facts["white"] == (top, "file")


@pytest.mark.parametrize("packing", ["12packed", "10p", "12p"])
def test_rows_may_begin_inside_a_group(tmp_path, packing):
    samples = counts(6, 7, 2 ** BITS[packing] - 1)
    (tmp_path / "a.raw").write_bytes(packed(samples.ravel(), packing) * 2)
    assert_array_equal(stored(tmp_path / "a.raw", 1, size=(7, 6), packing=packing), samples)


def test_size_is_never_ignored_in_silence(tmp_path, caplog):
    np.save(path := tmp_path / "a.npy", np.pad(MOSAIC.view("u1"), ((0, 0), (0, 32))))
    assert_array_equal(stored(path, size=(32, 25)), MOSAIC)
    with pytest.raises(InputError, match="25 rows of 100 bytes, but the array has 25 of 96"):
        stored(path, size=(80, 25), packing="raw10")
    np.save(path, MOSAIC)
    assert_array_equal(stored(path, size=(8, 8), packing="raw10"), MOSAIC)
    assert "--size and --packing are not used" in caplog.text


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "f4"])
@pytest.mark.parametrize("unit", [fits.PrimaryHDU, fits.ImageHDU, fits.CompImageHDU])
def test_fits_types_units_and_cubes(tmp_path, dtype, unit):
    cube = np.stack([MOSAIC // 16, MOSAIC // 32]).astype(dtype)
    options = {}
    if unit is fits.CompImageHDU and dtype == "f4":
        options = {"compression_type": "GZIP_1", "quantize_level": 0}
    unit(cube, **options).writeto(tmp_path / "a.FIT")
    assert_array_equal([stored(tmp_path / "a.FIT", frame) for frame in range(2)], cube)


@pytest.mark.parametrize("order", [None, "TOP-DOWN", "BOTTOM-UP"])
@pytest.mark.parametrize(("left", "top"), [(0, 0), (1, 0), (2, 3)])
@pytest.mark.parametrize("cfa", ["grbg", "xtrans"])
def test_fits_pattern_follows_offsets_and_row_order(tmp_path, order, left, top, cfa):
    upright = sense(np.full((24, 30, 3), [800, 400, 200]), cfa)[top:, left:].astype("u2")
    keys = {"BAYERPAT": parse_layout(cfa).letters.replace("/", ""), "INSTRUME": "Test camera"}
    keys |= {"XBAYROFF": left, "YBAYROFF": top} | ({"ROWORDER": order} if order else {})
    rows = upright[::-1] if order == "BOTTOM-UP" else upright
    fits.writeto(tmp_path / "a.fits", rows, fits.Header(keys))
    frame = read_raw(tmp_path / "a.fits", white=1000)
    assert_allclose(frame.data, upright / 1000)
    assert_allclose(frame.data, np.array([0.8, 0.4, 0.2])[frame.raw.indices])
    assert frame.facts["camera"].value == "Test camera"


def test_a_colour_fits_is_refused(tmp_path):
    fits.writeto(tmp_path / "a.fits", np.stack([MOSAIC] * 3))
    with pytest.raises(InputError, match="colour image"):
        read_raw(tmp_path / "a.fits")


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_ser_in_either_byte_order_whatever_its_flag_says(tmp_path, flag, dtype):
    frames = np.stack([MOSAIC, MOSAIC // 2]).astype(dtype)
    frame = read_raw(write_ser(tmp_path / "a.ser", frames, color=9, flag=flag), frame=1)
    assert_allclose(frame.data, frames[1] / 4095, atol=1e-7)
    assert frame.raw.layout.letters == "GR/BG"


def test_ser_of_8_bits_in_grey_and_what_is_refused(tmp_path):
    frames = (MOSAIC // 16).astype("u1")[None]
    path = write_ser(tmp_path / "a.ser", frames, color=0, bits=8)
    assert_allclose(read_raw(path).data, frames[0] / 255, atol=1e-7)
    assert read_raw(path).raw.colors_seen == 1
    whole = path.read_bytes()
    for place, number, cause in (
        (18, 100, "colour image"),
        (38, 2, "promises 2"),
        (38, 10**6, "limit"),
        (26, 10**9, "limit"),
    ):
        path.write_bytes(whole[:place] + struct.pack("<I", number) + whole[place + 4 :])
        with pytest.raises(InputError, match=cause):
            read_raw(path)
