"""What a report holds, whichever command it is for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.reporting.charts import Chart

MOST_VALUES = 2_500_000  # in the views of one page


@dataclass(frozen=True)
class Panel:
    """A figure. The reader chooses among several `charts` by their names."""

    title: str
    caption: str
    charts: dict[str, Chart]
    wide: bool = False


@dataclass(frozen=True)
class Field:
    """A column of a table. A number has `digits` decimals, or with "p" two significant digits."""

    key: str
    title: str
    digits: int | Literal["p"] | None = None


Columns = dict[str, np.ndarray | pd.Series]


@dataclass(frozen=True)
class Explorer:
    """The searchable table, and the reagents of the chosen row.

    A view is one cell line's or contrast's columns, which add to the `shared` ones. Those of reagents are as long
    as each other, and have each one's `reagent`, its `row` of the table, and the parts that `charts.split` takes.
    """

    title: str
    caption: str
    fields: Sequence[Field]
    order: str  # the key that sorts it at first; rows are left in their order by ""
    shared: Columns
    views: dict[str, Columns]
    reagent_caption: str = ""
    reagent_fields: Sequence[Field] = ()
    row_notes: Sequence[Field] = ()
    doubt: str = ""  # the key of a text that, until the reader sorts, puts its row last


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    verdict: Verdict
    panels: list[Panel]
    explorer: Explorer
    methods: str
    references: list[str]
    record: dict[str, Any]  # with the version, settings, inputs and notes
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
