"""`calibrate` on a sensor whose every value is known, and on shots that it must refuse."""

import json
import logging
from pathlib import Path

import numpy as np
import pytest
import tifffile
from bench_sensor import DAYLIGHT, FLAWLESS, TUNGSTEN, WHITE_RESPONSE, BenchSensor
from PIL import Image
from samples import photo

from rgbw_isp import InputError, Pipeline, calibrate, measure, read_profile, read_raw, write_raw
from rgbw_isp.calibration.series.total import Total
from rgbw_isp.io.exif import exif_of, write_into
from rgbw_isp.lab.summary import summarise
from rgbw_isp.model.maps import grid_at_sites
from rgbw_isp.model.pattern import FixedPattern

SMALL = 96, 128
CLASSIC = Pipeline().configure(demosaic={"method": "classic"})


def calibrated(sensor, darks=16, **flats):
    shuffled = np.random.default_rng(0).permutation(sensor.flats(**flats))
    return calibrate(dark=sensor.darks(darks), flat=shuffled, cfa=sensor.cfa)


def offset_error(sensor, profile):
    pattern = (profile.offsets or FixedPattern())._replace(block=profile.black.block[..., 0])
    found = pattern.over(slice(0, sensor.shape[0]), sensor.shape[1])
    return np.sqrt(np.mean((found - sensor.offsets)[~sensor.defects] ** 2))


def gain_error(sensor, profile):
    """The spread of the G sites' response after correction."""
    left = sensor.gains * sensor.falloff
    left /= 1 + profile.response.over(slice(0, sensor.shape[0]), sensor.shape[1])
    if profile.shading is not None:
        left *= grid_at_sites(profile.shading, profile.layout, sensor.indices)
    return left[(sensor.indices == 1) & ~sensor.defects].std()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cfa": "rggb", "vignetting": 0.5, "black": (250, 256, 262)},
        {"cfa": "random", "vignetting": 0.3, "black": (250, 256, 260, 264)},
        {"cfa": "xtrans", "full_well": 2700},
        {"cfa": "mono", "white": 4095, "electrons_per_count": 5, "read_electrons": 10},
        {"cfa": "rgbir", "shape": (191, 255)},
    ],
    ids=str,
)
def test_it_finds_the_sensors_values(settings):
    sensor = BenchSensor(**settings)
    profile = calibrated(sensor)
    found = summarise(profile)
    for letter, level in found["black_by_filter"].items():
        assert level == pytest.approx(sensor.black_of(letter), abs=0.3)
    white = min(sensor.white, 256 + sensor.full_well / sensor.electrons_per_count)
    assert found["white"] == pytest.approx(white, rel=0.002)
    assert found["electrons_per_count"] == pytest.approx(sensor.electrons_per_count, rel=0.015)
    assert found["read_noise_electrons"] == pytest.approx(sensor.temporal_read_electrons, rel=0.03)
    well = (white - 256) * sensor.electrons_per_count
    assert found["full_well_electrons"] == pytest.approx(well, rel=0.02)
    span = 20 * np.log10(well / (sensor.temporal_read_electrons + 0.5))
    assert found["dynamic_range_db"] == pytest.approx(span, abs=0.3)
    assert found["linearity_error_percent"] < 0.3
    # The flats have no infrared, so they cannot show a dead I site.
    assert np.array_equal(profile.defects, sensor.is_hot | sensor.is_dead & (sensor.indices != 7))
    assert offset_error(sensor, profile) < 0.3 * sensor.read_electrons / sensor.electrons_per_count
    if sensor.cfa != "mono":
        assert gain_error(sensor, profile) < 0.0066
    assert found["gain_spread_percent"]["sites"] == pytest.approx(0.7, rel=0.15)


def test_a_bent_response_shows_as_its_linearity_error():
    light = np.linspace(0.05, 0.95, 19)
    response = light * (1 - 0.05 * light)
    line = np.polyval(np.polyfit(light, response, 1, w=1 / response), light)
    found = summarise(calibrated(BenchSensor("mono", bend=0.05)))["linearity_error_percent"]
    assert found == pytest.approx(50 * np.ptp(response / line), rel=0.25)


@pytest.mark.parametrize("darks", [1, 2, 4])
@pytest.mark.parametrize("flats", [1, 2])
def test_few_frames_add_no_more_noise_than_they_remove(darks, flats):
    flawless, flawed = BenchSensor(**FLAWLESS), BenchSensor()
    profile = calibrated(flawless, darks, levels=[0.3], each=flats)
    assert offset_error(flawless, profile) < 0.1 and gain_error(flawless, profile) < 0.001
    assert not profile.defects.any()
    profile = calibrated(flawed, darks, levels=[0.3], each=flats)
    assert offset_error(flawed, profile) < flawed.offsets.std() * (0.8 if darks > 1 else 1.01)
    assert gain_error(flawed, profile) < 0.0074
    assert np.array_equal(profile.defects, flawed.defects)


def test_what_the_shots_cannot_tell_stays_unset(caplog):
    sensor = BenchSensor(shape=SMALL)
    profile = calibrate(dark=sensor.darks(4), cfa="kodak")
    assert (profile.white, profile.counts_per_electron, profile.response) == (None,) * 3
    assert (profile.calibrations, profile.white_response, profile.shading) == (None,) * 3
    assert calibrate(dark=sensor.darks(1), cfa="kodak").read_noise is None

    with caplog.at_level(logging.WARNING):
        found = summarise(calibrate(flat=sensor.flats((0.1, 0.4, 0.7)), cfa="kodak"))
    assert "no flat is saturated" in caplog.text and "need a black level" in caplog.text
    assert (found["black"], found["white"], found["read_noise_electrons"]) == (None,) * 3
    assert found["electrons_per_count"] == pytest.approx(0.8, rel=0.04)
    assert calibrated(sensor, each=1).counts_per_electron is None


def test_noise_that_is_cut_off_at_zero_is_measured_from_what_is_left():
    sensor = BenchSensor(black=0)
    found = summarise(calibrated(sensor))
    assert found["black"] == 0 and found["defects"] == sensor.defects.sum()
    assert found["read_noise_electrons"] == pytest.approx(sensor.temporal_read_electrons, rel=0.06)


def test_lines_clusters_glow_and_dust_are_told_apart():
    sensor = BenchSensor(hot=0, dead=0)
    sensor.leak[:, 50], sensor.gains[70], sensor.gains[120:123, 30:33] = 0.3, 0, 0
    y, x = np.indices(sensor.shape)
    sensor.offsets += 60 * np.exp(-(x**2 + y**2) / 40**2)
    sensor.gains *= 1 - 0.3 * np.exp(-((x - 180) ** 2 + (y - 120) ** 2) / 14**2)
    sensor.is_hot, sensor.is_dead = sensor.leak > 0, sensor.gains == 0
    profile = calibrated(sensor)
    assert np.array_equal(profile.defects, sensor.defects)
    assert offset_error(sensor, profile) < 1.1 and gain_error(sensor, profile) < 0.009


def test_a_flickering_lamp_does_not_count_as_noise():
    sensor = BenchSensor(gain_spread=0.05, vignetting=0.5)
    levels = np.outer((0.1, 0.3, 0.6, 3), (1, 1.03)).ravel()
    found = summarise(calibrated(sensor, levels=levels, each=1))
    assert found["electrons_per_count"] == pytest.approx(0.8, rel=0.02)


def test_a_sum_of_counts_does_not_overflow():
    frames, total = np.random.default_rng(0).integers(0, 20_000, (9, 4, 5), np.uint16), Total()
    for frame in [*frames, frames[0] * 3, frames[1].astype(float)]:
        total.add(frame)
    assert np.array_equal(total.taken(), frames.sum(0) + frames[0] * 3 + frames[1])


def save_series(folder, frames, form):
    Path(folder).mkdir()
    if form == "stack":
        tifffile.imwrite(f"{folder}/all.tif", frames, photometric="minisblack")
    for number, frame in enumerate(frames if form != "stack" else ()):
        path = f"{folder}/{number}.{form}"
        if form == "raw":
            frame.astype(">u2").tofile(path)
        elif form == "npy":
            np.save(path, frame)
        else:
            Image.fromarray(frame).save(path)


@pytest.mark.parametrize("form", ["stack", "raw", "npy", "png"])
def test_the_command_gives_one_result_from_every_format(run, form):
    sensor = BenchSensor(shape=SMALL)
    darks, flats = sensor.darks(4), sensor.flats((0.2, 0.5, 6))
    save_series("d", darks, form)
    save_series("f", flats[::-1], form)
    dump = " --size 128x96 --packing 16be" * (form == "raw")
    code, text, _ = run(f"calibrate --dark d --flat f --cfa kodak -o s.profile --json{dump}")
    found, wanted = json.loads(text), summarise(calibrate(dark=darks, flat=flats, cfa="kodak"))
    for key in ("black", "white", "electrons_per_count", "read_noise_electrons", "defects"):
        assert code == 0 and found[key] == pytest.approx(wanted[key], rel=2e-3)
    assert json.loads(run("info s.profile --json")[1]) == found
    assert run("process f -o out --profile s.profile --method classic --white-balance none")[0] == 0
    assert "exists" in run(f"calibrate --dark d --cfa kodak -o s.profile{dump}")[2]


def test_counts_at_the_top_of_16_bits():
    sensor = BenchSensor(shape=SMALL, white=4095)
    darks, flats = sensor.darks(8), sensor.flats()
    plain = summarise(calibrate(dark=darks, flat=flats, cfa="kodak"))
    found = summarise(calibrate(dark=darks * 16, flat=flats * 16, cfa="kodak", white=4095))
    assert found["white"] == 65520 and found["defects"] == plain["defects"]
    assert found["read_noise_electrons"] == pytest.approx(plain["read_noise_electrons"], rel=0.01)


def test_raw_tiffs_count_although_each_has_a_scale_of_its_own(tmp_path):
    sensor = BenchSensor(shape=SMALL, white=4095)
    frames = [*sensor.darks(6), *sensor.flats((0.2, 0.5, 6)), sensor.shoot(0.2)]
    paths = [tmp_path / f"{number}.tif" for number in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        write_raw(path, read_raw(frame, cfa="kodak", black=256, white=4095))
    profile = calibrate(dark=paths[:6], flat=paths[6:-1])
    assert summarise(profile)["full_well_electrons"] == pytest.approx(3839 * 0.8, rel=0.04)
    levelled = read_raw(paths[-1], profile=profile).data
    assert np.median(levelled[sensor.indices == 1]) == pytest.approx(0.202, abs=0.002)


def refusal(tmp_path, darks=(), flats=(), **options):
    for kind, frames in (("dark", darks), ("flat", flats)):
        for number, frame in enumerate(frames):
            np.save(tmp_path / f"{kind}{number}.npy", frame)
    shots = {kind: sorted(tmp_path.glob(f"{kind}*")) for kind in ("dark", "flat")}
    with pytest.raises(InputError) as raised:
        calibrate(**shots, **{"cfa": "kodak"} | options)
    return str(raised.value).replace(f"{tmp_path}/", "")


def leak(sensor):
    return 0.02 * (np.indices(sensor.shape).sum(0) < 50)[..., None]


def with_gain(gain):
    return BenchSensor(shape=SMALL, electrons_per_count=0.8 / gain, seed=0)


REFUSALS = {
    "dark2.npy: this dark has light in it: it is up": lambda s: ([*s.darks(2), s.shoot(0.004)], ()),
    "dark1.npy: this dark has light in it": lambda s: ([s.shoot(0), s.shoot(leak(s))], ()),
    "this dark has light in it: its filters": lambda s: (s.flats([0.03]), ()),
    "dark0.npy: this dark has light in it": lambda s: ([s.shoot(0.2 * photo(*SMALL))], ()),
    "this dark has light in it: ": lambda s: (s.flats([0.5]), s.darks(2)),
    "dark2.npy: this dark is blank": lambda s: ([*s.darks(2), 0 * s.shoot(0)], ()),
    "dark1.npy: it has the very samples of dark0.npy": lambda s: ([s.shoot(0)] * 2, ()),
    "dark1.npy: it is 100x96, but dark0.npy is 128x96": lambda s: (
        [s.shoot(0), s.shoot(0)[:, :100]], (),
    ),
    "flat0.npy: it is 128x90": lambda s: (s.darks(2), [s.shoot(0.2)[:90]]),
    "flat0.npy and 3 more: every flat is clipped": lambda s: (s.darks(2), s.flats((5, 9))),
    "flat0.npy and 1 more: every flat is clipped": lambda s: (
        s.darks(2), BenchSensor(shape=SMALL, full_well=2500).flats([9]),
    ),
    "no flat has any light": lambda s: (s.darks(2), s.darks(2)),
    "flat0.npy: this flat shows a scene": lambda s: (s.darks(2), [s.chart()]),
    "different gains": lambda s: ([*s.darks(3), *with_gain(4).darks(3)], ()),
    "times the noise variance of flat0": lambda s: (
        s.darks(4), [*s.flats([0.2]), *with_gain(4).flats([0.5])],
    ),
    "give some shots": lambda s: ((), ()),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSALS)
def test_unusable_shots_are_refused_by_name(tmp_path, message):
    assert message in refusal(tmp_path, *REFUSALS[message](BenchSensor(shape=SMALL)))


def test_a_lit_dark_of_a_grey_sensor_shows_by_its_level(tmp_path):
    darks = BenchSensor("mono", SMALL).flats([0.4])
    assert "has light in it" in refusal(tmp_path, darks, cfa="mono", white=4095)


def save_at_iso(path, frame, iso):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(frame, extratags=write_into(tiff, exif_of(ISOSpeedRatings=iso)))
    return path


def at_iso(iso):
    """Its read noise has a part before the amplifier and a part after it."""
    counts = iso / 200
    read = np.hypot(2.5, 1.5 / counts)
    return BenchSensor(
        shape=SMALL, electrons_per_count=1 / counts, read_electrons=read, row_noise=0
    )


def test_the_noise_follows_a_files_iso(tmp_path):
    shots = {"dark": [], "flat": []}
    for iso in (800, 100):
        sensor = at_iso(iso)
        for kind, frames in (("dark", sensor.darks(6)), ("flat", sensor.flats((0.2, 0.5, 6)))):
            for number, frame in enumerate(frames):
                shots[kind].append(save_at_iso(tmp_path / f"{kind}{iso}-{number}.tif", frame, iso))
    profile = calibrate(**shots, cfa="kodak")
    assert [gain["iso"] for gain in summarise(profile)["other_gains"]] == [800]
    for iso in (100, 400, 800, 1600):
        sensor = at_iso(iso)
        frame = read_raw(save_at_iso(tmp_path / "a.tif", sensor.shoot(0.2), iso), profile=profile)
        well = 3644 * sensor.electrons_per_count
        assert np.mean(frame.noise.shot) == pytest.approx(1 / well, rel=0.04)
        assert np.mean(frame.noise.read) == pytest.approx(sensor.read_electrons / well, rel=0.04)
        assert ("offsets" in frame.facts["fixed_pattern"].value) == (iso in (100, 800))
    assert read_raw(sensor.shoot(0.2), profile=profile).noise is None


def test_a_profile_can_be_added_to():
    low, high = at_iso(100), at_iso(800)
    profile = calibrate(dark=low.darks(6), cfa="kodak", iso=100)
    profile = calibrate(flat=low.flats(), profile=profile)
    assert summarise(profile)["electrons_per_count"] == pytest.approx(2, rel=0.03)
    assert read_raw(high.shoot(0.2), profile=profile, iso=800).noise is None
    profile = calibrate(dark=high.darks(6), flat=high.flats(), profile=profile, iso=800)
    noise = read_raw(high.shoot(0.2), profile=profile, iso=800).noise
    assert np.mean(noise.shot) == pytest.approx(4 / 3644, rel=0.03)
    assert profile.iso == 100 and np.array_equal(profile.defects, low.defects)
    with pytest.raises(InputError, match="pass --iso"):
        calibrate(dark=low.darks(2), profile=profile)


@pytest.mark.parametrize("cfa", ["kodak", "rggb", "random", "cmy"])
def test_a_chart_gives_the_colour(cfa):
    sensor = BenchSensor(cfa, (256, 384), vignetting=0.3, odd_row_gain=0)
    profile = calibrate(chart=sensor.chart(), profile=calibrated(sensor))
    found, neutral = summarise(profile), DAYLIGHT.sum(1)
    assert found["white_balance"] == pytest.approx(neutral.max() / neutral, rel=0.02)
    assert np.allclose(found["color_matrix"], np.linalg.inv(DAYLIGHT) * neutral, atol=0.08)
    assert found["delta_e"] < 1.3
    if cfa in ("kodak", "random"):
        assert found["white_response"] == pytest.approx(WHITE_RESPONSE, abs=0.02)
    figures = measure(sensor.chart(), CLASSIC.configure(read={"profile": profile}), chart="auto")
    assert figures["delta_e"] < 1.5


@pytest.mark.parametrize("lights", [(), ("A", "6500K")])
def test_two_lights_give_two_calibrations(lights):
    sensor = BenchSensor("rggb", **FLAWLESS)
    charts = [sensor.chart(TUNGSTEN), sensor.chart(DAYLIGHT)]
    profile = calibrate(chart=charts, lights=lights, cfa="rggb", black=256, white=3900)
    assert len(profile.calibrations) == 2 and profile.neutral is None
    for chart, found in zip(charts, summarise(profile)["charts"], strict=True):
        balanced = {
            "read": {"profile": profile},
            "white_balance": {"gains": found["white_balance"]},
        }
        matrix = CLASSIC.configure(**balanced).run(chart).facts["color_matrix"].value
        assert np.allclose(matrix, found["color_matrix"], atol=0.005)
    same_light = calibrate(chart=[charts[1], sensor.chart()], cfa="rggb", black=256, white=3900)
    assert len(same_light.calibrations) == 1


def test_the_report_has_its_four_pictures_and_keeps_names_as_text(run):
    sensor = BenchSensor(vignetting=0.3)
    for name, frames in (("d", sensor.darks(4)), ("f", sensor.flats()), ("<b>", sensor.chart())):
        np.save(name, frames)
    line = "calibrate --dark d.npy --flat f.npy --chart-raw <b>.npy --cfa kodak -o s.profile"
    code, text, _ = run(f"{line} --report r.html")
    page = Path("r.html").read_text()
    assert code == 0 and "electrons per count" in text and "electrons per count" in page
    assert page.count("<img") == 4 and "<b>" not in page
    assert run(f"{line} --force --no-shading")[0] == 0 and read_profile("s.profile").shading is None
    code, _, errors = run("calibrate --chart-raw raw.tiff -o t.profile")
    assert code == 1 and "raw.tiff: no 24-patch ColorChecker" in errors
    assert not Path("t.profile").exists()
    assert "is an input" in run("calibrate --dark d.npy --cfa kodak -o d.npy --force")[2]
