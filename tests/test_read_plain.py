"""Every container without colour tags gives the same samples."""

import pickle
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import counts

from rgbw_isp import InputError, Pipeline, read_raw

SAMPLES = counts()


def stored(path, **options):
    return Pipeline().configure(read=options).run(path, until="read").data


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True, "tile": (16, 16)},
        {"compression": "lzw", "predictor": True},
        {"compression": "zlib", "byteorder": ">", "rowsperstrip": 5},
        {"compression": "packbits"},
        {"compression": "zstd"},
        {"bitspersample": 12},
    ],
)
def test_tiff_forms(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.TIF", SAMPLES, **options)
    assert_allclose(read_raw(tmp_path / "a.TIF").data, SAMPLES / 4095, atol=1e-7)


@pytest.mark.parametrize("dtype", ["i2", "i4", "u4", "f4", "f8"])
def test_sample_types_and_values_outside_the_levels(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", SAMPLES.astype(dtype))
    assert_allclose(
        read_raw(tmp_path / "a.tif", black=100, white=4000).data,
        (SAMPLES - 100.0) / 3900,
        atol=1e-6,
    )


@pytest.mark.parametrize("bits", [12, 16])
def test_min_is_white(tmp_path, bits):
    tifffile.imwrite(
        tmp_path / "a.tif", 2**bits - 1 - SAMPLES, photometric="miniswhite", bitspersample=bits
    )
    assert_array_equal(stored(tmp_path / "a.tif"), SAMPLES)


def test_thumbnail_pages_are_not_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.zeros((4, 4, 3), "u1"), subfiletype=1, metadata=None)
        file.write(SAMPLES, metadata=None)
    assert_array_equal(stored(tmp_path / "a.tif"), SAMPLES)


@pytest.mark.parametrize("name", ["a.tif", "a.npy"])
def test_frames_of_a_stack_share_one_inferred_depth(tmp_path, name):
    stack = np.stack([SAMPLES // 8, SAMPLES, SAMPLES // 2])
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    np.save(tmp_path / "a.npy", stack)
    assert_allclose(
        [read_raw(tmp_path / name, frame=n).data for n in range(3)], stack / 4095, atol=1e-7
    )
    with pytest.raises(InputError, match="no frame 3"):
        read_raw(tmp_path / name, frame=3)


@pytest.mark.parametrize(
    ("top", "dtype", "white"),
    [
        (255, "u1", 255),
        (200, "u2", 1023),
        (1023, "u2", 1023),
        (1080, "u2", 1023),
        (3000, "u2", 4095),
        (15000, "u2", 16383),
        (40000, "u2", 65535),
        (1, "f4", 1),
        (4095, "f4", 4095),
    ],
)
def test_depth_is_inferred_and_reported(tmp_path, caplog, top, dtype, white):
    tifffile.imwrite(tmp_path / "a.tif", counts(top=top).astype(dtype))
    assert read_raw(tmp_path / "a.tif").facts["white"] == (white, "estimate")
    assert (f"white {white}" in caplog.text) == (white > 255)


def test_one_hot_site_does_not_change_the_inferred_depth(tmp_path):
    samples = counts(200, 200, top=1023)
    samples[0, 0] = 65535
    np.save(tmp_path / "a.npy", samples)
    assert read_raw(tmp_path / "a.npy").facts["white"].value == 1023


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", imagecodecs.png_encode(SAMPLES)),
        ("grey as rgb.png", imagecodecs.png_encode(np.dstack([SAMPLES] * 3))),
        ("a.pgm", b"P5\n# made by hand\n32 24\n4095\n" + SAMPLES.astype(">u2").tobytes()),
        ("a.pgm", b"P5 32 24 65535\n" + SAMPLES.astype(">u2").tobytes()),
        ("a.pgm", b"P2\r\n32 24\r\n4095\r\n" + " ".join(map(str, SAMPLES.ravel())).encode()),
    ],
    ids=range(5),
)
def test_png_and_pgm_keep_their_own_units(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert_array_equal(stored(tmp_path / name), SAMPLES)
    assert read_raw(tmp_path / name).facts["white"].value == 4095


@pytest.mark.parametrize(
    "array",
    [
        SAMPLES,
        SAMPLES.astype(">u2"),
        np.asfortranarray(SAMPLES),
        SAMPLES[None, None],
        SAMPLES[..., None],
    ],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert_array_equal(stored(tmp_path / "a.npy"), SAMPLES)


def test_mipi_challenge_bin(tmp_path):
    (tmp_path / "a.bin").write_bytes(struct.pack("<2H", 32, 24) + (SAMPLES // 4).tobytes())
    assert_allclose(read_raw(tmp_path / "a.bin").data, (SAMPLES // 4 - 64.0) / 959, atol=1e-6)


@pytest.mark.parametrize(
    ("packing", "row", "values"),
    [
        ("8", [1, 2, 3, 250], [1, 2, 3, 250]),
        ("16le", [1, 2, 3, 4], [0x201, 0x403]),
        ("16be", [1, 2, 3, 4], [0x102, 0x304]),
        ("raw10", [0xFF, 0x00, 0x80, 0x01, 0b11_10_01_00], [0x3FC, 0x001, 0x202, 0x007]),
        ("raw12", [0xAB, 0x12, 0x3C], [0xABC, 0x123]),
    ],
)
@pytest.mark.parametrize("last_padding", [0, 3])
def test_dump_packings_with_header_and_stride(tmp_path, packing, row, values, last_padding):
    (tmp_path / "a.RAW").write_bytes(
        b"II*\0!" + bytes(row * 2) + b"pad" + bytes(row * 2) + bytes(last_padding)
    )
    got = stored(
        tmp_path / "a.RAW",
        size=(2 * len(values), 2),
        packing=packing,
        stride=2 * len(row) + 3,
        offset=5,
    )
    assert got.tolist() == [values * 2] * 2


def test_dump_of_the_wrong_length_suggests_a_stride(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(24 * 70))
    with pytest.raises(InputError, match="a stride of 70"):
        read_raw(tmp_path / "a.raw", size=(32, 24))


def test_a_dump_is_never_guessed_at(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(4_147_200))  # LibRaw takes this length for a camera
    with pytest.raises(InputError, match="--size"):
        read_raw(tmp_path / "a.raw")


@pytest.mark.parametrize("name", ["map.npy", "map.png", "palette.png", "map.tif"])
def test_cfa_map_files(tmp_path, name):
    indices = (counts(seed=1) % 4).astype("u1")
    np.save(tmp_path / "a.npy", SAMPLES)
    np.save(tmp_path / "map.npy", indices.astype(float))
    for image_name in ("map.png", "map.tif"):
        Image.fromarray(indices).save(tmp_path / image_name)
    painted = Image.fromarray(indices)
    painted.putpalette([255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 255])
    painted.save(tmp_path / "palette.png")
    assert_array_equal(read_raw(tmp_path / "a.npy", cfa=tmp_path / name).cfa.indices, indices)


def test_a_huge_claim_is_refused_before_allocating(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 100000 100000 255\n")
    with pytest.raises(InputError, match="over the limit"):
        read_raw(tmp_path / "a.pgm")


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("save", [np.save, lambda path, a: path.write_bytes(pickle.dumps(a))])
def test_pickles_are_not_loaded(tmp_path, save):
    save(tmp_path / "a.npy", np.full((2, 2), Trap(tmp_path / "sprung")))
    with pytest.raises(InputError, match=r"a\.npy"):
        read_raw(tmp_path / "a.npy")
    assert not (tmp_path / "sprung").exists()
    np.load(tmp_path / "a.npy", allow_pickle=True)
    assert (tmp_path / "sprung").exists()
