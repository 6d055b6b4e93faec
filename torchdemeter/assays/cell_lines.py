"""The table of cell lines: each one's names, and whatever else is known of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.numbers import MISSING
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table
from torchdemeter.library.gene_labels import spellings

CELL_LINES = TableFormat(
    "cell-lines",
    "A row for each cell line, with at least one of these names for it, and any other columns, such as its lineage. "
    "DepMap's Model.csv and DEMETER2's sample_info.csv do as they are.",
    (
        Column("ModelID", "text", "DepMap's id, as ACH-000681.", required=False, aliases=("DepMap_ID", "Broad_ID")),
        Column("cell_line", "text", "Your own name.", required=False, aliases=("line",)),
        Column("CCLEName", "text", "The CCLE name, as A549_LUNG.", required=False, aliases=("CCLE_ID",)),
        Column("StrippedCellLineName", "text", "A short name, as A549.", required=False),
        Column("CellLineName", "text", "The usual name, as A-549.", required=False),
    ),
    keeps_others=True,
)


@dataclass(frozen=True, eq=False)
class LineTable:
    source: str
    cells: pd.DataFrame  # text, with "" for a blank
    rows: dict[str, int]  # for each name in lower case, the first row of its line

    def row(self, line: str) -> int:
        """-1 for a line that is not listed."""
        names = (name.casefold() for name in spellings(line))  # CCLE's files have `A549_LUNG (ACH-000681)`
        return next((self.rows[name] for name in names if name in self.rows), -1)

    def about(self, lines: Iterable[str], record: Record) -> pd.DataFrame:
        """The table's columns, with a row for each of `lines`."""
        names = pd.Index(list(lines), name="cell_line")
        rows = np.array([self.row(line) for line in names])
        if (rows < 0).all():
            raise InputError(
                f"{self.source} has none of the cell lines, such as {some(names, 3)}. It has "
                f"{some(self.cells.iloc[:, 0], 3)}. Add a column cell_line with their names."
            )
        record.note(f"Cell lines that {self.source} lacks, or lists twice, are not described.", names[rows < 0])
        return self.cells.reindex(rows, fill_value="").set_axis(names)


def read_line_table(source: Source, record: Record) -> LineTable:
    """Rows with one DepMap id are one line. A name that one column gives to two lines is not used."""
    if isinstance(source, pd.DataFrame) and source.index.name is None and source.index.inferred_type == "string":
        source = source.rename_axis("cell_line")
    table = read_table(source, CELL_LINES)
    record.read(table.source, "cell_lines", table.sha256)
    cells = pd.DataFrame(table.columns | table.others)
    cells[list(table.others)] = cells[list(table.others)].mask(lambda others: others.isin(MISSING), "")
    cells = cells.drop_duplicates(ignore_index=True)
    first: dict[str, int] = {}
    ids = cells.get("ModelID", [""] * len(cells))
    lines = [first.setdefault(model.casefold(), row) if model else row for row, model in enumerate(ids)]
    rows: dict[str, int] = {}
    for column in reversed(CELL_LINES.columns):
        pairs = {(name.casefold(), row) for name, row in zip(cells.get(column.name, ()), lines, strict=False) if name}
        uses = Counter(name for name, _ in pairs)
        rows |= {name: row if uses[name] == 1 else -1 for name, row in pairs}
    return LineTable(table.source, cells, {name: row for name, row in rows.items() if row >= 0})
