"""The commands that make raws."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.options import SENSOR, Device, Force, with_pipeline
from rgbw_isp.cli.printing import notes, progress_bar

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline

RawOutput = Annotated[Path, typer.Option("-o", "--output", metavar="RAW.tiff")]


def _describe_filters(
    cfa: str | None,
    white_response: str | None,
    seed: int,
    output: Path,
    inputs: list[Path],
    force: bool,
) -> tuple[Any, Any]:
    """The pattern and W response of the raw to make, once it is known that it may be written."""
    from rgbw_isp.base.atomic import check_output
    from rgbw_isp.io.picture_writer import TIFF_SUFFIXES
    from rgbw_isp.io.raw import resolve_pattern
    from rgbw_isp.pipeline import Read

    given = Read.from_config({"cfa": cfa, "white_response": white_response})
    if given.white_response == "auto":
        raise InputError("a made sensor needs its W response as three numbers")
    if output.suffix.lower() not in TIFF_SUFFIXES:
        raise InputError(f"the raw is a TIFF, so its name must end in .tiff or .tif, not {output}")
    check_output(output, force=force, inputs=inputs + given.input_files())
    return given.cfa and resolve_pattern(given.cfa, seed), given.white_response


def simulate(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO")],
    output: RawOutput,
    cfa: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN", help=SENSOR["cfa"].help + " Default: random; with --sensor, grbg."
        ),
    ] = None,
    noise: Annotated[
        str | None, typer.Option(help="paper (default), none, sigmas, or READ/SHOT.")
    ] = None,
    white_response: Annotated[
        str | None,
        typer.Option(metavar="R,G,B", help="The W filter's response. Default: the paper's."),
    ] = None,
    linear: Annotated[
        bool,
        typer.Option(
            "--linear",
            help="Sample linear light, as a real sensor does, not sRGB values, as the paper does.",
        ),
    ] = False,
    clip: Annotated[bool, typer.Option("--clip", help="Clip the samples at white.")] = False,
    sensor: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="The physical model: default, or settings such as pitch=1.4. Repeatable.",
        ),
    ] = None,
    scene_pitch: Annotated[
        float | None,
        typer.Option(
            min=0.01,
            help="With --sensor: the size of a photo's pixel, in micrometres. Default: 1.4.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the CFA and the noise.")] = 0,
    force: Force = False,
) -> None:
    """Turn a photograph into a noisy mosaic that describes itself."""
    import rgbw_isp
    from rgbw_isp.color.spaces import decode_srgb
    from rgbw_isp.simulation.physical import SCENE_PITCH

    pattern, white = _describe_filters(
        cfa or ("grbg" if sensor else "random"), white_response, seed, output, [photo], force
    )
    if sensor:
        if noise not in (None, "none"):
            raise InputError("a physical sensor makes its own noise: --noise can only be none")
        settings = dict(setting.partition("=")[::2] for setting in sensor if setting != "default")
        camera = rgbw_isp.Sensor.from_config({"cfa": pattern, "white_response": white} | settings)
        scene = decode_srgb(rgbw_isp.read_photo(photo))
        raw = camera.capture(scene, scene_pitch or SCENE_PITCH, noisy=noise is None, seed=seed)
    elif scene_pitch:
        raise InputError("--scene-pitch needs --sensor")
    else:
        model, rgb = rgbw_isp.Noise.parse(noise or "paper"), rgbw_isp.read_photo(photo)
        scene = decode_srgb(rgb) if linear else rgb
        raw = rgbw_isp.simulate(
            scene,
            pattern,
            model,
            seed=seed,
            white_response=white,
            encoding="linear" if linear else "srgb",
            clip=clip,
        )
    rgbw_isp.write_raw(output, raw, force=force)
    print(output)


@with_pipeline("Sensor")
def upsample(
    pipeline: "Pipeline",
    raw: Annotated[Path, typer.Argument(metavar="RAW")],
    output: RawOutput,
    method: Annotated[str, typer.Option(help="best, cnn, bicubic, bilinear or nearest.")] = "best",
    ratio: Annotated[float, typer.Option(help="This sensor's pixel pitch over the new one's.")] = 2,
    to_cfa: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="The new sensor's CFA. Default: this one's."),
    ] = None,
    to_white_response: Annotated[
        str | None, typer.Option(metavar="R,G,B", help="The new sensor's W response.")
    ] = None,
    add_noise: Annotated[
        str,
        typer.Option(
            metavar="NOISE", help="The new sensor's noise: same, paper, sigmas, or READ/SHOT."
        ),
    ] = "none",
    frame: Annotated[int | None, typer.Option(help="Which frame of a stack, from 0.")] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From `rgbw-isp train`.")
    ] = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Predict the same scene on a sensor of half the pixel pitch, or another pitch or CFA."""
    import rgbw_isp

    seed = getattr(pipeline["demosaic"], "seed", 0)
    inputs = [
        raw,
        *filter(None, [weights]),
        *(path for stage in pipeline for path in stage.input_files()),
    ]
    pattern, white = _describe_filters(to_cfa, to_white_response, seed, output, inputs, force)
    labels = [stage.label for stage in pipeline]
    with notes(), progress_bar() as progress:
        mosaic = pipeline.run(raw, until=labels[labels.index("demosaic") - 1], frame=frame or 0)
        if frame is None and mosaic.tags.frames > 1:
            raise InputError(f"{raw} has {mosaic.tags.frames} frames: choose one with --frame")
        finer = rgbw_isp.upsample(
            mosaic,
            method.lower(),
            ratio=ratio,
            cfa=pattern,
            white_response=white,
            noise=add_noise,
            seed=seed,
            device=device,
            weights=weights,
            progress=progress,
        )
        rgbw_isp.write_raw(output, finer, force=force)
    print(output)
