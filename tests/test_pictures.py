"""EXIF from raws to pictures, and finished pictures in their less usual forms."""

import struct
import zlib
from pathlib import Path

import camera_files
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image, ImageCms
from samples import counts, photo, srgb

from rgbw_isp import read_photo, read_raw, write_raw
from rgbw_isp.io.exif import read_exif, write_into
from rgbw_isp.model.geometry import orient

PHOTO_TAGS = {
    33434: (5, 0.004), 33437: (5, 2.8), 34855: (3, 800), 36867: "2024:05:06 07:08:09",
    37380: (10, -0.5), 37386: (5, 35), 42036: "Lens 35 mm ƒ/2",
}  # fmt: skip
PLACE = {0: (1, 2, 3, 0, 0), 1: "N", 2: (5, 48, 51, 30.5), 3: "E", 4: (5, 2, 17, 40)}


def write_shot(name, more=()):
    tags = camera_files.BAYER_TAGS | {274: (3, 6), 34665: PHOTO_TAGS, 34853: PLACE} | dict(more)
    tags |= {50706: (1, 1, 4, 0, 0), 50717: (4, 4095)} if name.endswith("dng") else {}
    data = counts(32, 48).tobytes()
    Path(name).write_bytes(camera_files.maker_tiff(data, (32, 48), "Maker", "Body 1", more=tags))


def directories(name):
    exif = Image.Exif()
    if name.endswith(("png", "jpg")):
        with Image.open(name) as image:
            exif.load(image.info["exif"])
    else:
        exif.load(Path(name).read_bytes())
    return exif, exif.get_ifd(34665), exif.get_ifd(34853)


@pytest.mark.parametrize("source", ["a.dng", "a.nef"])
@pytest.mark.parametrize("output", ["b.tif", "b.png", "b.jpg", "b.dng"])
def test_outputs_keep_the_exif_upright_and_the_location_only_if_asked(run, source, output):
    write_shot(source)
    for option in ("", "--keep-location"):
        assert run(f"process {source} -o {output} --method classic --force {option}")[0] == 0
        main, shot, place = directories(output)
        assert (main[271], main[272], main[274]) == ("Maker", "Body 1", 1)
        numbers = [float(shot[code]) for code in (33434, 33437, 34855, 37380, 37386)]
        assert numbers == [0.004, 2.8, 800, -0.5, 35] and shot[36867] == PHOTO_TAGS[36867]
        assert shot[42036].encode("latin-1").decode() == PHOTO_TAGS[42036]
        assert place.get(2) == ((48, 51, 30.5) if option else None)
    assert output == "b.dng" or read_photo(output).shape == (48, 32, 3)


def test_a_saved_raw_and_a_bigtiff_keep_the_exif(run):
    write_shot("a.dng")
    exif = read_raw("a.dng").shot.exif
    write_raw("own.tiff", read_raw("a.dng"))
    with tifffile.TiffWriter("big.tif", bigtiff=True) as tiff:
        tiff.write(counts(), extratags=write_into(tiff, exif))
    assert exif.photo and read_raw("own.tiff").shot.exif == exif == read_raw("big.tif").shot.exif


def test_exif_in_containers_that_are_no_plain_tiff(tmp_path):
    main, box = {271: "Maker", 272: "Body 1"}, struct.Struct(">I4s").pack
    whole = main | {34665: PHOTO_TAGS}
    for content in (
        camera_files.tiff(whole, header=b"IIRO"),
        b"FUJIFILMCCD-RAW "
        + bytes(99)
        + b"\xff\xd8\xff\xe1\1\0Exif\0\0"
        + camera_files.tiff(whole),
        box(24, b"ftyp")
        + box(99, b"CMT1")
        + camera_files.tiff(main)
        + box(99, b"CMT2")
        + camera_files.tiff(PHOTO_TAGS),
    ):
        (tmp_path / "a").write_bytes(content)
        exif = read_exif(tmp_path / "a")
        assert (exif.camera, exif.photo["ISOSpeedRatings"]) == ("Body 1", 800)


def test_damaged_exif_costs_no_picture(run):
    rng = np.random.default_rng(0)
    write_shot("a.dng")
    original = np.fromfile("a.dng", "u1")
    with tifffile.TiffFile("a.dng") as file:
        start = file.pages[0].tags["ExifTag"].valueoffset
    for trial in range(40):
        damaged = original.copy()
        damaged[rng.integers(start, len(damaged), 3)] = rng.integers(256, size=3)
        damaged.tofile("a.dng")
        output = f"b.{['tif', 'png', 'jpg', 'dng'][trial % 4]}"
        assert run(f"process a.dng -o {output} --method classic --force --keep-location")[0] == 0


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_ycbcr_tiff(tmp_path, compression, orientation):
    image = Image.fromarray((photo(32, 48) * 255).astype("u1"))
    options = {"compression": compression, "extratags": [(274, "H", 1, orientation, True)]}
    is_jpeg = compression == "jpeg"
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.asarray(image if is_jpeg else image.convert("YCbCr")),
        photometric="rgb" if is_jpeg else "ycbcr",
        **options,
    )
    expected = orient(photo(32, 48), orientation)
    assert np.abs(read_photo(tmp_path / "a.tif") - expected).mean() < (0.03 if is_jpeg else 0.006)


@pytest.mark.parametrize("highest", [255, 1023, 65535])
def test_pgm_of_any_depth(tmp_path, highest):
    samples = counts(top=highest).astype(">u2" if highest > 255 else "u1")
    (tmp_path / "a.pgm").write_bytes(b"P5 32 24 %d\n" % highest + samples.tobytes())
    assert_allclose(read_photo(tmp_path / "a.pgm")[..., 1], samples / highest, atol=2e-5)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("other", [None, "sRGB", "iCCP"])
@pytest.mark.parametrize("gamma", [1, 1 / 1.8])
def test_a_pngs_gamma_counts_only_without_a_profile(tmp_path, mode, other, gamma):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    chunks = {
        "gAMA": round(gamma * 1e5).to_bytes(4),
        "sRGB": b"\0",
        "iCCP": b"a\0\0" + zlib.compress(profile),
    }
    image = Image.fromarray((photo(16, 16) * 255).astype("u1")).convert(mode)
    image.save(path := tmp_path / "a.png")
    plain, data = read_photo(path), path.read_bytes()
    for name in filter(None, ("gAMA", other)):
        chunk = name.encode() + chunks[name]
        data = (
            data[:33]
            + len(chunks[name]).to_bytes(4)
            + chunk
            + zlib.crc32(chunk).to_bytes(4)
            + data[33:]
        )
    path.write_bytes(data)
    assert_allclose(read_photo(path), plain if other else srgb(plain ** (1 / gamma)), atol=2e-3)
