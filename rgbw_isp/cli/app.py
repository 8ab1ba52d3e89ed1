"""The command line as a whole."""

from typing import Annotated

import typer

from rgbw_isp.cli import measuring, raws, simulating, training

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    raws.process,
    raws.remosaic,
    raws.info,
    measuring.demo,
    simulating.simulate,
    simulating.upsample,
    measuring.compare,
    measuring.evaluate,
    training.train,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        import importlib.metadata

        from rgbw_isp import native

        cuda = native.cuda_version()
        print(f"rgbw-isp {importlib.metadata.version('rgbw-isp')}")
        print(f"CPU kernels: {native.instruction_set()}")
        if cuda:
            from rgbw_isp.base.devices import choose_device

            cuda += (
                ", in use"
                if choose_device("auto").type == "cuda"
                else ", not in use (PyTorch finds no GPU)"
            )
        print(f"CUDA kernels: {f'built with CUDA {cuda}' if cuda else 'not built'}")
        raise typer.Exit


@app.callback()
def _top_level(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            help="Show the version, instruction set and CUDA support.",
        ),
    ] = False,
) -> None:
    """Clean colour images from noisy raw mosaics of any colour filter array, RGBW above all."""
