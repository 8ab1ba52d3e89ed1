"""The commands that make raws."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.options import CFA_HELP, Device, Force, with_pipeline
from rgbw_isp.cli.printing import notes, progress_bar

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline

RawOutput = Annotated[Path, Option("-o", "--output", metavar="RAW.tiff")]


def _describe_filters(cfa: str | None, white: str | None, seed: int) -> tuple[Any, Any, list[Path]]:
    """The pattern and W response of the raw to make, and the files that they are read from."""
    from rgbw_isp.io.raw import load_layout
    from rgbw_isp.pipeline import Read

    given = Read.from_config({"cfa": cfa, "white_response": white})
    if given.white_response == "auto":
        raise InputError("a made sensor needs its W response as three numbers")
    return given.cfa and load_layout(given.cfa, seed), given.white_response, given.input_files()


def _check_raw_output(output: Path, inputs: list[Path], force: bool) -> None:
    from rgbw_isp.base.atomic import check_output
    from rgbw_isp.io.picture_writer import TIFF_SUFFIXES

    if output.suffix.lower() not in TIFF_SUFFIXES:
        raise InputError(f"the raw is a TIFF, so its name must end in .tiff or .tif, not {output}")
    check_output(output, force=force, inputs=inputs)


def _write_bench(
    folder: Path, sensor: dict[str, Any], photo: Path, seed: int, inputs: list[Path], force: bool
) -> None:
    import rgbw_isp
    from rgbw_isp.base.atomic import Claim, atomic_write, make_folder
    from rgbw_isp.color.spaces import decode_srgb
    from rgbw_isp.simulation import bench

    camera, scene = rgbw_isp.Sensor.from_config(sensor), decode_srgb(rgbw_isp.read_photo(photo))
    make_folder(folder)
    paths = {name: folder / f"{name}.raw" for name in bench.SERIES}
    with Claim(list(paths.values()), force=force, inputs=inputs).held():
        for name, counts in bench.bench_shots(camera, scene, seed):
            with atomic_write(paths[name]) as file:
                file.write(counts.tobytes())
            print(paths[name])


def simulate(
    photo: Annotated[Path, Argument(metavar="PHOTO")],
    output: RawOutput,
    cfa: str = Option("", metavar="PATTERN", help=f"{CFA_HELP} Default: random; --sensor: grbg."),
    noise: str | None = Option(None, help="paper (default), none, sigmas, or READ/SHOT."),
    white_response: str | None = Option(None, metavar="R,G,B", help="Default: the paper's."),
    linear: bool = Option(False, "--linear", help="Sample linear light, not sRGB values."),
    clip: bool = Option(False, "--clip", help="Clip the samples at white."),
    sensor: list[str] | None = Option(
        None, metavar="KEY=VALUE", help="The physical model: default, or pitch=1.4. Repeatable."
    ),
    scene_pitch: float | None = Option(
        None, min=0.01, help="With --sensor: a photo's pixel, in micrometres. Default: 1.4."
    ),
    flaws: list[str] | None = Option(
        None,
        metavar="FLAW",
        help="all, defects, banding, gains, crosstalk, white_error, infrared, or KEY=VALUE. "
        "Repeatable.",
    ),
    frames: int = Option(1, min=1, max=1000, help="More than 1 makes a shaken burst, as a stack."),
    shake: float = Option(8, help="A burst's largest shift, in pixels of the photo."),
    bench: bool = Option(
        False, "--bench", help="Fill the folder -o with 12-bit dumps for calibrate and measure."
    ),
    seed: int = Option(0, help="Seeds the CFA, the noise and the shake."),
    force: Force = False,
) -> None:
    """Turn a photograph into a noisy mosaic that describes itself."""
    import rgbw_isp
    from rgbw_isp.color.spaces import decode_srgb
    from rgbw_isp.simulation.burst import frame_seed, shaken
    from rgbw_isp.simulation.flaws import Flaws
    from rgbw_isp.simulation.physical import SCENE_PITCH

    cfa = cfa or ("grbg" if sensor or bench else "random")
    layout, white, inputs = _describe_filters(cfa, white_response, seed)
    faults = Flaws.parse(flaws) if flaws else None
    settings = dict(setting.partition("=")[::2] for setting in sensor or () if setting != "default")
    physical = {"cfa": layout, "white_response": white, "flaws": faults} | settings
    if bench:
        if noise or scene_pitch or frames > 1:
            raise InputError("--bench sets its own --noise, --scene-pitch and --frames")
        _write_bench(output, physical, photo, seed, [photo, *inputs], force)
        return
    _check_raw_output(output, [photo, *inputs], force)
    if sensor:
        if noise not in (None, "none"):
            raise InputError("a physical sensor makes its own noise: --noise can only be none")
        camera = rgbw_isp.Sensor.from_config(physical)
        scene = decode_srgb(rgbw_isp.read_photo(photo))
        pitch = scene_pitch or SCENE_PITCH
        camera = camera.exposed_for(camera.light(scene, pitch)) if frames > 1 else camera
        raws = [
            camera.capture(moved, pitch, noisy=noise is None, seed=frame_seed(seed, number))
            for number, moved in enumerate(shaken(scene, frames, shake, seed))
        ]
    elif scene_pitch:
        raise InputError("--scene-pitch needs --sensor")
    else:
        model, rgb = rgbw_isp.Noise.parse(noise or "paper"), rgbw_isp.read_photo(photo)
        scene = decode_srgb(rgb) if linear else rgb
        encoding: Any = "linear" if linear else "srgb"
        raws = rgbw_isp.simulate_burst(
            scene,
            frames,
            layout,
            shake=shake,
            noise=model,
            seed=seed,
            white_response=white,
            encoding=encoding,
            clip=clip,
            flaws=faults,
        )
    rgbw_isp.write_raw(output, raws, force=force)
    print(output)


@with_pipeline("Sensor")
def upsample(
    pipeline: "Pipeline",
    raw: Annotated[Path, Argument(metavar="RAW")],
    output: RawOutput,
    method: str = Option("best", help="best, cnn, bicubic, bilinear or nearest."),
    ratio: float = Option(2, help="This sensor's pixel pitch over the new one's."),
    to_cfa: str | None = Option(None, metavar="PATTERN", help="The new sensor's CFA."),
    to_white_response: str | None = Option(None, metavar="R,G,B", help="The new sensor's W."),
    add_noise: str = Option("none", metavar="NOISE", help="same, paper, sigmas, or READ/SHOT."),
    frame: int | None = Option(None, help="Which frame of a stack, from 0."),
    weights: Path | None = Option(None, metavar="FILE", help="From `rgbw-isp train`."),
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Predict the same scene on a sensor of half the pixel pitch, or another pitch or CFA."""
    import rgbw_isp

    seed = getattr(pipeline["demosaic"], "seed", 0)
    layout, white, inputs = _describe_filters(to_cfa, to_white_response, seed)
    inputs += [raw, *filter(None, [weights]), *pipeline.input_files()]
    _check_raw_output(output, inputs, force)
    labels = [stage.label for stage in pipeline]
    with notes(), progress_bar() as progress:
        mosaic = pipeline.run(raw, until=labels[labels.index("demosaic") - 1], frame=frame or 0)
        if frame is None and mosaic.shot.frames > 1:
            raise InputError(f"{raw} has {mosaic.shot.frames} frames: choose one with --frame")
        finer = rgbw_isp.upsample(
            mosaic,
            method.lower(),
            ratio=ratio,
            cfa=layout,
            white_response=white,
            noise=add_noise,
            seed=seed,
            device=device,
            weights=weights,
            progress=progress,
        )
        rgbw_isp.write_raw(output, finer, force=force)
    print(output)
