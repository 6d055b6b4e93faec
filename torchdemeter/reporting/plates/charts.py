"""The charts of an arrayed screen."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.reporting import charts
from torchdemeter.reporting.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    RED,
    Chart,
    chart,
    cloud,
    curve,
    guide,
    histogram,
    opens,
)
from torchdemeter.reporting.plates.heat_maps import Values, many_plates, placed, plate_names
from torchdemeter.results.plate_hits import PlateHits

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
    """Heat maps of the fall in signal on the plates of one sample, by default the first."""
    _require_plates(result)
    if values not in ("raw", "normalised"):
        raise InputError(f"There are no values {values!r}. Choose raw or normalised.")
    wells = result.wells
    for column, names in ("sample", [wells["sample"].iloc[0] if sample is None else sample]), ("plate", plates):
        if names is not None:
            wells = wells[wells[column].isin(checked_names(wells[column], names))]
    return many_plates(placed(wells), values)


def checked_names(column: pd.Series, names: Sequence[str]) -> list[str]:
    known, wanted = column.unique().tolist(), [str(name) for name in names]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"There is no {column.name} {some(unknown)}. Choose from {some(known, 20)}.")
    return wanted


def edge_effects(result: PlateHits) -> Chart:
    """How much further the signal falls at each plate's edge than inside it, before and after normalising."""
    _require_plates(result)
    table = result.plate_quality
    values = {"As read": (-table["edge_effect"], GREY), "Normalised": (-table["edge_effect_left"], BLUE)}
    return _by_plate(table, "Fall in signal at the edge", values)


def plate_controls(result: PlateHits) -> Chart:
    """Each plate's Z', or with too few control wells for that, how much further its positive controls fall."""
    table = result.plate_quality
    if table["control_gap"].isna().all():
        raise InputError(
            "No plate has both positive and negative control wells. Name them with --positive and --negative."
        )
    if table["z_prime"].notna().any():
        return _by_plate(table, "Z'", {"Z'": (table["z_prime"].clip(lower=-2), BLUE)})
    return _by_plate(table, "Fall from negative to positive controls", {"Gap": (-table["control_gap"], BLUE)})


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
    return chart("Unshrunk effect", "Effect", [*points, equal], meta=opens("hits", "reagent", "Reagents"))


def _by_plate(table: pd.DataFrame, title: str, values: dict[str, tuple[pd.Series, str]]) -> Chart:
    labels = plate_names(table)
    points = (
        charts.dots(name, table.index, column, labels, colour, 6) | {"customdata": labels.to_numpy()}
        for name, (column, colour) in values.items()
    )
    middles = table.index.to_series().groupby(table["sample"], sort=False).median()
    axis = charts.named_ticks(middles.index) | {"tickvals": middles.tolist(), "range": None, "showgrid": False}
    return chart("Plates, by sample", title, points, xaxis=axis, shapes=[guide("y", 0)], meta=opens("plates", "name"))
