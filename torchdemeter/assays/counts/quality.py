"""The quality of samples, on its way from `count` and `lfc` to the reports of `fit` and `contrast`.

It is a dict of JSON: `samples` and `swaps`, each a table as lists by column, with None for what is not known.
Files carry it in the tables beside them, and DataFrames in their `attrs`.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.abundance import log_cpm
from torchdemeter.assays.counts.likeness import SWAPS, Likeness
from torchdemeter.assays.counts.replicates import SAMPLE_QUALITY, agreement, depth
from torchdemeter.assays.counts.table import Counts
from torchdemeter.assays.reads.summary import MAPPING_SUMMARY, beside_counts
from torchdemeter.assays.sample_groups import Sample
from torchdemeter.assays.samples import SampleSheet
from torchdemeter.errors import InputError
from torchdemeter.io.csv_output import table_of
from torchdemeter.io.schemas import TableFormat
from torchdemeter.io.tables import Source, read_table

QUALITY_FOLDER = "quality"
_COMPONENTS = ["pc1", "pc2", "pc1_share", "pc2_share"]
_REPORTED = [
    *("batch", "sample", "group", "reads", "mapped_share", "reads_per_reagent", "zero_share", "gini"),
    *("replicate_correlation", *_COMPONENTS),
]


def batch_file(batch: str, stem: str = "lfc") -> str:
    safe = re.sub(r"[^\w.+-]+", "_", batch)[:50]
    return f"{stem}_{safe}.csv" if batch else f"{stem}.csv"


def attach(frame: pd.DataFrame, **tables: pd.DataFrame) -> None:
    """Let a DataFrame carry the tables that would lie beside its file. As text, they cost pandas nothing to copy."""
    frame.attrs["quality"] = json.dumps({name: _lists(table) for name, table in tables.items()})


def mapped_shares(source: Source, counts: Counts) -> dict[str, float]:
    """Each sample's mapping rate, if `count` made this table and the sample still has the reads that it mapped."""
    path = None if isinstance(source, pd.DataFrame) else beside_counts(Path(source), "summary")
    lanes = _companion(source, path, "summary", MAPPING_SUMMARY).groupby("sample")[["reads", "mapped"]].sum()
    own = lanes.reindex(counts.samples).astype(float)
    return dict((own.mapped / own.reads)[own.mapped == np.nansum(counts.values, axis=1)])


def find_sample_quality(matrices: Iterable[tuple[Source, Collection[str]]]) -> dict[str, Any] | None:
    """What `lfc` found of the samples behind each matrix of fold changes, given with its screens."""
    samples, swaps = [], []
    for source, screens in matrices:
        path = None if isinstance(source, pd.DataFrame) else Path(source)
        own, swapped = (
            _companion(source, path and path.parent / QUALITY_FOLDER / f"{name}.csv", name, layout)
            for name, layout in (("samples", SAMPLE_QUALITY), ("swaps", SWAPS))
        )
        if path:
            own = own[own.batch.map(batch_file) == path.name.removesuffix(".gz")]
        if own.screen.isin(screens).any():
            own = own[own.screen.isin([*screens, ""])]
            samples.append(own.assign(group=own.group.where(own.group.notna(), own.screen.replace("", "reference"))))
            swaps += swapped[swapped.batch.isin(own.batch) & swapped["sample"].isin(own["sample"])].to_numpy().tolist()
    return _quality(pd.concat(samples), table_of(SWAPS, swaps), "fold changes") if samples else None


def measure_sample_quality(
    counts: Counts, groups: Mapping[str, str], source: Source, sheet: SampleSheet | None = None
) -> dict[str, Any]:
    """The same of a table's samples, of which those in one group are replicates. The sheet says which are paired."""
    names = list(groups)
    values, labels = counts.values[pd.Index(counts.samples).get_indexer(names)], list(groups.values())
    table = pd.DataFrame({"batch": "", "sample": names, "group": labels})
    if counts.kind == "counts":
        values = values[:, (values > 0).any(axis=0)]
        table[["reads", "reads_per_reagent", "zeros", "zero_share", "gini", "log_gini"]] = list(map(depth, values))
        table["mapped_share"] = table["sample"].map(mapped_shares(source, counts))
        values = log_cpm(values)
    for rows in table.groupby("group").indices.values():
        table.loc[rows, "replicate_correlation"] = agreement(values[rows])
    likeness = Likeness(values)
    table[_COMPONENTS] = likeness.components()
    samples = [sheet.named[name] if sheet else Sample(name, "", "", "", "", "", "", ()) for name in names]
    swaps = [("", *row) for row in likeness.swaps(samples, labels, np.array([each.is_start for each in samples]))]
    return _quality(table, table_of(SWAPS, swaps), "log abundances")


def _companion(source: Source, path: Path | None, name: str, layout: TableFormat) -> pd.DataFrame:
    """A table that came with `source`. It has no rows if it is absent, or is another program's."""
    columns: Mapping[str, Any] = {}
    if isinstance(source, pd.DataFrame):
        with suppress(TypeError, ValueError, LookupError):
            columns = json.loads(source.attrs["quality"])[name]
    elif path:
        with suppress(InputError):
            columns = read_table(path, layout).columns
    kinds = {column.name: object if column.kind == "text" else float for column in layout.columns}
    return pd.DataFrame(columns).reindex(columns=list(kinds)).astype(kinds)


def _quality(samples: pd.DataFrame, swaps: pd.DataFrame, correlated: str) -> dict[str, Any]:
    return {"samples": _lists(samples.reindex(columns=_REPORTED)), "swaps": _lists(swaps), "correlated": correlated}


def _lists(table: pd.DataFrame) -> dict[str, list[Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("list")
