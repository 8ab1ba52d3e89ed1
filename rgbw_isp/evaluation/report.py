"""Results as CSV, JSON, and one self-contained HTML page."""

import csv
import io
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from rgbw_isp.base.atomic import atomic_write
from rgbw_isp.evaluation.pictures import ERROR_GAIN
from rgbw_isp.evaluation.result import Result, summarise
from rgbw_isp.metrics.scores import format_score, json_safe

FILES = ("results.csv", "results.json", "report.html")


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _csv(results: Sequence[Result]) -> str:
    text, rows = io.StringIO(), [result.row() for result in results]
    csv.writer(text).writerows(
        [list(rows[0]), *([_as_text(cell) for cell in row.values()] for row in rows)]
    )
    return "\ufeff" + text.getvalue()


def _json(results: Sequence[Result]) -> str:
    tables = {"means": summarise(results), "images": [result.row() for result in results]}
    return json.dumps(
        {name: [json_safe(row) for row in rows] for name, rows in tables.items()}, indent=1
    )


def _html(results: Sequence[Result], explanation: str, figures: dict[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rgbw_isp.evaluation", "."), autoescape=True
    )
    sections: dict[tuple[str, str], list[list[Result]]] = {}
    for (cfa, noise, _), group in itertools.groupby(results, lambda r: (r.cfa, r.noise, r.image)):
        sections.setdefault((cfa, noise), []).append(list(group))
    template = environment.get_template("report.html")
    return template.render(
        means=summarise(results),
        sections=sections,
        show=format_score,
        gain=ERROR_GAIN,
        explanation=explanation,
        figures=figures,
    )


def write_files(
    folder: Path, results: Sequence[Result], explanation: str, figures: dict[str, str]
) -> None:
    texts = _csv(results), _json(results), _html(results, explanation, figures)
    for name, text in zip(FILES, texts, strict=True):
        with atomic_write(folder / name) as file:
            file.write(text.encode(errors="replace"))
