"""What a report holds, whichever command it is for. The scripts in assets/ read these classes as JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.reporting.charts import Chart

MOST_BYTES = 11_000_000  # of the tables that can be cut short, so that a page can be mailed


@dataclass(frozen=True)
class Panel:
    """A figure. The reader chooses among several `charts` by their names."""

    title: str
    caption: str
    charts: dict[str, Chart]
    wide: bool = False


@dataclass(frozen=True)
class Gallery:
    """A section of figures."""

    id: str
    title: str
    panels: Sequence[Panel]
    advice: str = ""  # for whoever runs the analysis


@dataclass(frozen=True)
class Field:
    """A column as shown. A number has `digits` decimals; "p" is a rate, to two significant digits, and "%" a share."""

    key: str
    title: str
    digits: int | Literal["p", "%"] | None = None
    about: str = ""
    searched: bool = False


@dataclass(frozen=True)
class Listing:
    """How one of the page's tables is shown."""

    table: str
    fields: Sequence[Field]  # the first has the names that can be copied
    saved: Sequence[str]  # the columns of a download
    order: Sequence[str] = ()  # until the reader sorts; "-key" sorts downwards
    identity: Sequence[str] = ()  # the columns that tell rows apart, if a row can be chosen
    fdr: str = ""  # the column that the filter tests
    last: str = ""  # a flag that, until the reader sorts, puts its rows at the end


@dataclass(frozen=True)
class View:
    """An entry in an explorer's menu: the rows of its `listing`th listing that have the values `where`."""

    name: str
    listing: int = 0
    where: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Fallback:
    """What a part shows when it has no rows: those that have the values `where` instead."""

    title: str
    note: str
    where: dict[str, str]


@dataclass(frozen=True)
class ExplorerPart:
    """The rows of another table that `match` the chosen row. Texts may name its columns, as `{gene}`.

    If the listing has an identity, a row is chosen here too, for the next parts to match.
    """

    title: str
    caption: str
    listing: Listing
    match: Sequence[str]
    chart: Chart | None = None  # as `charts.filled` takes it
    total: str = ""  # the chosen row's column that says how many rows to expect
    if_fewer: str = ""  # `{shown}` is how many there are
    fallback: Fallback | None = None


@dataclass(frozen=True)
class Explorer:
    """A section with a table that can be searched, and `parts` that show more about its chosen row."""

    id: str
    title: str
    caption: str
    listings: Sequence[Listing]
    views: Sequence[View]
    parts: Sequence[ExplorerPart] = ()
    lead: str = ""
    fdr: float | None = None  # the filter's first value
    filtered: bool = False  # whether it starts switched on
    reagents: str = ""  # a table with `reagent` and `gene`, by which a reagent's name finds its gene
    left_out: str = ""  # what the page is too small for
    advice: str = ""  # for whoever runs the analysis


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    verdict: Verdict
    sections: Sequence[Explorer | Gallery]
    tables: dict[str, pd.DataFrame]
    methods: str
    references: list[str]
    record: dict[str, Any]  # with the version, settings, inputs and notes


def in_use(fields: Iterable[Field], table: pd.DataFrame) -> list[Field]:
    """Those of `fields` for which `table` has a value."""

    def has_value(column: pd.Series) -> bool:
        return (column if column.dtype == bool else column.notna() & (column != "")).any()

    return [own for own in fields if own.key in table and has_value(table[own.key])]


def listing_of(name: str, table: pd.DataFrame, fields: Sequence[Field], **options: Any) -> Listing:
    """A listing of the first of `fields` and the others in use. Unless told otherwise, it saves what it shows."""
    shown = [fields[0], *in_use(fields[1:], table)]
    return Listing(name, shown, options.pop("saved", [own.key for own in shown]), **options)


def table_section(name: str, title: str, caption: str, table: pd.DataFrame, fields: Sequence[Field]) -> Explorer:
    """A section that is one table, in its own order."""
    return Explorer(name, title, caption, [listing_of(name, table, fields)], [View(title)])


def panels(*candidates: tuple[str, str, Chart | bool]) -> list[Panel]:
    """A panel for each title, caption and chart, unless the chart is false."""
    return [Panel(title, caption, {title: chart}) for title, caption, chart in candidates if isinstance(chart, dict)]
