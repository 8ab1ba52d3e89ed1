"""A profile as one self-contained HTML page."""

import base64
from collections.abc import Iterator

import jinja2
import numpy as np
from matplotlib.figure import Figure

from rgbw_isp.calibration.profiles import gains_of
from rgbw_isp.color.chart import delta_e, reference_colors
from rgbw_isp.lab import plots
from rgbw_isp.lab.summary import summarise, table_rows
from rgbw_isp.model.profile import SensorProfile


def _figures(profile: SensorProfile) -> Iterator[tuple[str, Figure]]:
    for gain in gains_of(profile):
        if (gain.measured or {}).get("exposures"):
            at = f" at ISO {gain.iso:g}" if gain.iso else ""
            yield f"Photon transfer curve{at}", plots.transfer_plot(gain)
    if profile.defects is not None:
        yield "Defect map", plots.defect_plot(profile.defects)
    if profile.shading is not None and profile.size:
        shading = plots.shading_plot(profile.shading, profile.layout.used, profile.size)
        yield "Shading: the light as a share of the centre's", shading
    for chart in (profile.measured or {}).get("charts", ()):
        colors = np.array(chart["patches"])
        pairs = zip(delta_e(colors, reference_colors()), chart["usable"], strict=True)
        errors = [error if is_usable else None for error, is_usable in pairs]
        yield f"Chart patches of {chart['file']}", plots.patch_plot(colors, errors)


def report_page(profile: SensorProfile) -> str:
    loader = jinja2.PackageLoader("rgbw_isp.lab", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    pictures = [
        (title, base64.b64encode(plots.encoded(figure, "png")).decode())
        for title, figure in _figures(profile)
    ]
    return template.render(rows=table_rows(summarise(profile)), pictures=pictures)
