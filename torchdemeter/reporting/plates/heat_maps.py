"""Heat maps of plates. They show the fall in signal, which has the sign of the effects."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from torchdemeter.assays.arrayed.wells import COLUMNS, NAMES
from torchdemeter.io.grids import ROW_LETTERS
from torchdemeter.reporting.charts import INK, Chart, Trace, chart, from_columns, literal

Values = Literal["raw", "normalised"]
_WIDTH = 1000  # pixels
_LABEL = 14  # pixels that a row's or a column's label needs
_MARKS = {"negative": ("Negative control", "circle-open"), "positive": ("Positive control", "x-thin-open")}


def placed(wells: pd.DataFrame) -> pd.DataFrame:
    """The wells with their `row` and `column`, counted from 1, and `fall`, the negative of `normalised`."""
    row, column = np.divmod(pd.Index(NAMES).get_indexer(wells["well"]), COLUMNS)
    return wells.assign(row=row + 1, column=column + 1, fall=0 - wells["normalised"].round(3))


def one_plate(wells: pd.DataFrame) -> Chart:
    """An empty chart for any one plate of the `placed` wells, so that all have the same colours."""
    rows, columns = wells["row"].max(), wells["column"].max()
    side = min(_WIDTH / columns, 30)
    cells = _cells(wells["fall"], wells["role"], "normalised") | {"xgap": 1, "ygap": 1}
    cells["hovertemplate"] = "%{hovertext} %{text}: %{z}<extra></extra>"
    traces = [
        from_columns(cells, x="column", y="row", z="fall", text="reagent", hovertext="well"),
        *(from_columns(mark, {"role": role}, x="column", y="row") for role, mark in _marks(wells, side / 3)),
    ]
    axes, meta = _axes(np.zeros(1), np.zeros(1), rows, columns, 1), {"least_width": 18 * columns + 130}
    return chart("", "", traces, height=int(side * rows) + 90, showlegend=True, meta=meta, **axes)


def many_plates(wells: pd.DataFrame, values: Values, *, named: bool = True) -> Chart:
    """One sample's `placed` wells, as plates side by side. Raw readings are counted from their plate's median.

    Unless `named`, the wells' tooltips lack their reagents, which take most of the room.
    """
    plate, names = pd.factorize(wells["plate"])
    rows, columns, shown = wells["row"].max(), wells["column"].max(), wells["fall"]
    if values == "raw":
        medians = wells["reading"].where(wells["role"] == "sample").groupby(plate).transform("median").fillna(0)
        shown = (medians - wells["reading"]).round(3)
    across = min(int(np.ceil(np.sqrt(len(names)))) + 1, len(names), max(200 // columns, 1))
    width, height = columns + 1 + columns // 12, rows + 2 + rows // 8
    left, top = np.arange(len(names)) % across * width, np.arange(len(names)) // across * height
    x, y = left[plate] + wells["column"].to_numpy(), top[plate] + wells["row"].to_numpy()
    grid = np.full((top.max() + rows, left.max() + columns), np.nan)
    labels, plates = np.full(grid.shape, "", object), np.full(grid.shape, "", object)
    grid[y - 1, x - 1], labels[y - 1, x - 1] = (
        shown,
        literal(wells["well"] + " " + wells["reagent"]) if named else wells["well"],
    )
    plates[y - 1, x - 1] = plate_names(wells)

    side = min(_WIDTH / grid.shape[1], 28)
    cells = _cells(shown, wells["role"], values) | {"z": grid, "text": labels, "customdata": plates, "x0": 1, "y0": 1}
    marks = (
        mark | {"x": x[wells["role"] == role], "y": y[wells["role"] == role]}
        for role, mark in _marks(wells, side * 0.6)
    )
    style = {"xanchor": "left", "yanchor": "bottom", "showarrow": False, "borderpad": 0, "font": {"size": 11}}
    titles = [
        {"x": x + 0.5, "y": y + 0.5, "text": name, **style}
        for x, y, name in zip(left, top, literal(names.str[:20]), strict=True)
    ]
    axes = _axes(np.unique(left), np.unique(top), rows, columns, int(np.ceil(_LABEL / side)))
    axes["yaxis"]["range"][1] -= _LABEL / side
    axes["xaxis"]["side"] = "bottom"
    meta = {"least_width": int(0.9 * side * grid.shape[1])}
    pixels = int(max(side * (len(grid) + 2), 220)) + 80
    return chart("", "", [cells, *marks], annotations=titles, height=pixels, showlegend=True, meta=meta, **axes)


def plate_names(table: pd.DataFrame) -> pd.Series:
    return "Plate " + table["plate"] + " of sample " + table["sample"]


def _cells(shown: pd.Series, roles: pd.Series, values: Values) -> Trace:
    usual = shown[(roles == "sample") & shown.notna()].to_numpy()
    middle = float(np.median(usual)) if len(usual) else 0.0
    reach = (1.5 * float(np.quantile(np.abs(usual - middle), 0.98)) if len(usual) else 0.0) or 1.0
    title = {"text": f"Fall in {values} signal", "side": "right", "font": {"size": 12}}
    bar = {"thickness": 12, "len": 200, "lenmode": "pixels", "y": 1, "yanchor": "top", "outlinewidth": 0}
    return {
        "type": "heatmap",
        "zmin": middle - reach,
        "zmax": middle + reach,
        "colorscale": [[0, "#b2182b"], [0.25, "#ef8a62"], [0.5, "#eeeeee"], [0.75, "#67a9cf"], [1, "#2166ac"]],
        "colorbar": bar | {"title": title},
        "hoverongaps": False,
        "hovertemplate": "%{text}: %{z}<extra></extra>",
    }


def _marks(wells: pd.DataFrame, size: float) -> Iterator[tuple[str, Trace]]:
    for role, (name, symbol) in _MARKS.items():
        if (wells["role"] == role).any():
            marker = {"symbol": symbol, "size": size, "color": INK, "line": {"width": min(size / 5, 1.5)}}
            yield role, {"type": "scatter", "mode": "markers", "name": name, "marker": marker, "hoverinfo": "skip"}


def _axes(lefts: np.ndarray, tops: np.ndarray, rows: int, columns: int, step: int) -> dict[str, Any]:
    """Labels for every `step`th row and column of the plates that start at `lefts` and `tops`."""
    of_rows, of_columns = np.arange(0, rows, step), np.arange(0, columns, step + step // 2)
    style = {"showgrid": False, "constrain": "domain", "tickfont": {"size": 10}, "tickangle": 0}
    x = {
        "tickvals": (lefts[:, None] + of_columns + 1).ravel(),
        "ticktext": [str(column + 1) for column in of_columns] * len(lefts),
        "range": [0.5, lefts.max() + columns + 0.5],
    }
    y = {
        "tickvals": (tops[:, None] + of_rows + 1).ravel(),
        "ticktext": [f"{ROW_LETTERS[row]} " for row in of_rows] * len(tops),
        "range": [tops.max() + rows + 0.5, 0.5],
    }
    return {"xaxis": style | x, "yaxis": style | y | {"scaleanchor": "x", "constraintoward": "top"}}
