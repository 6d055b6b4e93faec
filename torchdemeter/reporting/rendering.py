"""A page as one HTML file that needs nothing else."""

import base64
import gzip
import hashlib
import json
from dataclasses import asdict
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from torchdemeter.reporting.charts import split
from torchdemeter.reporting.page import Columns, Explorer, Page

_ASSETS = files(__package__) / "assets"
_CHART_DECIMALS = 6
_SORTING_DECIMALS = 5  # so that rows which look equal still sort in their true order


def template(name: str) -> jinja2.Template:
    """One of the assets. What is put into it stays text."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["packed_chart"] = lambda chart: _packed(_json(chart))
    return environment.from_string((_ASSETS / name).read_text("utf-8"))


def render(page: Page) -> str:
    """The same page always gives the same text."""
    style, script = ((_ASSETS / f"report.{kind}").read_text("utf-8") for kind in ("css", "js"))
    plotly, explorer = get_plotlyjs(), page.explorer
    return template("report.html").render(
        page=page,
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in page.record["settings"].items()},
        layout=_packed(_layout(explorer)),
        shared=_packed(_columns(explorer.shared, explorer)),
        views={name: _packed(_columns(view, explorer)) for name, view in explorer.views.items()},
        style=style,
        script=script,
        plotly=_packed(plotly),
        allowed_scripts=[_base64(hashlib.sha256(code.encode()).digest()) for code in (script, plotly)],
    )


def _layout(explorer: Explorer) -> str:
    groups = ("fields", "reagent_fields", "row_notes")
    fields = {group: [asdict(field) for field in getattr(explorer, group)] for group in groups}
    empty = split([], {"on_target": [], "seed": [], "other": []})
    return _json(fields | {"order": explorer.order, "doubt": explorer.doubt, "split": empty})


def _columns(columns: Columns, explorer: Explorer) -> str:
    digits = {field.key: field.digits for field in explorer.fields}
    members = []
    for key, column in columns.items():
        values = pd.Series(column)
        if digits.get(key) == "p":
            text = _json([float(f"{value:.5g}") if np.isfinite(value) else None for value in values])
        else:
            text = values.to_json(orient="values", double_precision=_SORTING_DECIMALS if key in digits else 2)
        members.append(f'"{key}":{text}')
    return f"{{{','.join(members)}}}"


def _json(value: Any) -> str:
    def plain(array: np.ndarray | np.generic) -> Any:
        if array.dtype.kind != "f":
            return array.tolist()
        return np.where(np.isfinite(array), array.astype(float).round(_CHART_DECIMALS), np.array(None)).tolist()

    return json.dumps(value, default=plain, allow_nan=False, separators=(",", ":"))


def _packed(text: str) -> str:
    """Compressed, and in base 64, where no label can end the element that holds it."""
    return _base64(gzip.compress(text.encode(), compresslevel=1, mtime=0))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
