import struct

import numpy as np
import pytest
import rawpy
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from samples import (
    SRGB_TO_CAMERA,
    XYZ_TO_SRGB,
    camera_dng,
    counts,
    libraw_linear,
    opcode_list,
    photo,
    write_dng,
)

from rgbw_isp import InputError, Noise, Pipeline, read_raw
from rgbw_isp.model.layouts import parse_layout

SAMPLES = counts(40, 56)
CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
EIGHT_BY_EIGHT = "/".join("".join(row) for row in np.array(list("RGBW"))[counts(8, 8) % 4])


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">", "preview": True}, {"jpeg_tile": 32, "preview": True}]
)
def test_samples_equal_libraws(tmp_path, options):
    path = write_dng(tmp_path / "a.dng", SAMPLES, ActiveArea=(2, 4, 38, 54), **options)
    with rawpy.imread(str(path)) as raw:
        assert_array_equal(raw.raw_image_visible, SAMPLES[2:38, 4:54])
    assert_array_equal(Pipeline().run(path, until="read").data, SAMPLES[2:38, 4:54])


@pytest.mark.parametrize("cfa", ["gbrg", "quad", "xtrans", "kodak", EIGHT_BY_EIGHT])
def test_pattern_starts_at_the_active_area(tmp_path, cfa):
    frame = read_raw(write_dng(tmp_path / "a.dng", SAMPLES, cfa, ActiveArea=(1, 3, 40, 56)))
    assert_array_equal(frame.cfa.indices, parse_layout(cfa).indices(39, 53))


def test_an_option_beats_the_tags(tmp_path):
    frame = read_raw(
        write_dng(tmp_path / "a.dng", SAMPLES, BlackLevel=9), cfa="quad", black=1, white=2049
    )
    assert {frame.facts[name].source for name in ("cfa", "black", "white")} == {"option"}
    assert_allclose(frame.data, (SAMPLES - 1.0) / 2048)


def test_table_then_black_pattern_then_deltas(tmp_path):
    samples, table = counts(8, 1100, top=300), np.arange(256) ** 2
    pattern = counts(4, 2, 99) / 4
    by_row = np.arange(8) / 2 - 1
    by_column = np.linspace(-5, 5, 1100).round(2)
    path = write_dng(
        tmp_path / "a.dng",
        samples,
        LinearizationTable=table,
        WhiteLevel=65025,
        BlackLevel=pattern,
        BlackLevelRepeatDim=(4, 2),
        BlackLevelDeltaV=by_row,
        BlackLevelDeltaH=by_column,
    )
    black = np.tile(pattern, (2, 550)) + by_row[:, None] + by_column
    span = 65025 - pattern.max() - by_row.max() - by_column.max()
    assert_allclose(read_raw(path).data, (table[samples.clip(max=255)] - black) / span, atol=1e-6)


def test_noise_profile_follows_the_plane_order(tmp_path):
    profile = [4e-4, 16e-6, 1e-4, 1e-6, 2e-4, 4e-6, 3e-4, 9e-6]
    path = write_dng(
        tmp_path / "a.dng", SAMPLES, "kodak", CFAPlaneColor=(6, 0, 1, 2), NoiseProfile=profile
    )
    expected = Noise((1e-3, 2e-3, 3e-3, 4e-3), (1e-4, 2e-4, 3e-4, 4e-4))
    assert_allclose(read_raw(path).noise.table(4), expected.table(4))


@pytest.mark.parametrize("cfa", ["rggb", "kodak"])
def test_colours_come_back(tmp_path, cfa):
    patches = np.random.default_rng(0).uniform(0.05, 0.45, (2, 3, 3))
    path = camera_dng(tmp_path / "a.dng", patches.repeat(32, 0).repeat(32, 1), cfa)
    assert_allclose(
        CLASSIC.run(path, until="color_matrix").data[16::32, 16::32], patches, atol=2e-3
    )
    if cfa == "kodak":
        value, source = read_raw(path).facts["white_response"]
        assert (value, source) == (pytest.approx([0.8, 1, 0.7], abs=1e-3), "file")


D50_XYZ_FROM_SRGB = np.array(
    [[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]]
)
TRUE_MATRIX, BALANCE = SRGB_TO_CAMERA @ XYZ_TO_SRGB, np.array([1.25, 1, 0.8])


@pytest.mark.parametrize(
    "tags",
    [
        {"AsShotNeutral": None, "AsShotWhiteXY": (0.3127, 0.329)},
        {"AsShotNeutral": 2.5 * SRGB_TO_CAMERA.sum(1)},
        {"AnalogBalance": BALANCE, "ColorMatrix1": TRUE_MATRIX / BALANCE[:, None]},
        {"CameraCalibration1": np.diag(BALANCE), "ColorMatrix1": TRUE_MATRIX / BALANCE[:, None]},
        {
            "ColorMatrix1": TRUE_MATRIX + 0.05,
            "CalibrationIlluminant1": 17,
            "ColorMatrix2": TRUE_MATRIX,
            "CalibrationIlluminant2": 21,
        },
        {
            "ColorMatrix1": np.eye(3),
            "ForwardMatrix1": D50_XYZ_FROM_SRGB
            @ np.linalg.inv(SRGB_TO_CAMERA)
            * SRGB_TO_CAMERA.sum(1),
        },
    ],
)
def test_every_way_to_state_the_same_colour(tmp_path, tags):
    path = camera_dng(tmp_path / "a.dng", np.full((32, 32, 3), [0.5, 0.2, 0.1]), **tags)
    assert_allclose(
        CLASSIC.run(path, until="color_matrix").data[16, 16], [0.5, 0.2, 0.1], atol=2e-3
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_and_colour_match_libraw(tmp_path, orientation):
    path = camera_dng(tmp_path / "a.dng", photo(48, 64) ** 2.2 * 0.8, Orientation=orientation)
    with rawpy.imread(str(path)) as raw:
        theirs = libraw_linear(raw)
    assert np.abs(CLASSIC.run(path, until="color_matrix").data - theirs).mean() < 0.012


def test_odd_default_crop_keeps_the_pattern_and_baseline_exposure_applies(tmp_path):
    scene = np.full((40, 40, 3), [0.3, 0.1, 0.05])
    path = camera_dng(
        tmp_path / "a.dng",
        scene,
        DefaultCropOrigin=(3, 1),
        DefaultCropSize=(30, 20),
        BaselineExposure=1,
    )
    assert_allclose(CLASSIC.run(path, until="exposure").data, 2 * scene[:20, :30], atol=3e-3)


def test_linear_raw_skips_demosaicing_and_applies_its_polynomial(tmp_path):
    planes = np.dstack([counts(seed=seed) for seed in range(3)])
    squared = struct.pack(">9I3d", 0, 0, 24, 32, 1, 1, 1, 1, 2, 0, 0, 1)
    path = write_dng(
        tmp_path / "a.dng", planes, preview=True, OpcodeList2=opcode_list((8, squared))
    )
    assert_allclose(
        Pipeline().run(path, until="demosaic").data, (planes / 4095) ** [1, 2, 1], atol=1e-5
    )


def test_levels_must_cover_the_planes(tmp_path):
    for tag in ("BlackLevel", "WhiteLevel"):
        path = write_dng(tmp_path / "a.dng", np.dstack([counts()] * 3), **{tag: (900, 900)})
        with pytest.raises(InputError, match="only some of the planes"):
            read_raw(path)
    with tifffile.TiffFile(write_dng(path, counts()), mode="r+") as file:
        file.pages[0].tags["SamplesPerPixel"].overwrite(0)
    with pytest.raises(InputError, match="1 to 4 channels"):
        read_raw(path)


def test_gain_map_applies_to_its_own_sites(tmp_path):
    gain_map = struct.pack(">10I4dI2f", 0, 1, 40, 56, 0, 1, 2, 2, 1, 2, 1, 1, 0, 0, 1, 1, 3)
    path = write_dng(tmp_path / "a.dng", SAMPLES, OpcodeList2=opcode_list((9, gain_map)))
    expected = SAMPLES / 4095
    expected[::2, 1::2] *= 1 + 2 * (np.arange(1, 56, 2) + 0.5) / 56
    assert_allclose(Pipeline().run(path, until="lens_shading").data, expected, rtol=1e-5)


def test_radial_vignette(tmp_path):
    opcodes = opcode_list((3, struct.pack(">7d", 1, 0, 0, 0, 0, 0.5, 0.5)))
    path = write_dng(tmp_path / "a.dng", np.full((300, 400), 1365, "u2"), OpcodeList3=opcodes)
    gains = 3 * Pipeline().run(path, until="lens_shading").data
    assert_allclose([gains[150, 200], gains[0, 200], gains[0, 0]], [1, 1.36, 2], atol=0.01)


def test_listed_defects_are_repaired_and_other_opcodes_reported(tmp_path, caplog):
    samples = np.full((24, 32), 1000, "u2")
    samples[5, 9], samples[12, 3] = 0, 4000
    defects = opcode_list((4, struct.pack(">2I", 0, 0)), (5, struct.pack(">5I", 0, 1, 0, 12, 3)))
    path = write_dng(
        tmp_path / "a.dng", samples, OpcodeList1=defects, OpcodeList3=opcode_list((2, bytes(52)))
    )
    assert_allclose(Pipeline().run(path, until="repair_defects").data, 1000 / 4095, rtol=1e-4)
    assert "WarpFisheye" in caplog.text


def test_the_vendor_reader_agrees_with_ours(tmp_path):
    # LibRaw goes by content, so a DNG under a maker's suffix takes the path of a maker's raw.
    ours = read_raw(camera_dng(tmp_path / "a.dng", photo(48, 64), "grbg", Orientation=6))
    theirs = read_raw((tmp_path / "a.dng").rename(tmp_path / "a.NEF"))
    assert_allclose(theirs.data, ours.data)
    assert_array_equal(theirs.raw.indices, ours.raw.indices)
    assert_allclose(CLASSIC.run(theirs).array(), CLASSIC.run(ours).array(), atol=2e-3)


def test_a_camera_that_clips_below_its_nominal_white_keeps_highlights_neutral(tmp_path):
    scene = np.where(np.arange(64) < 32, 0.2, 5.0)[None, :, None] * np.ones((48, 1, 3))
    path = camera_dng(tmp_path / "a.cr2", scene, WhiteLevel=20000)
    assert_allclose(CLASSIC.run(path).array()[:, 48:], 1, atol=1e-3)


def test_four_planes_with_a_matrix_for_three(tmp_path):
    scene = np.full((48, 48, 3), [0.3, 0.2, 0.1])
    frame = CLASSIC.run(
        camera_dng(tmp_path / "a.dng", scene, "kodak", ColorMatrix1=TRUE_MATRIX),
        until="color_matrix",
    )
    assert frame.facts["white_response"].source == "estimate"
    assert_allclose(frame.data, scene, atol=2e-3)
