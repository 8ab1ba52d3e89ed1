"""A profile's file, and a profile or an array wherever a raw is read."""

import io
import json
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from bench_sensor import DAYLIGHT, FLAWLESS, WHITE_RESPONSE, BenchSensor
from samples import photo

from rgbw_isp import (
    InputError,
    Noise,
    Pipeline,
    SensorProfile,
    calibrate,
    cpsnr,
    merge,
    process_batch,
    read_profile,
    read_raw,
    write_profile,
    write_raw,
)
from rgbw_isp.io.profile_file import profile_digest
from rgbw_isp.lab.summary import summarise
from rgbw_isp.model.layouts import IndexMap
from rgbw_isp.model.profile import HeaderlessFormat

SHAPE = 96, 128
STORED = Path(__file__).parent / "stored" / "profile-v1.profile"
CLASSIC = Pipeline().configure(demosaic={"method": "classic"})


@pytest.fixture(scope="module")
def sensor():
    return BenchSensor(shape=SHAPE, vignetting=0.3, gain_spread=0.02, site_offsets=1)


@pytest.fixture(scope="module")
def profile(sensor):
    found = calibrate(dark=sensor.darks(), flat=sensor.flats(), chart=sensor.chart(), cfa="kodak")
    return found.replace(headerless=HeaderlessFormat(128, 96, offset=8))


@pytest.fixture(scope="module")
def shot(sensor):
    return sensor.shoot(0.4 * photo(*SHAPE) ** 2.2 @ DAYLIGHT.T)


@pytest.fixture
def files(run, profile, shot):
    Path("lab").mkdir()
    write_profile("lab/s.profile", profile)
    Path("a.raw").write_bytes(bytes(8) + shot.tobytes())


def test_the_picture_is_as_good_as_a_flawless_sensors():
    flawed, flawless = BenchSensor(odd_row_gain=0), BenchSensor(**FLAWLESS)
    light, well = 0.4 * photo(*flawed.shape) ** 2.2 @ DAYLIGHT.T, 3644 * 0.8
    told = SensorProfile(
        layout="kodak", black=256, white=3900, white_response=WHITE_RESPONSE,
        noise=Noise(3 / well, 1 / well),
    )  # fmt: skip
    found = calibrate(dark=flawed.darks(), flat=flawed.flats(), cfa="kodak")

    def score(sensor, profile):
        fast = Pipeline().configure(read={"profile": profile}, demosaic={"method": "fast"})
        picture = fast.run(sensor.shoot(light), until="demosaic").data
        return cpsnr(*((rgb / 0.4).clip(0, 1) ** (1 / 2.2) for rgb in (light, picture)))

    assert score(flawed, found) > score(flawless, told) - 0.5


def test_a_saved_profile_gives_the_same_samples(tmp_path, profile, shot):
    write_profile(tmp_path / "s", profile)
    loaded = read_profile(tmp_path / "s")
    assert summarise(loaded) == summarise(profile)
    assert profile_digest(loaded) == profile_digest(profile)
    first, second = (
        CLASSIC.configure(read={"profile": each}).run(shot, until="color_matrix").data
        for each in (profile, loaded)
    )
    assert np.allclose(first, second, atol=1e-4)


def test_an_index_map_and_a_table_are_kept(tmp_path):
    indices = np.random.default_rng(0).integers(0, 4, (6, 8), np.uint8)
    made = SensorProfile(layout=IndexMap(indices), linearization=np.arange(256) ** 2, noise=0.01)
    write_profile(tmp_path / "s", made)
    frame = read_raw(np.full((6, 8), 51, np.uint8), profile=tmp_path / "s")
    assert np.array_equal(frame.raw.indices, indices) and np.allclose(frame.data, 0.04)
    assert frame.facts["noise"] == ("0.01", "profile")


def test_version_1_still_opens_whole():
    profile = read_profile(STORED)
    unset = {name for name, value in vars(profile).items() if value is None}
    assert not unset & {"offsets", "response", "shading", "defects", "calibrations", "other_gains"}
    wanted = np.load(STORED.with_name("profile-v1-result.npy"))
    counts = (300 + 37 * np.arange(64 * 96) % 3700).astype(np.uint16)
    frames = []
    for iso in (100, 800):
        stages = CLASSIC.configure(read={"profile": STORED, "iso": iso}).stages[:3]
        frames.append(Pipeline([*stages, CLASSIC["lens_shading"]]).run(counts))
    assert np.allclose([frame.data[::4, ::3] for frame in frames], wanted, atol=1e-5)
    found = summarise(profile)
    assert (found["white"], found["defects"], found["other_gains"][0]["iso"]) == (3900, 9, 800)
    assert found["white_response"] == pytest.approx(WHITE_RESPONSE, abs=0.05)


def rewritten(source, target, change=lambda keys: None, array=None):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "profile.json":
                change((keys := json.loads(content))["rgbw_isp_profile"])
                content = json.dumps(keys)
            new.writestr(name, array if array and name.startswith("defects") else content)
    return target


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"version": 2}, "needs a newer rgbw-isp"),
        ({"stage": "os:system"}, "unknown key 'stage'"),
        ({"size": [100, 96]}, "damaged"),
        ({"read_noise": [-1]}, "damaged"),
        ({"white": "high"}, "damaged"),
        ({"shading": "../other.npy"}, "damaged"),
    ],
)
def test_a_changed_file_is_refused(files, values, message):
    with pytest.raises(InputError, match=f"b.profile: .*{message}"):
        read_profile(rewritten("lab/s.profile", "b.profile", lambda keys: keys.update(values)))


def test_no_object_is_unpickled(files):
    np.save(stored := io.BytesIO(), np.array([{}], object), allow_pickle=True)
    with pytest.raises(InputError, match="damaged"):
        read_profile(rewritten("lab/s.profile", "b.profile", array=stored.getvalue()))


def test_damage_is_noticed(run, files):
    whole, rng = Path("lab/s.profile").read_bytes(), np.random.default_rng(0)
    for place in rng.integers(300, len(whole), 30):
        for content in (whole[:place], whole[:place] + b"\xa5\x5a" + whole[place + 2 :]):
            Path("b.profile").write_bytes(content)
            try:
                digest = profile_digest(read_profile("b.profile"))
            except InputError:
                continue
            assert digest == profile_digest(read_profile("lab/s.profile"))
    assert "not a profile" in run("process a.raw --profile photo.png -o a.png")[2]
    assert "no such file" in run("process a.raw --profile none -o a.png")[2]


def test_a_dump_needs_no_other_option(run, files, shot):
    Path("lab/p.toml").write_text('[read]\nprofile = "s.profile"\n[demosaic]\nmethod = "classic"')
    assert run("process a.raw --profile lab/s.profile --method classic -o a.tif")[::2] == (0, "")
    assert run("process a.raw --config lab/p.toml -o b.tif")[0] == 0
    wanted = Pipeline.load("lab/p.toml").run(shot).data
    assert all(np.array_equal(tifffile.imread(name), wanted) for name in ("a.tif", "b.tif"))
    assert run("upsample a.raw --profile lab/s.profile --method bicubic -o c.tif")[0] == 0
    assert 'profile = "/' in run("process --profile lab/s.profile --print-config")[1]
    assert "is an input" in run(
        "calibrate --dark a.raw --profile lab/s.profile -o lab/s.profile --force"
    )[2]  # fmt: skip


def test_options_beat_it(run, files):
    def facts(options=""):
        found = json.loads(run(f"info a.raw --profile lab/s.profile --json {options}")[1])
        return {name: fact["source"] for name, fact in found.items()}

    keys = "cfa", "black", "white", "noise", "white_response", "white_balance", "color_matrix"
    assert {facts()[key] for key in (*keys, "width", "lens_shading")} == {"profile"}
    changed = facts("--black 250 --noise 0.01 --white-balance 2,1,1")
    assert [changed[key] for key in ("black", "noise", "white_balance")] == ["option"] * 3
    changed = facts("--noise estimate --white-response auto --white-balance auto")
    assert {changed[key] for key in ("noise", "white_response", "white_balance")} == {"estimate"}


def test_its_white_balance_beats_the_files_with_a_note(tmp_path, caplog, profile, shot):
    frame = read_raw(shot, cfa="kodak", black=256, white=3900)
    write_raw(tmp_path / "a.tif", frame.with_shot(neutral=np.array([0.8, 1, 0.4])))
    pipeline = CLASSIC.configure(read={"profile": profile})
    assert pipeline.run(tmp_path / "a.tif").facts["white_balance"].source == "profile"
    assert "--white-balance file" in caplog.text
    as_shot = pipeline.configure(white_balance={"gains": "file"})
    assert as_shot.run(tmp_path / "a.tif").facts["white_balance"] == ([1.25, 1, 2.5], "file")


def test_another_size_is_refused(run, files):
    code, _, errors = run("process plain.tif --profile lab/s.profile -o a.png")
    assert code == 1 and "plain.tif: the profile is for a sensor of 128x96" in errors
    Path("b.raw").write_bytes(bytes(30_000))
    errors = run("process b.raw --profile lab/s.profile -o a.png")[2]
    assert "b.raw: " in errors and "The profile is for dumps of 128x96" in errors


def test_clipped_samples_stay_clipped(sensor, profile):
    frame = read_raw(sensor.shoot(9), profile=profile)
    assert np.ptp(frame.data[~sensor.defects]) < 2e-3 and np.median(frame.data) >= 1


def test_its_shading_follows_a_crop_and_a_saved_raw(tmp_path, sensor, profile):
    even, pipeline = sensor.shoot(0.3), CLASSIC.configure(read={"profile": profile})
    wanted = pipeline.remove("repair_defects", "correct_readout").run(even, until="lens_shading")
    stages = [*pipeline.stages[:3], pipeline["crop"].changed({"box": (5, 3, 60, 40)})]
    cropped = Pipeline([*stages, pipeline["lens_shading"]]).run(even)
    assert np.allclose(cropped.data, wanted.data[3:43, 5:65], rtol=2e-3)
    write_raw(tmp_path / "a.tif", read_raw(even, profile=profile))
    saved = Pipeline([pipeline["lens_shading"]]).run(read_raw(tmp_path / "a.tif"))
    assert np.allclose(saved.data, wanted.data, atol=1e-4)


def test_a_batch_is_made_again_when_the_profile_changes(files, profile):
    def batch(stated, **options):
        pipeline = pickle.loads(pickle.dumps(CLASSIC.configure(read={"profile": stated})))
        return process_batch(["a.raw"], "out/", pipeline, **options)[0]

    with ThreadPoolExecutor(1) as workers:
        assert batch("lab/s.profile", executor=workers).files
    assert batch("lab/s.profile").skipped
    write_profile("lab/s.profile", profile.replace(white=3800), force=True)
    assert not batch("lab/s.profile").skipped
    assert batch(profile, force=True).files and batch(profile).skipped
    assert not batch(profile.replace(white=3700)).skipped
    with pytest.raises(InputError, match="write_profile"):
        CLASSIC.configure(read={"profile": profile}).to_toml()


def test_remosaic_writes_its_colour_and_noise(run, files, profile):
    assert run("remosaic a.raw --profile lab/s.profile --method classic -o a.dng")[0] == 0
    facts, found = json.loads(run("info a.dng --json")[1]), summarise(profile)
    assert facts["white_balance"]["value"] == pytest.approx(found["white_balance"], rel=1e-3)
    assert np.allclose(facts["color_matrix"]["value"], found["color_matrix"], atol=2e-3)
    with tifffile.TiffFile("a.dng") as tiff:
        shot_factor, read_variance = np.reshape(tiff.pages[0].tags["NoiseProfile"].value, (3, 2)).T
    assert shot_factor == pytest.approx(1 / (3644 * 0.8), rel=0.05)
    assert read_variance == pytest.approx((3.23 / (3644 * 0.8)) ** 2, rel=0.1)


FORMS = {
    "int32": lambda shot: shot.astype(np.int32),
    "float": lambda shot: shot.astype(float),
    "big-endian": lambda shot: shot.astype(">u2"),
    "one channel": lambda shot: shot[..., None],
    "view": lambda shot: np.pad(shot, 3)[3:-3, 3:-3],
    "flat buffer": np.ravel,
    "bytes": np.ndarray.tobytes,
    "padded rows of bytes": lambda shot: np.pad(shot, ((0, 0), (0, 16))).view(np.uint8),
    "tensor": lambda shot: torch.from_numpy(shot.astype(np.int16)),
    "top of 16 bits": lambda shot: shot * 16,
}


@pytest.mark.parametrize("form", FORMS)
def test_an_array_from_a_camera_needs_no_file(profile, shot, form):
    pipeline, before = CLASSIC.configure(read={"profile": profile}), shot.copy()
    difference = pipeline.run(FORMS[form](shot)).data.astype(int) - pipeline.run(shot).data
    assert abs(difference).max() <= 2 and np.array_equal(shot, before)


def test_arrays_take_sensor_options_and_are_checked(tmp_path, shot):
    pipeline = CLASSIC.configure(read={"cfa": "kodak"}, levels={"black": 256, "white": 3900})
    pipeline = pipeline.configure(white_balance={"gains": "none"})
    pipeline.process(np.stack([shot, shot]), tmp_path / "a.tif")
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif")[1], pipeline.run(shot).data)
    for array, message in (
        (np.zeros(5), "a raw array is"),
        (np.full((8, 8), np.nan), "NaN"),
        (np.random.default_rng(0).random((8, 8, 3)), "colour image"),
        (np.zeros((8, 8), complex), "not a raw mosaic"),
    ):
        with pytest.raises(InputError, match=f"the array: .*{message}"):
            pipeline.run(array)


def test_merge_takes_arrays_and_a_profile(sensor, profile):
    light = 0.05 * photo(*SHAPE) ** 2.2 @ DAYLIGHT.T
    burst = np.stack([sensor.shoot(light) for _ in range(4)])
    stacked, listed = (
        merge(frames, profile=profile, method="fast") for frames in (burst, [*burst])
    )
    assert np.array_equal(stacked.data, listed.data)
    assert stacked.facts["noise"].source == "profile" and stacked.facts["frames"].value == 4


def test_info_gives_each_filters_figures_and_the_colour_that_is_used(run):
    sensor = BenchSensor(**FLAWLESS)
    scene = np.full((*sensor.shape, 3), [0.1, 0.2, 0.15])
    scene[:48] *= 2.8
    np.save("a.npy", counts := sensor.shoot(scene))
    options = f"--cfa kodak --black 256 --white 3900 --noise {3 / 2915}/{1 / 2915}"
    facts = {k: v["value"] for k, v in json.loads(run(f"info a.npy {options} --json")[1]).items()}
    assert facts["filter_means"]["R"] == pytest.approx(counts[sensor.indices == 0].mean(), rel=1e-5)
    assert facts["filter_clipped"] == {"R": 0, "G": 0, "B": 0, "W": pytest.approx(0.25, abs=0.01)}
    sigma = np.sqrt((facts["filter_means"]["G"] - 256) / 0.8 + 3.75**2)
    assert facts["filter_noise"]["G"] == pytest.approx(sigma, rel=0.01)
    assert facts["white_balance"] == pytest.approx([2, 1, 4 / 3], rel=0.02)
    assert facts["color_matrix"] == np.eye(3).tolist()
    assert "filter means" in run(f"info a.npy {options}")[1]
