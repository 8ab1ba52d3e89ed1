"""The command line as a whole."""

import typer

from rgbw_isp.base.version import VERSION
from rgbw_isp.cli import calibrating, exporting, measuring, merging, raws, simulating, training

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    raws.process,
    merging.merge,
    raws.remosaic,
    raws.info,
    calibrating.calibrate,
    calibrating.measure,
    measuring.demo,
    simulating.simulate,
    simulating.upsample,
    measuring.compare,
    measuring.evaluate,
    training.train,
    exporting.export,
):
    app.command()(command)


def _gpu_status() -> str:
    from rgbw_isp.native.gpu import choose_device, runs_our_kernels

    if choose_device("auto") != "cuda":
        return "not in use (PyTorch finds no GPU)"
    return "in use" if runs_our_kernels(0) else "not in use (the GPU or its driver is too old)"


def _show_version(wanted: bool) -> None:
    if wanted:
        from rgbw_isp import native

        cuda = native.cuda_version()
        print(f"rgbw-isp {VERSION}")
        print(f"CPU kernels: {native.instruction_set()}")
        if cuda:
            cuda += f", {_gpu_status()}"
        print(f"CUDA kernels: {f'built with CUDA {cuda}' if cuda else 'not built'}")
        raise typer.Exit


_VERSION_HELP = "Show the version, instruction set and CUDA support."
_VERSION = typer.Option(
    False, "--version", callback=_show_version, is_eager=True, help=_VERSION_HELP
)


@app.callback()
def _top_level(version: bool = _VERSION) -> None:
    """Clean colour images from noisy raw mosaics of any colour filter array, RGBW above all."""
