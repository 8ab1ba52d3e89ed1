"""Merging, on motion that SciPy makes."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import tifffile
from scipy import ndimage

from rgbw_isp import (
    InputError,
    Noise,
    Pipeline,
    merge,
    read_raw,
    simulate,
    simulate_burst,
    write_raw,
)
from rgbw_isp.color.spaces import decode_srgb
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.pipeline import Merge

INNER = np.s_[16:-16, 16:-16]


@functools.cache
def scene(name="astronaut", top=60, left=130):
    return (getattr(skimage.data, name)()[top : top + 128, left : left + 160] / 255).astype("f4")


def moved(rgb, shift=(0, 0), degrees=0, bend=0):
    places = np.indices(rgb.shape[:2], float)
    centred, angle = places - places.mean((1, 2), keepdims=True), np.radians(degrees)
    turn = np.array([[np.cos(angle) - 1, -np.sin(angle)], [np.sin(angle), np.cos(angle) - 1]])
    places += np.tensordot(turn, centred, 1) + np.reshape(shift, (2, 1, 1))
    places[1] += bend * np.sin(centred[0] / 20)
    planes = [ndimage.map_coordinates(p, places, mode="reflect") for p in np.moveaxis(rgb, -1, 0)]
    return np.dstack(planes)


def shaken(rgb, count=4, shift=6, degrees=0.5, bend=0):
    draws = np.random.default_rng(count).uniform(-1, 1, (count - 1, 4))
    return [rgb, *(moved(rgb, d[:2] * shift, d[2] * degrees, d[3] * bend) for d in draws)]


def shot(scenes, cfa="random", noise="paper", **options):
    layout = parse_layout(cfa, 3)
    frames = (simulate(rgb, layout, noise, seed=n, **options) for n, rgb in enumerate(scenes))
    return [frame.with_raw(noise=None) for frame in frames]


def merged(frames, **options):
    return merge(frames, **{"method": "fast", "reference": 0, "until": "demosaic"} | options)


def score(rgb, truth, region=INNER):
    return -10 * np.log10(np.mean((rgb - truth)[region] ** 2))


def gain(frames, truth, region=INNER, **options):
    alone, together = (merged(some, **options).data for some in (frames[:1], frames))
    return score(together, truth, region) - score(alone, truth, region)


@pytest.mark.parametrize("cfa", ["random", "rggb", "kodak", "xtrans", "quad", "rccb"])
def test_four_frames_of_any_cfa_beat_one(cfa):
    assert gain(shot(shaken(scene()), cfa), scene()) > 1.8


@pytest.mark.parametrize("method", ["classic", "dip"])
def test_any_method_gives_the_first_estimate(method):
    effort = {"effort": 0} if method == "dip" else {}
    assert gain(shot(shaken(scene())), scene(), method=method, **effort) > 2


def test_a_monochrome_burst_stays_grey():
    grey = scene().mean(-1, keepdims=True).repeat(3, -1)
    frames = shot(shaken(grey), "mono", 0.04)
    assert gain(frames, grey) > 2 and np.ptp(merged(frames).data, axis=-1).max() < 1e-5


@pytest.mark.parametrize(
    "motion", [{"shift": 0, "degrees": 0}, {"shift": 30}, {"degrees": 4}, {"bend": 3}]
)
def test_stillness_far_shifts_turns_and_parallax(motion):
    frames = shot(shaken(scene(), **motion))
    assert gain(frames, scene(), np.s_[32:-32, 32:-32]) > 1.8


@pytest.mark.parametrize("contrast", [1, 0.1])
def test_a_moving_object_leaves_no_ghost(contrast):
    thing, scenes = scene("coffee", 100, 200)[:40, :40], []
    for number in range(5):
        scenes.append(scene().copy())
        part = scenes[-1][44:84, 20 + 20 * number : 60 + 20 * number]
        part += contrast * (thing - part)
    frames = shot(scenes)
    assert gain(frames, scenes[0], np.s_[44:84, 20:60]) > -0.3
    assert gain(frames, scenes[0], np.s_[44:84, 60:140]) > -0.3
    assert gain(frames, scenes[0], np.s_[:24]) > 2


def test_another_scene_is_neither_used_nor_the_reference():
    frames = shot([scene("gravel", 0, 0)[..., None].repeat(3, -1), *shaken(scene(), 3)])
    facts = merged(frames, reference=None).facts
    assert facts["reference"].value != 0 and facts["frames_used"].value[0] == 0
    assert min(facts["frames_used"].value[1:]) > 0.7
    assert np.array_equal(merged([frames[1], frames[0]]).data, merged(frames[1:2]).data)


def test_flicker_is_evened_out_or_dropped():
    bands = 1 + 0.3 * np.sin(np.arange(128) / 9)[:, None, None]
    scenes = shaken(scene(), 5)
    assert (
        gain(shot([s * f for s, f in zip(scenes, [1, 0.9, 1.1, 0.8, 1], strict=True)]), scene()) > 2
    )
    assert gain(shot([scenes[0], *(s * bands for s in scenes[1:])]), scene()) > -0.1


def test_the_sharpest_frame_is_the_reference():
    scenes = [
        ndimage.gaussian_filter(s, (b, b, 0))
        for s, b in zip(shaken(scene()), [1.2, 1, 0, 2], strict=True)
    ]
    assert merged(shot(scenes), reference=None).facts["reference"] == (2, "estimate")


def test_one_frame_gives_what_process_does():
    (frame,), pipeline = shot([scene()]), Pipeline().configure(demosaic={"method": "fast"})
    assert np.array_equal(merge([frame], pipeline).data, pipeline.run(frame).data)


@pytest.mark.parametrize("shift", [0, 6])
def test_hot_sites_that_one_frame_hides_are_removed(shift):
    truth = ndimage.gaussian_filter(scene(), (1, 1, 0)) * 0.2
    hot = np.zeros(truth.shape[:2], bool)
    hot[20:-20:13, 20:-20:17] = True
    frames = shot(shaken(truth, 8, shift, 0), "rggb", 0.03)
    frames = [frame.with_pixels(frame.pixels + np.float32(0.12) * hot) for frame in frames]
    alone, together = ((merged(f).data - truth)[hot].mean() for f in (frames[:1], frames))
    assert abs(together) < 0.8 * alone


def bracket(cfa, shift):
    light = decode_srgb(scene()) * np.linspace(0.05, 3.5, 160, dtype="f4")[:, None]
    scenes = [
        s.clip(min=0) * factor
        for s, factor in zip(shaken(light, 3, shift, shift / 12), [1, 0.25, 4], strict=True)
    ]
    return light, shot(scenes, cfa, "0.004/0.0004", encoding="linear", clip=True)


@pytest.mark.parametrize("cfa, shift", [("rggb", 6), ("kodak", 6), ("rggb", 0)])
def test_a_bracket_keeps_the_whole_range(cfa, shift):
    light, frames = bracket(cfa, shift)
    linear = Pipeline().configure(encode={"space": "linear", "depth": "float"})
    result = merge(frames, linear, method="fast")
    assert result.facts["reference"].value == 0
    assert result.facts["extra_stops"].value == pytest.approx(2, abs=0.05)
    # The best single frame is the middle one. The brightest clips most, and the darkest is noisy.
    singles = [merged([frame]).data for frame in bracket(cfa, 0)[1]]
    around = ndimage.maximum_filter(light.max(-1), 5)[INNER]

    def tone_score(rgb, low, high):
        pair = (np.sqrt(image[INNER].clip(min=0)) for image in (rgb, light))
        return score(*pair, (around > low) & (around < high))

    assert tone_score(result.data, 0, 0.05) > tone_score(singles[0], 0, 0.05) + 1
    assert tone_score(result.data, 0.7, 3.5) > tone_score(singles[1] * 4, 0.7, 3.5) - 0.5
    assert tone_score(result.data, 0.7, 3.5) > tone_score(singles[0], 0.7, 3.5) + 10

    shown = merge(frames, method="fast").data[INNER][..., 1]
    bright = (light[INNER][..., 1] > 1) & (light[INNER][..., 1] < 2)
    assert np.corrcoef(shown[bright], light[INNER][..., 1][bright])[0, 1] > 0.8
    assert np.mean(shown[bright] == 65535) < 0.01


def test_the_bright_frame_of_a_textured_bracket_is_used():
    stones = (skimage.data.gravel()[:160, :192, None] / 255 * [1, 0.9, 0.7]) ** 3
    scenes = zip(shaken(0.6 * stones, 3), (1, 0.25, 4), strict=True)
    exposed = [(light.clip(min=0) * factor).astype("f4") for light, factor in scenes]
    frames = shot(exposed, noise=Noise(3 / 2000, 1 / 2000), encoding="linear", clip=True)
    assert min(merged(frames).facts["frames_used"].value) > 0.85


def test_raws_with_three_planes(tmp_path):
    rng, truth = np.random.default_rng(0), ndimage.gaussian_filter(scene(), (0.7, 0.7, 0))
    frames = [
        shot([rgb])[0].with_pixels((rgb + rng.normal(0, 0.03, rgb.shape)).astype("f4"))
        for rgb in shaken(truth)
    ]
    assert gain(frames, truth) > 4


@pytest.mark.parametrize("shape", [(2, 2), (5, 9), (33, 18), (12, 301)])
@pytest.mark.parametrize("level", [0, 0.4, 1])
def test_small_and_blank_frames(shape, level):
    frames = shot([np.full((*shape, 3), level, "f4")] * 3, "rggb", "none", clip=True)
    np.testing.assert_allclose(merged(frames).data, level, atol=0.01)


def write_burst(count=3):
    Path("burst").mkdir()
    frames = simulate_burst(scene()[:64, :96], count, shake=3)
    for number, frame in enumerate(frames):
        write_raw(f"burst/{number + 9}.tiff", frame)
    write_raw("stack.tiff", frames)


def test_files_a_folder_and_a_stack_give_one_picture(run):
    write_burst()
    inputs = "burst/9.tiff burst/10.tiff burst/11.tiff", "burst", "burst", "stack.tiff"
    pictures = []
    for given in inputs:
        code, out, errors = run(
            f"merge {given} -o burst/out.tif --method fast --reference 1 --force"
        )
        assert (code, out) == (0, "burst/out.tif\n") and errors.count("% used") == 2
        pictures.append(tifffile.imread("burst/out.tif").astype(float))
    assert np.array_equal(pictures[0], pictures[1]) and np.array_equal(pictures[0], pictures[2])
    assert abs(pictures[0] - pictures[3]).mean() < 100


@pytest.mark.parametrize("option, planes", [("", 3), ("--bayer", 2)])
def test_the_result_can_be_a_dng(run, option, planes):
    write_burst()
    assert run(f"merge stack.tiff -o out.dng --method fast {option}")[0] == 0
    assert read_raw("out.dng").data.ndim == planes


@pytest.mark.parametrize(
    "odd, cause",
    [
        (lambda: simulate(scene()[:64, :80]), "its size is 80x64"),
        (lambda: simulate(scene()[:64, :96], "rggb"), "its CFA is rggb"),
        (lambda: simulate(scene()[:64, :96], seed=5), "its CFA"),
    ],
)
def test_a_frame_that_does_not_belong_is_named(run, odd, cause):
    write_burst()
    write_raw("burst/odd.tiff", odd())
    code, _, errors = run("merge burst -o out.tif --method fast")
    assert code and f"burst/odd.tiff: {cause}" in errors and not Path("out.tif").exists()


@pytest.mark.parametrize(
    "line, cause",
    [
        ("merge stack.tiff -o out.tif --reference 3", "the frames are 0 to 2"),
        ("merge burst -o burst/10.tiff --force burst/10.tiff", "input"),
        ("merge stack.tiff absent.tiff -o out.tif", "absent.tiff"),
        ("merge stack.tiff", "-o OUT"),
    ],
)
def test_bad_requests(run, line, cause):
    write_burst()
    code, _, errors = run(f"{line} --method fast")
    assert code and cause in errors and len(errors.splitlines()) == 1


def test_a_video_is_clean_and_steady_to_its_ends(run):
    scenes = [moved(scene(), (1.3 * n, -2.1 * n)) for n in range(6)]
    write_raw("video.tiff", shot(scenes))
    for name, option in [("alone", ""), ("merged", "--window 4")]:
        line = f"process video.tiff -o {name}.tif --method fast --color none --depth float {option}"
        assert run(line)[0] == 0
    pages = zip(tifffile.imread("merged.tif"), tifffile.imread("alone.tif"), scenes, strict=True)
    gains = [score(together, truth) - score(alone, truth) for together, alone, truth in pages]
    assert min(gains) > 2 and np.ptp(gains) < 1


def test_a_saved_pipeline_merges(tmp_path):
    pipeline = Pipeline().insert_before("demosaic", Merge(reference=1))
    pipeline.configure(demosaic={"method": "fast"}).save(tmp_path / "merge.toml")
    frames = shot(shaken(scene(), 2))
    result = Pipeline.load(tmp_path / "merge.toml").run(frames)
    assert np.array_equal(result.data, merged(frames, reference=1, until=None).data)
    with pytest.raises(InputError, match="merge stage"):
        Pipeline().run(frames)


def test_simulate_and_evaluate_make_bursts(run):
    assert run("simulate photo.png -o stack.tiff --frames 3")[0] == 0
    assert read_raw("stack.tiff", frame=2).facts["frames"].value == 3
    Path("photos").mkdir()
    tifffile.imwrite("photos/a.tif", (scene() * 255).astype("u1"))
    outputs = [run(f"evaluate photos --frames {count}")[1] for count in (1, 4)]
    alone, together = (float(text.splitlines()[1].split()[3]) for text in outputs)
    assert together > alone + 2


def test_merging_imports_no_pytorch(run):
    write_burst(2)
    program = "import sys, rgbw_isp; rgbw_isp.merge('burst', method='fast', device='cpu')"
    subprocess.run(
        [sys.executable, "-c", f"{program}; assert 'torch' not in sys.modules"], check=True
    )
