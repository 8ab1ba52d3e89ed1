"""The commands that calibrate a sensor and measure what it delivers."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.cli.options import PANELS, AsJson, Force, with_pipeline
from rgbw_isp.cli.printing import notes, progress_bar

if TYPE_CHECKING:
    from rgbw_isp.pipeline import Pipeline

_SHOTS = "A folder, a stack or a file. Repeatable."
_PLOT_FORMATS = "png", "svg", "pdf"


def print_figures(figures: dict[str, Any], as_json: bool) -> None:
    from rgbw_isp.lab.summary import table_rows

    if as_json:
        print(json.dumps(figures, indent=2))
        return
    rows = table_rows(figures)
    width = max((len(name) for name, _ in rows), default=0)
    for name, text in rows:
        # A file's name is kept in a profile, and must not steer the terminal.
        print(f"{name:<{width}}  {''.join(c if c.isprintable() else '?' for c in text)}")


@with_pipeline("Sensor")
def calibrate(
    pipeline: "Pipeline",
    output: Annotated[Path, Option("-o", "--output", metavar="PROFILE", help="The file to write.")],
    dark: list[Path] | None = Option(None, metavar="PATH", help=f"Frames without light. {_SHOTS}"),
    flat: list[Path] | None = Option(
        None, metavar="PATH", help=f"Pairs of an even field, from dim to saturated. {_SHOTS}"
    ),
    chart_raw: list[Path] | None = Option(
        None, metavar="RAW", help="A shot of a ColorChecker. Repeat it for another light."
    ),
    light: list[str] | None = Option(
        None, metavar="LIGHT", help="Of each chart, if known: A, F2, D50, D65, or such as 3200K."
    ),
    chart: str | None = Option(
        None, metavar="auto|X,Y,...", help="The chart's four corners. Default: they are found."
    ),
    shading: bool = Option(True, help="Whether the profile corrects the flats' falloff."),
    report: Path | None = Option(None, metavar="FILE.html", help="Also write a page with plots."),
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Measure a sensor from darks, flats and charts, and write its profile for --profile."""
    import rgbw_isp
    from rgbw_isp.base.atomic import Claim, atomic_write
    from rgbw_isp.lab.shots import places_of
    from rgbw_isp.lab.summary import summarise

    if report and report.resolve() == output.resolve():
        raise InputError("two outputs would be written to the same file")
    shots = [
        Path(place.name) for paths in (dark, flat, chart_raw) for place in places_of(paths, "")
    ]
    outputs = [output, *filter(None, [report])]
    claim = Claim(outputs, force=force, inputs=[*shots, *pipeline.input_files()])
    with notes(), progress_bar() as progress:
        profile = rgbw_isp.calibrate(
            dark=dark,
            flat=flat,
            chart=chart_raw,
            lights=light or (),
            shading=shading,
            pipeline=pipeline.configure(color_matrix={"chart": chart}) if chart else pipeline,
            progress=progress,
        )
    rgbw_isp.write_profile(output, profile, force=force)
    if report:
        from rgbw_isp.lab.report import report_page

        with claim.held(), atomic_write(report) as file:
            file.write(report_page(profile).encode(errors="replace"))
    print_figures(summarise(profile), as_json)


@with_pipeline(*PANELS)
def measure(
    pipeline: "Pipeline",
    raw: Annotated[Path, Argument(metavar="RAW")],
    edge: str | None = Option(
        None, metavar="LEFT,TOP,W,H", help="A box of the picture that one slanted edge crosses."
    ),
    plot: Path | None = Option(None, metavar="FILE", help="Also draw plots: .png, .svg or .pdf."),
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Measure sharpness on a slanted edge, and noise and colour on the ColorChecker at --chart."""
    import rgbw_isp
    from rgbw_isp.base.atomic import Claim, atomic_write

    form = plot and check_choice("plot format", _PLOT_FORMATS, plot.suffix.lower()[1:])
    claim = Claim(list(filter(None, [plot])), force=force, inputs=[raw, *pipeline.input_files()])
    # Here the chart is what is measured. A matrix fitted to it would hide the errors.
    chart = getattr(pipeline["color_matrix"], "chart", None) if "color_matrix" in pipeline else None
    if chart:
        pipeline = pipeline.configure(color_matrix={"chart": None})
    with notes(), progress_bar() as progress:
        figures = rgbw_isp.measure(raw, pipeline, edge=edge, chart=chart, progress=progress)
    if plot and form:
        from rgbw_isp.lab.plots import encoded, measurement_plot

        with claim.held(), atomic_write(plot) as file:
            file.write(encoded(measurement_plot(figures), form))
    print_figures(figures, as_json)
