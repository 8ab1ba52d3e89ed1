"""The command that makes weights."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.options import Device, Force
from rgbw_isp.cli.printing import progress_bar


def train(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.safetensors")],
    model: Annotated[
        Literal["demosaicer", "fast", "cnn", "best"],
        typer.Option(help="demosaicer is dip's network. cnn and best are upsampling methods."),
    ] = "demosaicer",
    steps: Annotated[
        int | None, typer.Option(min=1, help="The default makes the shipped weights.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Photographs. The demosaicers add them to generated scenes; "
            "cnn and best use them alone.",
        ),
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A demosaicer's weights to go on from."),
    ] = None,
    loss: Annotated[
        str | None, typer.Option(help="For cnn and best: mse, balanced or delta-e.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Train a network. Run it again to resume a demosaicer's training."""
    from rgbw_isp.base.atomic import check_output
    from rgbw_isp.base.devices import choose_device
    from rgbw_isp.training import demosaicing as demosaicer
    from rgbw_isp.training.upsampling import train_upsampler

    demosaics = model in demosaicer.MODELS
    if demosaics and loss:
        raise InputError("--loss is for --model cnn and --model best")
    if model == "cnn" and start:
        raise InputError("--start takes a demosaicer's weights, which cnn cannot use")
    check_output(output, force=force, inputs=[start] if start else [])
    place = choose_device(device)
    with progress_bar() as progress:
        if demosaics:
            demosaicer.train(
                output,
                steps,
                model=model,
                start=start,
                data=data,
                seed=seed,
                device=place,
                progress=progress,
            )
        else:
            train_upsampler(
                output,
                model,
                steps,
                loss=loss,
                start=start,
                data=data,
                seed=seed,
                device=place,
                progress=progress,
            )
    print(output)
