"""The command that makes weights."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.options import Device, Force
from rgbw_isp.cli.printing import progress_bar


def train(
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.safetensors")],
    model: Literal["demosaicer", "fast", "merger", "cnn", "best"] = Option(
        "demosaicer", help="demosaicer is dip's network. cnn and best are upsampling methods."
    ),
    steps: int | None = Option(None, min=1, help="Default: a full run, of hours on a CPU."),
    batch: int | None = Option(None, min=1, max=1024, help="Crops in each step. Default: 8."),
    crop: int | None = Option(None, min=32, max=256, help="The side of a crop. Default: 64."),
    data: Path | None = Option(None, metavar="FOLDER", help="Photographs to train on."),
    start: Path | None = Option(None, metavar="FILE", help="A demosaicer's weights to go on from."),
    loss: str | None = Option(None, help="For cnn and best: mse, balanced or delta-e."),
    seed: int = Option(0, min=0, max=2**32),
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Train a network. Run it again to resume a demosaicer's training."""
    from rgbw_isp.base.atomic import Claim
    from rgbw_isp.native.gpu import choose_device
    from rgbw_isp.training import demosaicing as demosaicer
    from rgbw_isp.training.upsampling import train_upsampler

    demosaics = model in demosaicer.MODELS
    if demosaics and loss:
        raise InputError("--loss is for --model cnn and --model best")
    sizes: dict[str, Any] = {
        name: value for name, value in (("batch", batch), ("crop", crop)) if value
    }
    if sizes and not demosaics:
        raise InputError("--batch and --crop are not for --model cnn and --model best")
    if model == "cnn" and start:
        raise InputError("--start takes a demosaicer's weights, which cnn cannot use")
    claim = Claim([output], force=force, inputs=[start] if start else [])
    place = choose_device(device)
    shared: dict[str, Any] = {"start": start, "data": data, "seed": seed, "device": place}
    with claim.held(), progress_bar() as progress:
        if demosaics:
            demosaicer.train(output, steps, model=model, progress=progress, **sizes, **shared)
        else:
            train_upsampler(output, model, steps, loss=loss, progress=progress, **shared)
    print(output)
