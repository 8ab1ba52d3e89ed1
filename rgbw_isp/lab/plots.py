"""The pictures in a calibration's report, and the plots of a measurement."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rgbw_isp.color.chart import reference_colors
from rgbw_isp.color.spaces import encode_srgb
from rgbw_isp.model.layouts import FILTER_LETTERS
from rgbw_isp.model.profile import SensorProfile

_INKS = dict(
    zip(
        FILTER_LETTERS,
        ["#d62728", "#2ca02c", "#1f77b4", "#555", "c", "m", "y", "#8c564b"],
        strict=True,
    )
)
_MOST_DEFECTS_DRAWN = 50_000


def encoded(figure: Figure, form: str) -> bytes:
    stored = io.BytesIO()
    figure.savefig(stored, format=form, dpi=110)
    return stored.getvalue()


def _figure(columns: int, rows: int = 1, width: float = 5.5) -> tuple[Figure, list[Axes]]:
    figure = Figure((width * columns, 0.73 * width * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def transfer_plot(gain: SensorProfile) -> Figure:
    figure, (axes,) = _figure(1, width=7)
    top = 0.0
    for letter, points in (gain.measured or {})["transfer_curve"].items():
        signals, variances = np.reshape(points, (-1, 2)).T
        axes.plot(signals, variances, "o", color=_INKS[letter], label=letter, markersize=4)
        top = max(top, signals.max(initial=0))
    if gain.counts_per_electron is not None and gain.read_noise is not None:
        ends = np.array([0, top])
        line = np.mean(gain.read_noise**2) + gain.counts_per_electron.mean() * ends
        axes.plot(ends, line, "k-", linewidth=0.7, label="fit")
    axes.set(xlabel="signal above black (counts)", ylabel="temporal variance (counts²)")
    axes.legend()
    axes.grid(alpha=0.3)
    return figure


def defect_plot(defects: np.ndarray) -> Figure:
    figure, (axes,) = _figure(1, width=7)
    sites = np.flatnonzero(defects)
    rows, columns = np.divmod(sites[:: len(sites) // _MOST_DEFECTS_DRAWN + 1], defects.shape[1])
    axes.plot(columns, rows, "s", color="#d62728", markersize=2 if len(sites) < 2000 else 0.5)
    axes.set(xlim=(-0.5, defects.shape[1] - 0.5), ylim=(len(defects) - 0.5, -0.5), aspect="equal")
    axes.set(xlabel="column", ylabel="row")
    return figure


def shading_plot(shading: np.ndarray, used: Sequence[int], size: tuple[int, int]) -> Figure:
    figure, panels = _figure(len(used), width=3.2)
    light = 1 / shading.take(used, 2, mode="clip")
    for number, (axes, index) in enumerate(zip(panels, used, strict=True)):
        image = axes.imshow(
            light[..., number],
            extent=(0, size[0], size[1], 0),
            interpolation="bilinear",
            vmin=light.min(),
            vmax=light.max(),
        )
        axes.set(title=f"{FILTER_LETTERS[index]}: least {light[..., number].min():.2f}")
        axes.set(xticks=[], yticks=[])
    figure.colorbar(image, ax=panels)
    return figure


def _draw_patches(axes: Axes, colors: np.ndarray, errors: Sequence[float | None]) -> None:
    """Each measured colour, with the chart's own colour in its middle."""
    picture = np.zeros((4, 12, 6, 12, 3))
    picture[:, 1:-1, :, 1:-1] = colors.reshape(4, 1, 6, 1, 3)
    picture[:, 3:7, :, 4:8] = reference_colors().reshape(4, 1, 6, 1, 3)
    axes.imshow(encode_srgb(picture.clip(0, 1)).reshape(48, 72, 3), extent=(0, 6, 4, 0))
    for number, (color, error) in enumerate(zip(colors, errors, strict=True)):
        ink = "black" if color @ (0.2, 0.7, 0.1) > 0.2 else "white"
        text = "clipped" if error is None else f"{error:.1f}"
        axes.text(number % 6 + 0.5, number // 6 + 0.82, text, color=ink, ha="center", size=8)
    axes.set(title="Measured, with the reference inside, and dE2000", xticks=[], yticks=[])


def patch_plot(colors: np.ndarray, errors: Sequence[float | None]) -> Figure:
    figure, (axes,) = _figure(1, width=7)
    _draw_patches(axes, colors, errors)
    return figure


def _draw_edge(spectrum: Axes, profile: Axes, figures: Mapping[str, Any]) -> None:
    spectrum.plot(figures["mtf"]["frequency"], figures["mtf"]["value"])
    spectrum.axvline(0.5, color="grey", linestyle=":", label="Nyquist")
    if mtf50 := figures["mtf50"]:
        spectrum.plot(mtf50, 0.5, "o", label=f"MTF50 {mtf50:.3f}")
    spectrum.set(title="MTF", xlabel="cycles a pixel", xlim=(0, 0.75))
    spectrum.set_ylim(0, 1.05 * max(figures["mtf"]["value"][:51]))
    spectrum.legend()
    profile.plot(figures["edge_profile"]["distance"], figures["edge_profile"]["level"])
    profile.set(title="Edge profile", xlabel="pixels from the edge", ylabel="luminance")


def _draw_chart(colors: Axes, noise: Axes, patches: Sequence[Mapping[str, Any]]) -> None:
    _draw_patches(colors, np.array([p["rgb"] for p in patches]), [p["delta_e"] for p in patches])
    ratios = np.array([patch["snr_db"] for patch in patches[18:]], float)
    noise.semilogx(reference_colors()[18:, 1], ratios, "o-")
    noise.set(title="SNR of the grey patches", xlabel="reflectance", ylabel="dB")
    noise.grid(alpha=0.3, which="both")


def measurement_plot(figures: Mapping[str, Any]) -> Figure:
    """Of what `measure` gives."""
    figure, panels = _figure(2, ("mtf" in figures) + ("patches" in figures))
    if "mtf" in figures:
        _draw_edge(panels[0], panels[1], figures)
    if "patches" in figures:
        _draw_chart(panels[-2], panels[-1], figures["patches"])
    return figure
