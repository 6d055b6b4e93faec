"""The quality of the sequenced samples, which `count` and `lfc` measured, in the report of a fit or a contrast."""

from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.samples import sample_table
from torchdemeter.reporting.charts import COLOURS, GREY, RED, Chart, chart, dots, literal, names_at
from torchdemeter.reporting.page import Explorer, Field, Gallery, Panel, table_section

_MOST_NAMED = 30
_FIELDS = (
    Field("sample", "Sample", searched=True),
    Field("problem", "Problem"),
    Field("batch", "Batch", searched=True),
    Field("group", "Replicate of", searched=True),
    Field("reads", "Reads", 0),
    Field("mapped_share", "Mapped", "%", "The share of its reads that match a reagent of the library."),
    Field("reads_per_reagent", "Reads per reagent", 0),
    Field("zero_share", "No reads", "%", "The share of the reagents that have no read."),
    Field("gini", "Gini", 2, "How uneven its counts are: 0 is even, and 1 is all reads in one reagent."),
    Field("replicate_correlation", "Agreement", 2, "Its mean correlation with its replicates."),
    Field("resembles", "Resembles", about="A sample of another group that it is more like than its own replicates."),
)


def sample_sections(record: dict[str, Any]) -> tuple[list[Explorer | Gallery], dict[str, pd.DataFrame]]:
    """The sections and their table; none if the record has nothing about samples."""
    table = sample_table(record)
    if table.empty:
        return [], {}
    sections: list[Explorer | Gallery] = [
        table_section("samples", "Samples", "Those with a problem come first.", table, _FIELDS)
    ]
    placed = table.dropna(subset=["pc1", "pc2"])
    if maps := {batch or "All samples": clusters(own) for batch, own in placed.groupby("batch")}:
        caption = (
            "The samples' first two principal components. Replicates, which are joined, should lie together. A sample "
            "among another group may have been swapped."
        )
        sections.append(Gallery("clusters", "Clusters", [Panel("How the samples cluster", caption, maps, wide=True)]))
    return sections, {"samples": table[[field.key for field in _FIELDS]]}


def clusters(samples: pd.DataFrame) -> Chart:
    """One batch's rows of `sample_table`, with each group's replicates joined at their centre."""
    groups = samples.groupby("group")
    few = len(groups) <= len(COLOURS)
    sets = dict(list(groups)) if few else dict(list(samples.groupby(np.where(samples["problem"] == "", "", "Problem"))))
    points = [
        dots(literal([name or "Samples"])[0], own["pc1"], own["pc2"], own["sample"], colour, 10 if few else 6)
        | {"hovertemplate": "%{text}<extra></extra>"}
        for (name, own), colour in zip(sets.items(), COLOURS if few else (COLOURS[0], RED), strict=False)
    ]
    joined = samples[samples["group"] != ""]
    x, y = (
        np.column_stack([joined[axis], joined.groupby("group")[axis].transform("mean"), joined[axis] * np.nan]).ravel()
        for axis in ("pc1", "pc2")
    )
    spokes = {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": {"color": GREY, "width": 1}}
    titles = (f"Component {n} ({samples[f'pc{n}_share'].iloc[0]:.0%} of the variance)" for n in (1, 2))
    named = samples if len(samples) <= _MOST_NAMED else samples[samples["problem"] != ""].head(_MOST_NAMED)
    labels = names_at(
        named["sample"], named[["pc1", "pc2"]].to_numpy(), np.ptp(samples[["pc1", "pc2"]].to_numpy(), axis=0)
    )
    traces = [spokes | {"showlegend": False, "hoverinfo": "skip"}, *points]
    return chart(next(titles), next(titles), traces, height=420, annotations=labels, yaxis={"scaleanchor": "x"})
