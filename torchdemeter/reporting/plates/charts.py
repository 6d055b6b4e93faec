"""The charts of an arrayed screen."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
import pandas as pd

from torchdemeter.assays.arrayed.wells import COLUMNS, NAMES
from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.reporting import charts
from torchdemeter.reporting.charts import BLUE, GREEN, GREY, INK, RED, Chart, chart, cloud, curve, guide, histogram
from torchdemeter.results.plate_hits import PlateHits

Values = Literal["raw", "normalised"]
_WIDTH = 1050  # pixels
_ROLES = {"negative": ("Negative controls", BLUE), "positive": ("Positive controls", GREEN)}


def has_plates(result: PlateHits) -> bool:
    """Whether the input was raw wells, and not a matrix."""
    return not result.plate_quality.empty


def _require_plates(result: PlateHits) -> None:
    if not has_plates(result):
        raise InputError("These results are from a matrix, which has no plates. Give raw wells to see them.")


def plate_maps(
    result: PlateHits, sample: str | None = None, *, values: Values = "normalised", plates: Sequence[str] | None = None
) -> Chart:
    """Heat maps of the plates of one sample, by default the first. Raw readings are less their plate's median."""
    _require_plates(result)
    if values not in ("raw", "normalised"):
        raise InputError(f"There are no values {values!r}. Choose raw or normalised.")
    wells = result.wells
    for column, names in ("sample", [wells["sample"].iloc[0] if sample is None else sample]), ("plate", plates):
        if names is not None:
            wells = wells[wells[column].isin(checked_names(wells[column], names))]
    return heat_maps(wells, values)


def checked_names(column: pd.Series, names: Sequence[str]) -> list[str]:
    known, wanted = column.unique().tolist(), [str(name) for name in names]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"There is no {column.name} {some(unknown)}. Choose from {some(known, 20)}.")
    return wanted


def heat_maps(wells: pd.DataFrame, values: Values) -> Chart:
    """One sample's plates, side by side in one grid with gaps between them."""
    plate, names = pd.factorize(wells["plate"])
    row, column = np.divmod(pd.Index(NAMES).get_indexer(wells["well"]), COLUMNS)
    shown, of_reagents = wells["normalised"], wells["role"] == "sample"
    if values == "raw":
        shown = wells["reading"] - wells["reading"].where(of_reagents).groupby(plate).transform("median").fillna(0)
    across = min(int(np.ceil(np.sqrt(len(names)))) + 1, len(names), max(200 // (column.max() + 1), 1))
    width, height = column.max() + 2 + column.max() // 12, row.max() + 3 + row.max() // 8
    left, top = np.arange(len(names)) % across * width, np.arange(len(names)) // across * height
    grid = np.full((top.max() + row.max() + 1, left.max() + column.max() + 1), np.nan)
    labels, place = np.full(grid.shape, "", object), (top[plate] + row, left[plate] + column)
    grid[place], labels[place] = shown.round(3), charts.literal(wells["well"] + " " + wells["reagent"])

    usual = shown[of_reagents & shown.notna()].to_numpy()
    middle = float(np.median(usual)) if len(usual) else 0.0
    reach = (1.5 * float(np.quantile(np.abs(usual - middle), 0.98)) if len(usual) else 0.0) or 1.0
    cells = {
        "type": "heatmap",
        "z": grid,
        "text": labels,
        "zmin": middle - reach,
        "zmax": middle + reach,
        "colorscale": [[0, "#053061"], [0.25, "#4393c3"], [0.5, "#eeeeee"], [0.75, "#d6604d"], [1, "#67001f"]],
        "colorbar": {"thickness": 12, "len": 200, "lenmode": "pixels", "y": 1, "yanchor": "top", "outlinewidth": 0},
        "hoverongaps": False,
        "hovertemplate": "%{text}: %{z}<extra></extra>",
    }
    style = {"xanchor": "left", "yanchor": "bottom", "showarrow": False, "borderpad": 0, "font": {"size": 11}}
    titles = [
        {"x": x - 0.5, "y": y - 0.5, "text": name, **style}
        for x, y, name in zip(left, top, charts.literal(names.str[:20]), strict=True)
    ]
    axes = {
        "xaxis": {"visible": False, "constrain": "domain", "constraintoward": "left"},
        "yaxis": {"visible": False, "autorange": "reversed", "scaleanchor": "x", "constrain": "domain"},
    }
    pixels = min(_WIDTH / grid.shape[1], 28) * (len(grid) + 2)
    return chart("", "", [cells], annotations=titles, height=int(max(pixels, 220)) + 60, **axes)


def edge_effects(result: PlateHits) -> Chart:
    """Each plate's edge effect, before and after normalising."""
    _require_plates(result)
    return _by_plate(
        result, "Edge less inner wells", {"edge_effect": ("As read", GREY), "edge_effect_left": ("Normalised", BLUE)}
    )


def plate_controls(result: PlateHits) -> Chart:
    """Each plate's Z', or where that needs more control wells than there are, the gap between its controls."""
    if result.plate_quality["control_gap"].isna().all():
        raise InputError(
            "No plate has both positive and negative control wells. Name them with --positive and --negative."
        )
    if result.plate_quality["z_prime"].notna().any():
        drawn = _by_plate(result, "Z'", {"z_prime": ("Z'", BLUE)})
        drawn["data"][0]["y"] = drawn["data"][0]["y"].clip(min=-2)
        return drawn
    return _by_plate(result, "Positive less negative controls", {"control_gap": ("Gap", BLUE)})


def prior(result: PlateHits) -> Chart:
    """The fitted prior of the effect, over the distribution of the unshrunk effects."""
    fitted, raw = result.record["priors"]["effect"], result.hits["raw_effect"].dropna()
    weights, means, sds = (np.array(fitted[name]) for name in ("weights", "means", "sds"))
    edges = np.histogram_bin_edges(raw, 80)
    below = np.vectorize(NormalDist().cdf)((edges[:, None] - means + fitted["baseline"]) / sds.clip(1e-12))
    shares = 100 * np.diff(below @ weights)
    steps = curve("Fitted prior", (edges[1:] + edges[:-1]) / 2, shares, RED, shape="hvh")
    # A spike would dwarf the tails, where the hits are.
    lowest = np.log10(50 / len(raw))
    axis = {"type": "log", "range": [min(lowest, 0), 2], "dtick": 1}
    return chart("Effect", "% of reagents", [histogram("Unshrunk effects", raw, edges, GREY), steps], yaxis=axis)


def shrinkage(result: PlateHits) -> Chart:
    """Each reagent's and control well's effect against its unshrunk one, with the hits in colour."""
    hits, controls = result.hits, result.controls
    called = hits["call"] != ""
    groups = [("Reagents", hits[~called], GREY), ("Hits", hits[called], RED)]
    groups += [(name, controls[controls["role"] == role], colour) for role, (name, colour) in _ROLES.items()]
    points = [
        cloud(name, group["raw_effect"], group["effect"], group["reagent"], colour)
        for name, group, colour in groups
        if len(group)
    ]
    ends = [hits["raw_effect"].min(), hits["raw_effect"].max()]
    equal = curve("", ends, ends, INK, width=1, dash="dot") | {"showlegend": False, "hoverinfo": "skip"}
    return chart("Unshrunk effect", "Effect", [*points, equal])


def _by_plate(result: PlateHits, title: str, columns: dict[str, tuple[str, str]]) -> Chart:
    table = result.plate_quality.reset_index(drop=True)
    labels = "Plate " + table["plate"] + " of " + table["sample"]
    points = (charts.dots(name, table.index, table[key], labels, colour, 6) for key, (name, colour) in columns.items())
    middles = table.index.to_series().groupby(table["sample"], sort=False).median()
    axis = charts.named_ticks(middles.index) | {"tickvals": middles.tolist(), "range": None, "showgrid": False}
    return chart("Plates, by sample", title, points, xaxis=axis, shapes=[guide("y", 0)])
