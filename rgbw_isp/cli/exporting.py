"""The command that writes a demosaicer for other programs."""

import importlib.util
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from rgbw_isp.base.errors import InputError
from rgbw_isp.cli.options import CFA_HELP, Force


def export(
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.onnx")],
    cfa: Annotated[str, Option(metavar="PATTERN", help=CFA_HELP)],
    method: Literal["fast", "dip"] = Option("fast", help="dip is the larger network, not fitted."),
    noise: str | None = Option(
        None, help="none, paper, sigmas, or READ/SHOT. Default: the model takes it as inputs."
    ),
    white_response: str | None = Option(None, metavar="R,G,B", help="Default: the paper's."),
    size: str | None = Option(None, metavar="WxH", help="Default: any, for a tiled CFA."),
    seed: int = Option(0, help="Seeds a random CFA."),
    weights: Path | None = Option(None, metavar="FILE", help="From train or --save-fit."),
    force: Force = False,
) -> None:
    """Write a demosaicer for one CFA as an ONNX model, which runs without rgbw-isp."""
    from rgbw_isp.base.atomic import Claim
    from rgbw_isp.base.limits import check_size
    from rgbw_isp.io.raw import load_layout
    from rgbw_isp.model.layouts import IndexMap, RandomLayout, Tile
    from rgbw_isp.model.noise import Noise
    from rgbw_isp.pipeline import Read

    given = Read.from_config({"cfa": cfa, "white_response": white_response, "size": size})
    if given.white_response == "auto" or noise in ("auto", "estimate"):
        raise InputError(
            "an exported model estimates nothing: give numbers, or leave the option out"
        )
    if output.suffix.lower() != ".onnx":
        raise InputError(f"the model's name must end in .onnx, not {output}")
    layout, levels = load_layout(given.cfa, seed), None if noise is None else Noise.parse(noise)
    shape = given.size and given.size[::-1]
    if isinstance(layout, IndexMap):
        shape = shape or (layout.values.shape[0], layout.values.shape[1])
    if isinstance(layout, RandomLayout) and not shape:
        raise InputError("a random CFA differs with the image's size: give --size WxH")
    if shape:
        check_size(shape[1], shape[0])
    claim = Claim(
        [output], force=force, inputs=given.input_files() + ([weights] if weights else [])
    )
    if not importlib.util.find_spec("onnxscript"):
        raise InputError('exporting needs the ONNX libraries: pip install "rgbw-isp[onnx]"')

    from rgbw_isp.ops.cfa import CFA
    from rgbw_isp.reconstruct.learned.export import write_onnx
    from rgbw_isp.reconstruct.learned.layer import Demosaicer

    if isinstance(layout, Tile):
        filters = CFA.tiled(layout.letters, 1, 1, white_response=given.white_response)
    else:
        assert shape
        filters = CFA(layout.indices(*shape), white_response=given.white_response)
    layer = Demosaicer(filters, method, noise=levels or "auto", weights=weights)
    with claim.held():
        write_onnx(output, layer, shape, cfa=str(layout), noise=str(levels or "from the inputs"))
    print(output)
