"""Write the parts of the manual that come from the code: docs/api.md and docs/pipeline.svg."""

import inspect
import itertools
import re
from pathlib import Path

import rgbw_isp
from rgbw_isp import metrics, pipeline

DOCS = Path(__file__).parents[1] / "docs"
OPENING = """# API reference

Use this page to look up a public Python name. `python tools/generate_docs.py` makes it from the
docstrings, and the tests run its examples. They use `np`, `torch` and the names on this page, in a
folder that holds `raw.tiff`, `plain.tif`, `photo.png`, `raws/raw.tiff` and `photos/a.png`.
"""
ROWS = {"file samples": "#e8e8e8", "a raw mosaic": "#d9ead3", "sensor RGB": "#fce5cd"}
ROWS |= {"linear sRGB": "#cfe2f3", "an encoded image": "#ead1dc"}


def parameters(function):
    """Names and defaults only: how types print depends on the versions of other packages."""
    parts, starred = [], False
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.KEYWORD_ONLY and not starred:
            parts.append("*")
        starred |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "..." if callable(parameter.default) else repr(parameter.default)
        parts.append(stars + name + ("" if parameter.default is parameter.empty else f"={default}"))
    return ", ".join(part for part in parts if part != "self")


def call_form(name, value):
    if fields := getattr(value, "model_fields", None):
        keys = (k if f.is_required() else f"{k}={f.default!r}" for k, f in fields.items())
        return f"{name}({', '.join(key for key in keys if 'Kind.' not in key)})"
    if inspect.isclass(value) and (name in ("Frame", "Outcome") or "__init__" not in vars(value)):
        return name
    if name == "SensorProfile":
        return f"{name}(*, layout, white_response, noise, encoding, black, white)"
    return f"{name}({parameters(value.__init__ if inspect.isclass(value) else value)})"


def prose(value):
    examples = re.compile(r"^>>> .*?(?=\n\n|\Z)", re.S | re.M)
    return examples.sub(lambda found: f"```pycon\n{found[0]}\n```", inspect.cleandoc(value.__doc__))


def entry(name, value):
    parts = [f"### `{name}`", f"`{call_form(name, value)}`", prose(value)]
    if name in ("CFA", "Noise", "Pipeline", "Sensor"):
        for key, member in vars(value).items():
            member = getattr(value, key) if isinstance(member, classmethod) else member
            if inspect.isroutine(member) and not key.startswith("_") and member.__doc__:
                parts += [f"#### `{name}.{key}`", f"`{key}({parameters(member)})`", prose(member)]
    return "\n\n".join(parts) + "\n"


def public_names():
    """Each module's functions and classes, less those that an earlier module has too."""
    seen = set()
    for module in (rgbw_isp, pipeline, metrics):
        values = {name: getattr(module, name) for name in sorted(set(module.__all__) - seen)}
        seen |= set(values)
        own = {k: v for k, v in values.items() if inspect.isclass(v) or inspect.isfunction(v)}
        yield module.__name__, own


def api_reference():
    parts = [OPENING]
    for module, values in public_names():
        parts += [f"## `{module}`\n", *itertools.starmap(entry, values.items())]
    return "\n".join(parts)


def pipeline_picture():
    """One row for each kind of frame, holding the stages that give that kind."""
    rows, kind = {}, None
    for stage in rgbw_isp.Pipeline():
        kind = stage.produces or kind
        rows.setdefault(kind, []).append(stage.label)
    width, shapes = 170 + 140 * max(map(len, rows.values())), []
    for row, (kind, labels) in enumerate(rows.items()):
        y = 20 + 70 * row
        shapes.append(f'<text x="80" y="{y + 23}" font-style="italic">{kind}</text>')
        for column, label in enumerate(labels):
            x, path = 170 + 140 * column, "h18"
            if label == labels[-1]:
                x_next = -140 * column - 60
                path = f"h8 v35 h{x_next - 8} v15" if row + 1 < len(rows) else ""
            shapes.append(
                f'<rect x="{x}" y="{y}" width="120" height="36" rx="6" fill="{ROWS[kind]}"/>'
                f'<text x="{x + 60}" y="{y + 23}">{label}</text>'
                + f'<path d="M{x + 120} {y + 18} {path}" class="arrow"/>'
                * bool(path)
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{70 * len(rows) + 6}" '
        'font-family="sans-serif" font-size="14" text-anchor="middle">\n'
        "<style>.arrow { fill: none; stroke: #444; marker-end: url(#tip) }</style>\n"
        '<marker id="tip" markerWidth="8" markerHeight="8" refX="7" refY="4" orient="auto">'
        '<path d="M0 0 L8 4 L0 8 z" fill="#444"/></marker>\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


FILES = {"api.md": api_reference, "pipeline.svg": pipeline_picture}

if __name__ == "__main__":
    for name, make in FILES.items():
        (DOCS / name).write_text(make(), "utf-8")
