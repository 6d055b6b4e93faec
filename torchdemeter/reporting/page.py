"""What a report holds, whichever command it is for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from torchdemeter.reporting.charts import Chart

Level = Literal["poor", "caution", "unchecked", "good", "fact"]
HEADLINES: dict[Level, str] = {
    "poor": "The data look poor. Do not rely on these results.",
    "caution": "Use these results with care.",
    "unchecked": "No fault was found, but the main check of quality could not be made.",
    "good": "The data look good.",
}
MOST_VALUES = 2_500_000  # in the views of one page


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str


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
    findings: list[Finding]
    panels: list[Panel]
    explorer: Explorer
    methods: str
    references: list[str]
    record: dict[str, Any]  # with the version, settings, inputs and notes
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def level(self) -> Level:
        """The worst of the findings."""
        found = {finding.level for finding in self.findings}
        return next((level for level in HEADLINES if level in found), "unchecked")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def listed(labels: Iterable[object], most: int = 5) -> str:
    names = [str(label) for label in labels]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def faults(level: Level, text: str, labels: Iterable[object]) -> list[Finding]:
    """A finding that names `labels` after `text`, if there are any."""
    names = listed(labels)
    return [Finding(level, f"{text}: {names}.")] if names else []
