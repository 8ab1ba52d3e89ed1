"""DNG 1.7: storage, defaults, colour, geometry and opcodes."""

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
    opcode_list,
    photo,
    sense,
    write_dng,
)
from scipy.interpolate import RegularGridInterpolator

from rgbw_isp import InputError, Pipeline, read_raw, write_raw
from rgbw_isp.color.science import colour
from rgbw_isp.model.geometry import orient
from rgbw_isp.native import develop

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})
SAMPLES = counts(34, 50)
COLOR = np.array([0.4, 0.2, 0.1])
FLAT = np.full((32, 48, 3), COLOR)
TRUE_MATRIX = SRGB_TO_CAMERA @ XYZ_TO_SRGB


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.dng"


def middle(path, until="color_matrix"):
    return CLASSIC.run(path, until=until).data[16, 24]


@pytest.mark.parametrize(("rows", "columns"), [(2, 2), (3, 1), (1, 4)])
@pytest.mark.parametrize(
    "options", [{}, {"compression": 52546, "compressionargs": {"lossless": True}, "tile": (32, 32)}]
)
def test_interleaved_fields_plain_or_in_jpeg_xl(path, rows, columns, options):
    fields = np.vstack([SAMPLES[n::rows] for n in range(rows)])
    fields = np.hstack([fields[:, n::columns] for n in range(columns)])
    factors = {"RowInterleaveFactor": rows, "ColumnInterleaveFactor": columns}
    write_dng(path, fields, ActiveArea=(2, 4, 34, 50), options=options, **factors)
    assert_array_equal(CLASSIC.run(path, until="read").data, SAMPLES[2:, 4:])


@pytest.mark.parametrize("method", ["classic", "fast"])
def test_monochrome(path, method):
    write_dng(path, np.full((32, 32), 600, "u2"), "mono", BlackLevel=100, WhiteLevel=1100)
    frame = Pipeline().configure(demosaic={"method": method}).run(path, until="exposure")
    assert_allclose(frame.data, 0.5, atol=2e-3)


@pytest.mark.parametrize("bits", [12, 16])
def test_without_a_white_level_it_is_the_depths_as_in_libraw(path, caplog, bits):
    write_dng(path, SAMPLES, bits=bits, WhiteLevel=None)
    with rawpy.imread(str(path)) as raw:
        assert (
            read_raw(path).facts["white"]
            == (raw.white_level, "assumed")
            == (2**bits - 1, "assumed")
        )
    assert ("fewer bits" in caplog.text) == (bits == 16)


def test_a_newer_dng_is_refused_only_if_it_needs_a_newer_reader(path):
    write_dng(path, SAMPLES, DNGVersion=(1, 9, 0, 0), DNGBackwardVersion=(1, 7, 1, 0))
    assert read_raw(path).data.shape == SAMPLES.shape
    for tags in ({"DNGBackwardVersion": (1, 8, 0, 0)}, {"DNGVersion": (1, 8, 1, 0)}):
        with pytest.raises(InputError, match=r"needs a reader of DNG 1\.8\.0\.0"):
            read_raw(write_dng(path, SAMPLES, **tags))


@pytest.mark.parametrize("name", ["Artist", "Model", "BlackLevel", "Compression"])
def test_an_unknown_field_type_matters_only_in_a_tag_that_is_needed(path, name):
    write_dng(path, SAMPLES, Artist="Nobody", BlackLevel=9)
    expected = read_raw(path).data
    with tifffile.TiffFile(path, mode="r+") as file:
        file.filehandle.seek(file.pages[0].tags[name].offset + 2)
        file.filehandle.write(struct.pack("<H", 129))
    if name in ("Artist", "Model"):
        assert_array_equal(read_raw(path).data, expected)
    else:
        with pytest.raises(InputError, match=r"unknown type|damaged"):
            read_raw(path)


@pytest.mark.parametrize("cfa", ["kodak", "rccb"])
def test_tiff_ep_with_white_sites_and_no_plane_colours(path, cfa):
    write_dng(path, SAMPLES, cfa, DNGVersion=None, CFAPlaneColor=None)
    assert read_raw(path).facts["cfa"].value.startswith(cfa)


def rationals(*values):
    return b"".join(struct.pack("<2I", round(value * 10000), 10000) for value in values)


D65_SPECTRUM = colour().SDS_ILLUMINANTS["D65"][np.arange(380, 781, 5)]
D65_AS_DATA = (
    struct.pack("<H", 0) + rationals(0.3127, 0.329),
    struct.pack("<HI", 1, 81) + rationals(380, 5, *D65_SPECTRUM),
)
WRONG = {
    "ColorMatrix1": TRUE_MATRIX + 0.05,
    "CalibrationIlluminant1": 17,
    "ColorMatrix2": TRUE_MATRIX - 0.03,
    "CalibrationIlluminant2": 14,
}
SKEW = np.diag([1.2, 1, 0.9]) + 0.05


@pytest.mark.parametrize(
    "tags",
    [
        WRONG | {"ColorMatrix3": TRUE_MATRIX, "CalibrationIlluminant3": 21},
        WRONG
        | {
            "ColorMatrix3": TRUE_MATRIX,
            "CalibrationIlluminant3": 255,
            "IlluminantData3": D65_AS_DATA[0],
        },
        *(
            WRONG
            | {"ColorMatrix2": TRUE_MATRIX, "CalibrationIlluminant2": 255, "IlluminantData2": data}
            for data in D65_AS_DATA
        ),
        {"CameraCalibration1": SKEW, "CameraCalibrationSignature": "another"},
        {
            "CameraCalibration1": SKEW,
            "ColorMatrix1": np.linalg.solve(SKEW, TRUE_MATRIX),
            "CameraCalibrationSignature": "same",
            "ProfileCalibrationSignature": b"same\0",
        },
    ],
)
def test_illuminants_and_signatures_also_in_saved_files(path, tags):
    camera_dng(path, FLAT, **tags)
    write_raw(path.with_suffix(".tiff"), read_raw(path))
    CLASSIC.process(path, path.with_stem("b"))
    for file in (path, path.with_suffix(".tiff"), path.with_stem("b")):
        assert_allclose(middle(file), COLOR, atol=1e-3)


def test_a_forward_matrix_for_four_planes(path):
    planes = np.vstack([np.eye(3), (0.8, 1, 0.7)]) @ SRGB_TO_CAMERA
    balanced = planes / planes.sum(1, keepdims=True)
    to_d50 = colour().RGB_to_XYZ(np.eye(3), "sRGB", (0.3457, 0.3585), "Bradford").T
    swap = np.eye(3)[::-1]  # so that the result tells it from the ColorMatrix
    camera_dng(path, FLAT, "kodak", ForwardMatrix1=to_d50 @ swap @ np.linalg.pinv(balanced))
    assert_allclose(middle(path), COLOR[::-1], atol=2e-3)


def test_the_users_crop_lies_within_the_default_one(path):
    crops = {"DefaultCropOrigin": (4, 2), "DefaultCropSize": (40, 30)}
    write_dng(path, SAMPLES, DefaultUserCrop=(0.1, 0.25, 0.5, 1), **crops)
    assert_allclose(CLASSIC.run(path, until="crop").data, SAMPLES[5:17, 14:44] / 4095)


@pytest.mark.parametrize(("scale", "shape"), [((2, 1), (96, 32)), ((1, 1.5), (48, 48))])
def test_pixels_are_made_square_as_in_libraw(path, scale, shape):
    camera_dng(path, FLAT, DefaultScale=scale, Orientation=6)
    with rawpy.imread(str(path)) as raw:
        assert raw.postprocess().shape[:2] == shape
    write_raw(path.with_suffix(".tiff"), read_raw(path))
    path.with_suffix(".nef").write_bytes(path.read_bytes())
    for file in (path, path.with_suffix(".tiff"), path.with_suffix(".nef")):
        assert_allclose(
            CLASSIC.run(file, until="exposure").data, np.full((*shape, 3), COLOR), atol=2e-3
        )


def area(plane=0, planes=3, box=(0, 0, 0, 0), pitch=(1, 1)):
    return struct.pack(">8I", *box, plane, planes, *pitch)


def gain_map(gains, **where):
    gains = np.array(gains, ">f4", ndmin=3)
    rows, columns, planes = gains.shape
    return 9, area(**where) + struct.pack(
        ">2I4dI", rows, columns, 1, 1, 0, 0, planes
    ) + gains.tobytes()


def polynomial(*terms, **where):
    return 8, area(**where) + struct.pack(f">I{len(terms)}d", len(terms) - 1, *terms)


def per_line(code, values, **where):
    return code, area(**where) + struct.pack(f">I{len(values)}f", len(values), *values)


def warp(*planes, centre=(0.5, 0.5)):
    return 1, struct.pack(f">I{6 * len(planes) + 2}d", len(planes), *np.ravel(planes), *centre)


DOUBLE, SQUARE = gain_map(2), polynomial(0, 0, 1)


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({2: [DOUBLE, SQUARE]}, (2 * COLOR) ** 2),
        ({2: [SQUARE, DOUBLE]}, 2 * COLOR**2),
        ({3: [DOUBLE, SQUARE, DOUBLE]}, 2 * (2 * COLOR) ** 2),
        ({2: [SQUARE], 3: [DOUBLE]}, 2 * COLOR**2),
        ({2: [DOUBLE], 3: [polynomial(0, 0, 1, plane=1, planes=1)]}, [0.8, 0.16, 0.2]),
        ({3: [gain_map([1, 2, 3])]}, [0.4, 0.4, 0.3]),
        # List 1 is in counts, with black at 100 and white at 1100.
        ({1: [polynomial(50, 0.5)]}, COLOR / 2),
        ({1: [DOUBLE]}, 2 * COLOR + 0.1),
        ({1: [per_line(10, [100] * 32)]}, COLOR + 0.1),
        (
            {1: [(7, area() + (600).to_bytes(4) + (np.arange(600) + 200).astype(">u2").tobytes())]},
            COLOR + 0.2,
        ),
    ],
)
@pytest.mark.parametrize("is_mosaic", [True, False])
def test_opcodes_run_in_order_and_on_their_lists_scale(path, caplog, lists, expected, is_mosaic):
    samples = np.rint((sense(FLAT, "rggb") if is_mosaic else FLAT) * 1000 + 100).astype("u2")
    tags = {f"OpcodeList{number}": opcode_list(*codes) for number, codes in lists.items()}
    write_dng(path, samples, BlackLevel=100, WhiteLevel=1100, **tags)
    assert_allclose(middle(path, "demosaic"), expected, atol=1e-4)
    assert not caplog.text


def test_offsets_and_gains_for_single_lines(path):
    where = {"box": (2, 4, 8, 10), "pitch": (2, 3)}
    codes = per_line(11, [0.1, 0.2], **where), per_line(12, [2, 3, 4], **where)
    expected = SAMPLES / 4095
    expected[2:8:2, 4:10:3] = (expected[2:8:2, 4:10:3] + np.array([0.1, 0.2])) * [[2], [3], [4]]
    write_dng(path, SAMPLES, OpcodeList2=opcode_list(*codes))
    pipeline = CLASSIC.remove(*(s.label for s in CLASSIC.stages[3:] if s.label != "lens_shading"))
    assert_allclose(pipeline.run(path).data, expected, atol=1e-5)


@pytest.mark.parametrize(("number", "place"), [(1, (9, 14)), (2, (7, 10))])
def test_listed_defects_are_in_their_lists_coordinates(path, number, place):
    listed = {f"OpcodeList{number}": opcode_list((5, struct.pack(">5I", 0, 1, 0, *place)))}
    write_dng(path, SAMPLES, ActiveArea=(2, 4, 34, 50), **listed)
    assert np.argwhere(read_raw(path).sensor.defects).tolist() == [[7, 10]]


@pytest.mark.parametrize("crop", [None, (70, 4, 24, 20)])
def test_a_warp_undoes_distortion_and_colour_fringes(path, crop):
    terms = np.array([[k0, -0.08, 0.02, 0.005, 0.004, -0.006] for k0 in (0.98, 0.99, 1)])
    y, x = np.mgrid[:72, :100].astype(float)

    def recorded(y, x):
        return 0.5 + 0.2 * np.sin(y / 4) + 0.2 * np.cos(x / 5)

    # The specification's formula, pixel by pixel.
    centre_y, centre_x = 0.55 * 71, 0.45 * 99
    radius = np.hypot(centre_y, 99 - centre_x)
    dy, dx = (y - centre_y) / radius, (x - centre_x) / radius
    r2, planes = dx**2 + dy**2, []
    for k0, k1, k2, k3, t0, t1 in terms:
        radial = k0 + k1 * r2 + k2 * r2**2 + k3 * r2**3
        across = radial * dx + t0 * 2 * dx * dy + t1 * (r2 + 2 * dx**2)
        down = radial * dy + t1 * 2 * dx * dy + t0 * (r2 + 2 * dy**2)
        planes.append(recorded(centre_y + radius * down, centre_x + radius * across))
    samples = np.rint(np.dstack([recorded(y, x)] * 3) * 4095).astype("u2")
    write_dng(path, samples, OpcodeList3=opcode_list(warp(*terms, centre=(0.45, 0.55))))
    left, top, width, height = crop or (0, 0, 100, 72)
    result = CLASSIC.configure(crop={"box": crop}).run(path, until="orient").data
    expected = np.dstack(planes)[top : top + height, left : left + width]
    assert_allclose(result[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-3)


@pytest.mark.parametrize("width", [3, 37, 1100])
def test_a_warp_by_whole_pixels_is_exact_and_repeats_the_edge(instruction_set, width):
    pixels = np.random.default_rng(0).random((5, width, 3), "f4")
    offsets = np.full((65, 65, 6), [1, -2, 0, 0, -1e9, 1e9])
    rows, columns = np.arange(5), np.arange(width)
    moved = develop.warp(pixels, offsets)
    assert_allclose(moved[..., 0], pixels[(rows + 1).clip(max=4)][:, (columns - 2).clip(0), 0])
    assert_allclose(moved[..., 1], pixels[..., 1])
    assert_allclose(moved[..., 2], pixels[0, -1, 2])


@pytest.mark.parametrize("number", [2, 3])
@pytest.mark.parametrize("mode", ["rebuild", "clip"])
def test_gains_above_1_are_not_clipping_but_real_clipping_is_neutral(path, number, mode):
    neutral, (height, width) = np.array([0.5, 1, 0.65]), (64, 96)
    gains = np.array([[1, 2], [2, 3]])[..., None] * ([1] if number == 2 else [1, 1.01, 1])
    camera = np.full((height, width, 3), [0.1, 0.45, 0.6])
    camera[40:, 60:] = 1
    tags = {f"OpcodeList{number}": opcode_list(gain_map(gains)), "AsShotNeutral": neutral}
    write_dng(path, np.rint(sense(camera, "rggb") * 4095).astype("u2"), Orientation=6, **tags)
    pipeline = CLASSIC.configure(crop={"box": (20, 8, 70, 50)}, highlights={"mode": mode})
    before, after = (
        orient(pipeline.run(path, until=s).data, 8) for s in ("white_balance", "highlights")
    )
    assert before[20].max() > 2
    assert_allclose(after[:24], before[:24], atol=1e-6)
    assert_allclose(after[40:, 50:] / after[40:, 50:, 1:2], 1, atol=0.01)


@pytest.mark.parametrize(
    ("order", "kind", "gamma"), [("<", None, 1), (">", None, 1), ("<", 1, 0.5), (">", 2, 2)]
)
def test_a_gain_table_follows_place_and_brightness(instruction_set, path, order, kind, gamma):
    gains = np.random.default_rng(0).uniform(0.5, 2, (3, 5, 8))
    weights = 0.1, 0.3, 0.05, 0.15, 0.25
    table = struct.pack(f"{order}2I4dI5f", 3, 5, 0.25, 0.25, 0.25, 0, 8, *weights)
    if kind:
        table += struct.pack(f"{order}I3f", kind, gamma, 0.5, 2)
    stored = np.rint((gains - 0.5) / 1.5 * 65535) if kind == 1 else gains
    table += stored.astype(order + {1: "u2", 2: "f2", None: "f4"}[kind]).tobytes()
    tags = {"ProfileGainTableMap" + "2" * bool(kind): table, "BaselineExposure": 0.5}
    samples = np.rint(photo(40, 48) * 2000 + 10).astype("u2")
    write_dng(path, samples, byteorder=order, Orientation=3, AsShotNeutral=(1, 1, 1), **tags)

    light = samples / 4095 * 2**0.5
    wide = colour().RGB_to_RGB(light, "sRGB", "ProPhoto RGB", "Bradford")
    weight = (np.dstack([wide, wide.min(2), wide.max(2)]) @ weights).clip(0, 1) ** gamma
    y, x = np.mgrid[:40, :48] + 0.5
    places = np.dstack([((y / 40 - 0.25) * 4).clip(0, 2), x / 48 * 4, (weight * 8).clip(max=7)])
    gain = RegularGridInterpolator([np.arange(size) for size in gains.shape], gains)(places)
    result = CLASSIC.configure(crop={"box": (12, 10, 24, 20)}).run(path, until="exposure").data
    assert_allclose(result[::-1, ::-1], (light * gain[..., None])[10:30, 12:36], rtol=5e-3)


# The types that chapter 4 allows for each tag that we write, and the count for 1 and 3 planes.
BYTE, ASCII, SHORT, LONG, RATIONAL, SIGNED_RATIONAL = 1, 2, 3, 4, 5, 10
WRITTEN_TAGS = {
    "NewSubfileType": (LONG, 1, 1), "Orientation": (SHORT, 1, 1), "DNGVersion": (BYTE, 4, 4),
    "DNGBackwardVersion": (BYTE, 4, 4), "UniqueCameraModel": (ASCII, 9, 9),
    "BlackLevel": (SHORT, 1, 3), "WhiteLevel": (SHORT, 1, 3), "AsShotNeutral": (RATIONAL, 3, 3),
    "BaselineExposure": (SIGNED_RATIONAL, 1, 1), "CalibrationIlluminant1": (SHORT, 1, 1),
    "ColorMatrix1": (SIGNED_RATIONAL, 9, 9), "CameraCalibration1": (SIGNED_RATIONAL, 9, 9),
    "CFARepeatPatternDim": (SHORT, 2, 0), "CFAPattern": (BYTE, 4, 0),
    "CFAPlaneColor": (BYTE, 3, 0), "CFALayout": (SHORT, 1, 0),
}  # fmt: skip


@pytest.mark.parametrize("bayer", [True, False])
@pytest.mark.parametrize("second_illuminant", [21, 0])
def test_what_we_write_has_the_specifications_tags(path, bayer, second_illuminant):
    second = {"ColorMatrix2": TRUE_MATRIX, "CalibrationIlluminant2": second_illuminant}
    camera_dng(path, FLAT, CalibrationIlluminant1=17, **second)
    CLASSIC.process(path, path.with_stem("b"), bayer=bayer)
    with tifffile.TiffFile(path.with_stem("b")) as file:
        tags = file.pages[0].tags
        for name, (kind, *counts_for) in WRITTEN_TAGS.items():
            count = counts_for[not bayer]
            assert (
                (tags[name].dtype, tags[name].count) == (kind, count) if count else name not in tags
            )
        assert [tag.code for tag in tags] == sorted(tag.code for tag in tags)
        assert tags["PhotometricInterpretation"].value == (32803 if bayer else 34892)
        # Two illuminants must both be known.
        assert tags.valueof("CalibrationIlluminant2") == (second_illuminant or None)
    assert_allclose(middle(path.with_stem("b")), middle(path), atol=1e-3)
