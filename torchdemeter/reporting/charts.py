"""Charts as the dictionaries that Plotly draws. Plain dictionaries spare a report the cost of Plotly's classes."""

import html
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Chart: TypeAlias = dict[str, Any]
Trace: TypeAlias = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, RED, GREEN, GREY, INK = "#0072b2", "#e69f00", "#d55e00", "#009e73", "#a9b1ba", "#1f2933"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", INK)
MOST_TICKS = 40
_LONGEST_TICK = 24


def chart(x: str, y: str, traces: Iterable[Trace], **layout: Any) -> Chart:
    """`x` and `y` are the axes' titles. `xaxis` and `yaxis` in `layout` add to the usual style of the axes."""
    for axis, title in ("xaxis", x), ("yaxis", y):
        style = {"title": {"text": title, "standoff": 8}, "automargin": True, "gridcolor": "#eceff2", "zeroline": False}
        layout[axis] = style | layout.get(axis, {})
    usual = {
        "height": 350,
        "margin": {"l": 10, "r": 10, "t": 50, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "plot_bgcolor": "white",
        "hovermode": "closest",
    }
    return {"data": list(traces), "layout": usual | layout}


def literal(labels: Iterable[object]) -> list[str]:
    """Labels that Plotly shows as they are. It would otherwise read tags as markup, and `$` as TeX."""
    return [html.escape(str(label), quote=False).replace("$", "&#36;") for label in labels]


def dots(name: str, x: ArrayLike, y: ArrayLike, labels: Iterable[object], colour: str, size: float = 7) -> Trace:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": np.asarray(x),
        "y": np.asarray(y),
        "text": literal(labels),
        "marker": {"color": colour, "size": size, "opacity": 0.8},
        "hovertemplate": "%{text}: %{y:.3g}<extra></extra>",
    }


def cloud(name: str, x: ArrayLike, y: ArrayLike, labels: ArrayLike, colour: str) -> Trace:
    """A scatter of any number of points. Of those that would be drawn on top of each other, the first is kept."""
    points = np.column_stack([x, y]).astype(float)
    kept = np.flatnonzero(np.isfinite(points).all(1))
    if len(kept) > 2000:
        cells = np.floor(90 * (points[kept] - points[kept].min(0)) / np.ptp(points[kept], axis=0).clip(1e-12))
        kept = kept[np.sort(np.unique(cells @ [128, 1], return_index=True)[1])]
    names = np.asarray(labels, object)[kept]
    trace = dots(name, points[kept, 0], points[kept, 1], names, colour, size=5)
    return trace | {"customdata": names, "hovertemplate": "%{text}: %{x:.3g}, %{y:.3g}<extra></extra>"}


def curve(name: str, x: ArrayLike, y: ArrayLike, colour: str, **line: Any) -> Trace:
    points = {"x": np.asarray(x), "y": np.asarray(y)}
    return {"type": "scatter", "mode": "lines", "name": name, "line": {"color": colour, **line}, **points}


def histogram(name: str, values: ArrayLike, edges: np.ndarray, colour: str) -> Trace:
    """Bars of the percentage of the finite `values` between even `edges`."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    return {
        "type": "bar",
        "name": name,
        "x": (edges[1:] + edges[:-1]) / 2,
        "y": 100 * np.histogram(finite, edges)[0] / max(len(finite), 1),
        "width": float(edges[1] - edges[0]),
        "marker": {"color": colour, "opacity": 0.65},
        "hovertemplate": "%{x:.3g}: %{y:.3g}%<extra></extra>",
    }


def guide(axis: Literal["x", "y"], value: float) -> dict[str, Any]:
    """A dotted line across the whole chart, for `shapes`."""
    across = "y" if axis == "x" else "x"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{across}0": 0, f"{across}1": 1, f"{across}ref": "paper"}
    return {"type": "line", "line": {"color": INK, "width": 1, "dash": "dot"}, **ends}


def named_ticks(labels: Iterable[object]) -> dict[str, Any]:
    """An axis whose places 0, 1, ... have these names. Too many to read are left to the points' tooltips."""
    names = [str(label) for label in labels]
    if len(names) > MOST_TICKS:
        return {"showticklabels": False, "showgrid": False}
    short = literal(name if len(name) <= _LONGEST_TICK else f"{name[: _LONGEST_TICK - 1]}…" for name in names)
    return {"tickvals": list(range(len(names))), "ticktext": short, "range": [-0.6, len(names) - 0.4]}


def names_at(labels: Iterable[object], places: np.ndarray, span: np.ndarray) -> list[dict[str, Any]]:
    """`annotations` above `places` [labels, 2], for those that have room in a chart of this `span`. The first wins."""
    room, taken, names = span / [12, 22], np.empty((0, 2)), []
    for name, place in zip(literal(str(label)[:_LONGEST_TICK] for label in labels), places, strict=True):
        if (np.abs(place - taken) > room).any(1).all():
            taken = np.vstack([taken, place])
            style = {"showarrow": False, "yshift": 12, "font": {"size": 11}}
            names.append({"x": place[0], "y": place[1], "text": name, **style})
    return names


def opens(section: str, key: str, view: str = "") -> dict[str, Any]:
    """A chart's `meta`: on the page, a click on a point chooses the row whose `key` is the point's `customdata`."""
    return {"opens": {"explorer": section, "key": key, "view": view}}


def from_columns(trace: Trace, where: dict[str, Any] | None = None, **columns: str) -> Trace:
    """A trace that `filled` gives the named columns, of the rows that have the values `where`."""
    return trace | {"meta": {"columns": columns, "where": where or {}}}


def filled(empty: Chart, rows: pd.DataFrame) -> Chart:
    """A chart of traces `from_columns`, with their data. The page does the same for the row that its reader chooses."""
    traces = []
    for trace in empty["data"]:
        columns = {name: rows[key] for name, key in trace["meta"]["columns"].items()}
        traces.append(
            trace | {name: own.to_numpy() if own.dtype.kind == "f" else literal(own) for name, own in columns.items()}
        )
    layout = empty["layout"]
    return {"data": traces, "layout": layout | {"height": layout["height"] + layout["meta"]["row_height"] * len(rows)}}
