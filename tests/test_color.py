"""The stages after the demosaic, and the files that they end in."""

import io
import json

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from numpy.testing import assert_allclose
from PIL import Image, ImageCms
from samples import SRGB_TO_CAMERA, camera_dng, libraw_linear, photo, sense, srgb

from rgbw_isp import Frame, InputError, Kind, Pipeline, cpsnr, read_photo, simulate
from rgbw_isp.color.chart import delta_e, reference_colors
from rgbw_isp.pipeline import (
    ColorMatrix,
    Encode,
    Exposure,
    Highlights,
    Resize,
    Sharpen,
    ToneCurve,
    WhiteBalance,
)

CLASSIC = Pipeline().configure(demosaic={"method": "classic"})


def through(pixels, *stages, kind=Kind.LINEAR_RGB):
    return Pipeline(stages).run(Frame(kind, np.asarray(pixels, "f4"))).array()


@pytest.mark.parametrize("linear", [False, True])
def test_a_simulated_photograph_is_encoded_exactly_once(linear):
    scene = np.full((32, 32, 3), [0.7, 0.2, 0.04])
    raw = simulate(scene, noise="none", encoding="linear" if linear else "srgb")
    assert_allclose(CLASSIC.run(raw).data / 65535, srgb(scene) if linear else scene, atol=1e-3)
    assert_allclose(
        CLASSIC.configure(encode={"space": "none"}).run(raw).data / 65535, scene, atol=1e-3
    )


@pytest.mark.parametrize(
    ("space", "red"),
    [
        ("srgb", [1, 0, 0]),
        ("display-p3", [0.9175, 0.2003, 0.1386]),
        ("adobe-rgb", [0.8586, 0, 0]),
        ("linear", [1, 0, 0]),
        ("xyz", [0.4124, 0.2126, 0.0193]),
    ],
)
def test_spaces_and_their_profiles_agree_under_littlecms(tmp_path, space, red):
    assert_allclose(through([[[1, 0, 0]]], Encode(space=space))[0, 0], red, atol=2e-3)
    scene = photo() ** 2.2
    Pipeline([Encode(space=space)]).process(Frame(Kind.LINEAR_RGB, scene), tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        pixels, profile = file.asarray(), file.pages[0].iccprofile
    assert ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile.profile_description
    shown = imagecodecs.cms_transform(
        pixels,
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="rgb",
        outcolorspace="rgb",
        outdtype="f4",
        intent=1,
    )
    assert_allclose(shown, srgb(scene), atol=6e-3)
    assert_allclose(read_photo(tmp_path / "a.tif"), srgb(scene), atol=6e-3)


@pytest.mark.parametrize(
    ("name", "depth", "dtype"),
    [
        ("a.tif", None, "u2"),
        ("a.TIFF", 8, "u1"),
        ("a.tif", "float", "f4"),
        ("a.png", None, "u2"),
        ("a.png", 8, "u1"),
        ("a.jpg", None, "u1"),
    ],
)
def test_formats_hold_pixels_profile_and_settings(tmp_path, name, depth, dtype):
    Pipeline([Encode(space="display-p3", depth=depth)]).process(
        Frame(Kind.LINEAR_RGB, photo() ** 2.2), tmp_path / name
    )
    assert imagecodecs.imread(tmp_path / name).dtype == dtype
    assert cpsnr(srgb(photo() ** 2.2), read_photo(tmp_path / name)) > (
        35 if name == "a.jpg" else 45
    )
    if "tif" in name.lower():
        text = tifffile.tiffcomment(tmp_path / name)
    else:
        with Image.open(tmp_path / name) as image:
            text = image.info.get("Description") or image.info["comment"]
    assert json.loads(text)["rgbw_isp_picture"]["pipeline"]["stage"][0]["space"] == "display-p3"


@pytest.mark.parametrize("bayer", [False, True])
def test_libraw_renders_our_dng_as_we_do(tmp_path, bayer):
    source = camera_dng(tmp_path / "rgbw.dng", photo() ** 2.2 * 0.5, "kodak", Orientation=6)
    CLASSIC.process(source, tmp_path / "out.dng", bayer=bayer)
    with rawpy.imread(str(tmp_path / "out.dng")) as raw:
        assert (raw.raw_type == rawpy.RawType.Flat) == bayer
        theirs = libraw_linear(raw)
    ours = CLASSIC.run(source, until="color_matrix").data
    assert np.abs(theirs - ours.clip(0, 1)).mean() < (0.01 if bayer else 0.0005)
    assert np.abs(CLASSIC.run(tmp_path / "out.dng", until="color_matrix").data - ours).mean() < 0.01


def test_dng_of_a_simulated_photograph_is_linear_with_srgb_primaries(tmp_path):
    CLASSIC.process(
        simulate(np.full((32, 32, 3), [0.7, 0.4, 0.2]), noise="none"), tmp_path / "a.dng"
    )
    assert_allclose(CLASSIC.run(tmp_path / "a.dng").array()[9, 9], [0.7, 0.4, 0.2], atol=2e-3)


@pytest.mark.parametrize("mode", ["rebuild", "clip"])
def test_clipped_highlights_stay_neutral_at_lower_exposure(mode):
    stages = WhiteBalance(gains=(2, 1, 1.5)), Highlights(mode=mode), Exposure(stops=-2)
    assert np.ptp(through(np.ones((1, 1, 3)), *stages, kind=Kind.SENSOR_RGB)) < 1e-6


def test_automatic_balance_is_not_fooled_by_a_frame_full_of_red():
    scene = np.full((80, 80, 3), [0.6, 0.02, 0.03])
    scene[:16] = 0.4
    balanced = through(scene @ SRGB_TO_CAMERA.T, WhiteBalance(), kind=Kind.SENSOR_RGB)
    assert_allclose(balanced[0, 0], 0.4, rtol=0.06)


@pytest.mark.parametrize("turns", range(4))
def test_matrix_fitted_to_a_chart(turns):
    chart = np.pad(
        0.7 * reference_colors().reshape(4, 6, 3).repeat(10, 0).repeat(10, 1),
        ((5, 5), (5, 5), (0, 0)),
    )
    chart = np.rot90(chart, turns)
    bottom, right = np.array(chart.shape[:2]) - 5
    stages = (
        WhiteBalance(gains=1 / SRGB_TO_CAMERA.sum(1)),
        ColorMatrix(chart=[(5, 5), (right, 5), (right, bottom), (5, bottom)]),
    )
    assert (
        delta_e(through(chart @ SRGB_TO_CAMERA.T, *stages, kind=Kind.SENSOR_RGB), chart).max() < 0.3
    )
    with pytest.raises(InputError, match="no well-exposed"):
        through(photo(), *stages, kind=Kind.SENSOR_RGB)


def test_tone_curves():
    ramp = np.linspace(0, 2, 101)[None, :, None].repeat(3, 2)
    assert_allclose(
        through(ramp, ToneCurve(curve="0,0,0.5,0.8,1,1")),
        np.interp(ramp, [0, 0.5, 1], [0, 0.8, 1]),
        atol=1e-3,
    )
    film = through(ramp, ToneCurve(curve="film"))[0, :, 0]
    assert (np.diff(film) > 0).all() and film[[0, -1]] == pytest.approx([0, 1])


def test_sharpening_steepens_an_edge_and_keeps_its_hue():
    edge = np.where(np.arange(20) < 10, 0.2, 0.6)[None, :, None] * np.full(
        (8, 1, 3), [1, 0.5, 0.25]
    )
    sharp = through(edge, Sharpen(amount=1))
    assert sharp[4, 9, 0] < 0.18 and sharp[4, 10, 0] > 0.65
    assert_allclose(sharp[..., 0], 2 * sharp[..., 1], rtol=1e-5)
    assert_allclose(sharp[:, :5], edge[:, :5], rtol=1e-5)


def test_resize_keeps_shape_and_light():
    small = through(photo(), Resize(size="40x1000"))
    assert small.shape == (32, 40, 3)
    assert_allclose(small.mean((0, 1)), photo().mean((0, 1)), atol=1e-3)


def test_bright_colours_that_did_not_clip_are_left_alone(tmp_path):
    for color in ([0.9, 0.95, 0.1], [8, 2, 1]):
        np.save(tmp_path / "a.npy", sense(np.full((16, 16, 3), color), "rggb"))
        pipeline = CLASSIC.configure(read={"cfa": "rggb"}, white_balance={"gains": (2, 1, 1.5)})
        assert_allclose(
            pipeline.run(tmp_path / "a.npy", until="highlights").data[8, 8],
            np.multiply(color, (2, 1, 1.5)),
            atol=0.01,
        )


def test_dng_keeps_the_white_balance_in_a_given_matrix(tmp_path):
    raw = simulate(np.full((32, 32, 3), [0.2, 0.4, 0.3]), noise="none", encoding="linear")
    pipeline = CLASSIC.configure(
        color_matrix={"matrix": [[2.2, -0.1, 0], [-0.2, 1.2, 0], [0, 0, 1.3]]}
    )
    pipeline.process(raw, tmp_path / "a.dng")
    assert_allclose(CLASSIC.run(tmp_path / "a.dng").array(), pipeline.run(raw).array(), atol=2e-3)
