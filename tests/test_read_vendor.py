"""Camera makers' raws give the colours of LibRaw's own rendering."""

import camera_files
import numpy as np
import pytest
import rawpy
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from samples import camera_dng, counts, libraw_linear, sense, write_dng

from rgbw_isp import Pipeline, read_raw
from rgbw_isp.io.maker_notes import is_single_exposure
from rgbw_isp.model.layouts import parse_layout

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
MOSAIC = sense(np.full((64, 96, 3), [1500, 2600, 1300]), "rggb").astype("<u2")
OLD_KODAK_MATRIX = 10, 0, 1.6, -0.4, -0.2, 0, -0.3, 1.5, -0.2, 0, 0.1, -0.6, 1.5

FILES = {
    "plain.nef": camera_files.nef(MOSAIC),
    "plain.raw": camera_files.nef(MOSAIC),
    "merged.nef": camera_files.nef(MOSAIC, merged=True),
    "plain.cr2": camera_files.canon(MOSAIC + 2048),
    "merged.cr2": camera_files.canon(MOSAIC + 2048, merged=True),
    "grey.nef": camera_files.small_nef((64, 96), 1000, 2048, 2048),
    "coloured.nef": camera_files.small_nef((64, 96), 1000, 1900, 2200),
    "coloured.raw": camera_files.small_nef((64, 96), 1000, 1900, 2200),
    "black.iiq": camera_files.phase_one(MOSAIC * 3 + 1024, 1024, (2, 1, 1.5)),
    "hidden matrix.kdc": camera_files.maker_tiff(
        MOSAIC.tobytes(), MOSAIC.shape, "Kodak", "Unlisted", 16,
        camera_files.BAYER_TAGS | {37400: OLD_KODAK_MATRIX, 50728: (5, 0.5, 1, 0.625)},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", FILES)
def test_colours_are_libraws(tmp_path, name):
    (path := tmp_path / name).write_bytes(FILES[name])
    with rawpy.imread(str(path)) as raw:
        if "hidden" in name:
            assert not raw.rgb_xyz_matrix.any() and not raw.color_matrix.any()
        theirs = libraw_linear(raw)[32, 48]
        if name.endswith("iiq"):
            # LibRaw uses a file's own matrix only if asked before opening, which rawpy cannot do.
            theirs = raw.color_matrix[:, :3] @ theirs
    assert theirs.min() > 0.01 and (np.ptp(theirs) > 0.02) == ("grey" not in name)
    assert_allclose(CLASSIC.run(path, until="exposure").data[32, 48], theirs, rtol=0.02)


@pytest.mark.parametrize(("suffix", "maker"), [("nef", "nikon"), ("cr2", "canon")])
def test_only_a_whole_makers_note_can_rule_out_a_merged_exposure(suffix, maker):
    plain, merged = (FILES[f"{name}.{suffix}"] for name in ("plain", "merged"))
    assert is_single_exposure(plain, maker)
    for length in [*range(500), *range(len(merged) - 500, len(merged) + 1)]:
        assert not is_single_exposure(merged[:length], maker)


def test_nikons_white_level_is_not_libraws_guess(tmp_path):
    (path := tmp_path / "a.nef").write_bytes(FILES["plain.nef"])
    with rawpy.imread(str(path)) as raw:
        assert raw.camera_white_level_per_channel[0] < raw.white_level == 16383
    assert read_raw(path).facts["white"].value == 16383


@pytest.mark.parametrize("margins", [(0, 0), (18, 24), (48, 66)])
def test_x_trans_behind_wide_margins(tmp_path, margins):
    scene = np.full((120, 144, 3), [0.4, 0.2, 0.1])
    path = camera_dng(tmp_path / "a.raf", scene, "xtrans", ActiveArea=(*margins, 120, 144))
    raw = read_raw(path).raw
    assert_array_equal(raw.indices, parse_layout("xtrans").indices(*raw.shape))
    assert_allclose(CLASSIC.run(path, until="exposure").data[30, 30], scene[0, 0], atol=2e-3)


def test_a_monochrome_camera(tmp_path):
    path = write_dng(tmp_path / "a.pef", np.full((48, 48), 1000, "u2"), "mono", WhiteLevel=2000)
    assert_allclose(CLASSIC.run(path, until="exposure").data, 0.5, atol=1e-3)


def test_other_tiffs_named_raw_are_still_read_by_their_tags(tmp_path):
    path = write_dng(tmp_path / "a.raw", counts(), "kodak", DNGVersion=None)
    assert read_raw(path).facts["cfa"].value.startswith("kodak")
    tifffile.imwrite(path, counts(), extratags=[("Make", "s", 0, "Lab", True)])
    assert read_raw(path).facts["format"].value == "TIFF"


def test_with_a_size_a_raw_is_a_dump_whatever_its_first_bytes(tmp_path):
    (path := tmp_path / "a.raw").write_bytes(FILES["plain.raw"][:4096])
    samples = read_raw(path, size=(64, 32), white=65535).data * 65535
    assert_allclose(samples.ravel(), np.fromfile(path, "<u2"), rtol=1e-6)
