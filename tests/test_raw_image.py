"""A raw image stays whole when it is cropped, turned, saved and upsampled."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from samples import camera_dng, opcode_list, photo, sense, write_dng

from rgbw_isp import InputError, Pipeline, read_raw, simulate, upsample, write_raw
from rgbw_isp.model.geometry import Box, orient
from rgbw_isp.pipeline import Crop, LensShading, Orient, RepairDefects

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})


def gain_map(gains):
    rows, columns = np.shape(gains)
    header = struct.pack(
        ">10I4dI", 0, 0, 0, 0, 0, 1, 1, 1, rows, columns, 1 / (rows - 1), 1 / (columns - 1), 0, 0, 1
    )
    return opcode_list((9, header + np.array(gains, ">f4").tobytes()))


@pytest.fixture
def phone_dng(tmp_path):
    """It needs a crop, a gain map and the repair of one site, and has clipped W sites."""
    return camera_dng(
        tmp_path / "phone.dng",
        2 * photo(40, 52) ** 2.2,
        "kodak",
        DefaultCropOrigin=(3, 1),
        DefaultCropSize=(45, 36),
        Orientation=6,
        NoiseProfile=(1e-4, 1e-6),
        OpcodeList1=opcode_list((5, struct.pack(">5I", 0, 1, 0, 11, 20))),
        OpcodeList2=gain_map([[1, 2], [1.5, 3]]),
    )


@pytest.mark.parametrize("cfa", ["rggb", "xtrans", "RGB/BRG", "random", "stratified"])
def test_any_crop_and_turn_is_saved_with_its_own_layout(tmp_path, cfa):
    rng, color = np.random.default_rng(0), np.array([0.2, 0.5, 0.9])
    for orientation in range(1, 9):
        frame = simulate(np.full((31, 37, 3), color), cfa, "none")
        box = (*rng.integers(9, size=2).tolist(), *rng.integers(9, 22, 2).tolist())
        stages = [Crop(box=box), Orient(orientation=orientation)][:: rng.choice([1, -1])]
        moved = Pipeline(stages).run(frame)
        write_raw(tmp_path / "a.tiff", moved, force=True)
        for raw in (moved.raw, read_raw(tmp_path / "a.tiff").raw):
            assert_allclose(raw.samples, (raw.responses @ color)[raw.indices], atol=1e-4)
            assert_array_equal(raw.layout.indices(*raw.shape), raw.indices)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_turns_with_its_image(orientation):
    image, box = np.arange(63).reshape(7, 9), Box(1, 2, 3, 6)
    turned = box.turned(orientation, image.shape).of(orient(image, orientation))
    assert_array_equal(turned, orient(box.of(image), orientation))


def test_corrections_follow_their_sites_through_a_crop_and_a_turn(phone_dng):
    correct, frame = [RepairDefects(detect=False), LensShading()], read_raw(phone_dng)
    usual = Pipeline([*correct, Crop(), Orient()]).run(frame)
    early = Pipeline([Orient(), Crop(), *correct]).run(frame)
    assert_allclose(early.data, usual.data, rtol=1e-4)
    assert_array_equal(early.missing, usual.missing)
    assert_array_equal(early.raw.bounds, usual.raw.bounds)
    assert early.facts["defects"].value == 1


def test_a_plain_file_is_saved_with_the_cfa_that_it_was_given(run):
    frame = read_raw("plain.tif", cfa="grbg", white=4095)
    write_raw("own.tiff", frame)
    again = read_raw("own.tiff")
    assert again.facts["cfa"] == ("grbg (GR/BG)", "file")
    assert_allclose(again.data, frame.data, atol=1e-5)
    with pytest.raises(InputError, match="--cfa"):
        write_raw("unknown.tiff", read_raw("plain.tif", white=4095))


@pytest.mark.parametrize("until", ["levels", "repair_defects", "lens_shading", "crop"])
def test_a_saved_raw_gives_the_picture_of_its_original(phone_dng, tmp_path, until):
    write_raw(tmp_path / "own.tiff", CLASSIC.run(phone_dng, until=until))
    saved, original = (CLASSIC.run(path).array() for path in (tmp_path / "own.tiff", phone_dng))
    assert saved.shape == (45, 36, 3)
    assert np.abs(saved - original).mean() < 1e-3


def test_the_stored_version_2_raw_keeps_its_corrections():
    frame = CLASSIC.run(Path(__file__).with_name("stored") / "raw-v2.tiff", until="crop")
    # An even 0.25 with one hot site, under gains that rise from 1 to 3 across 16 columns.
    gains = 1 + 2 * (np.arange(3, 13) + 0.5) / 16
    assert_allclose(frame.data, np.tile(0.25 * gains, (8, 1)), atol=1e-3)
    assert frame.raw.layout.letters == "BG/GR"


def test_a_stage_cannot_resize_a_mosaic_under_its_layout():
    frame = simulate(photo(8, 8))
    with pytest.raises(InputError, match="only by a crop"):
        frame.with_pixels(frame.data[1:])


def test_upsample_takes_the_cfa_from_its_option(run):
    tifffile.imwrite("f.tif", sense(photo(32, 48), "grbg"))
    for method in ("best", "cnn", "bicubic"):
        line = f"upsample f.tif --cfa grbg --black 0 --white 1 --method {method} -o {method}.tiff"
        assert run(line)[0] == 0
        assert read_raw(f"{method}.tiff").facts["cfa"].value == "grbg (GR/BG)"


def test_a_cropped_random_array_can_be_upsampled():
    frame = Pipeline([Crop(box=(1, 3, 20, 16))]).run(simulate(photo(32, 32), seed=4))
    assert str(upsample(frame).raw.layout) == "random 1:1:1:3, seed 4"


def test_upsample_denoises_a_vignetted_corner_like_the_centre(tmp_path):
    gains = 1 + 4 * (np.arange(192) + 0.5) / 192
    noisy = 0.5 / gains + np.random.default_rng(0).normal(0, 0.01, (96, 192))
    samples = np.rint(noisy * 4095).astype("u2")
    write_dng(
        tmp_path / "a.dng", samples, NoiseProfile=(0, 1e-4), OpcodeList2=gain_map([[1, 5], [1, 5]])
    )
    fine = upsample(Pipeline().run(tmp_path / "a.dng", until="crop")).data
    corner = fine[16:-16, -80:-16]
    # The corner's samples have a noise of 0.045.
    assert corner.std() < 0.01 and corner.mean() == pytest.approx(0.5, abs=0.01)
