"""What a user knows of the cell lines, such as their lineage, to keep with the results."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table

_OWN_NAME = "cell_line"


@dataclass(frozen=True)
class _WithOthers(TableFormat):
    keeps_others = True


LINE_TABLE = _WithOthers(
    "fit-cell-lines",
    "A row for each cell line, with any further columns. DepMap's Model.csv and sample_info.csv do as they are.",
    (
        Column(
            _OWN_NAME, "text", "The line's name.", required=False, aliases=("line", "name", "sample", "screen", "id")
        ),
        Column("ModelID", "text", "DepMap's id, as ACH-000681.", required=False, aliases=("DepMap_ID", "Broad_ID")),
        Column("CCLEName", "text", "The CCLE name, as A549_LUNG.", required=False, aliases=("CCLE_ID",)),
    ),
)


def read_line_table(source: Source, lines: np.ndarray, record: Record) -> pd.DataFrame:
    """The table's rows for `lines`, as text. They are matched, in any case, by the column that names most of them."""
    if isinstance(source, pd.DataFrame) and source.index.name is None and source.index.isin(lines).any():
        source = source.rename_axis(_OWN_NAME)
    table = read_table(source, LINE_TABLE, name="the cell-line table")
    record.read(table.source, "cell_lines", table.sha256)
    frame = pd.DataFrame(table.columns | table.others, dtype=object).drop_duplicates()
    exact, folded = set(lines), {line.casefold(): line for line in lines}
    spelled = frame.map(lambda name: name if name in exact else folded.get(name.casefold()))
    key = spelled.nunique().idxmax()
    names = spelled[key].dropna()
    if names.empty:
        raise InputError(
            f"{table.source} names none of the cell lines, which are {some(lines, 3)}. Its column {key!r} has "
            f"{some(frame[key], 3)}. Add a column {_OWN_NAME} with the matrices' names."
        )
    if len(twice := names.index[names.duplicated()]):
        raise InputError(
            f"{table.place(twice[0])}: {names[twice[0]]!r} has other values in an earlier row. Keep one row for it."
        )
    record.note(f"Cell lines that {table.source} lacks have blanks in its columns.", sorted(exact - set(names)))
    rows = frame.loc[names.index].set_axis(names.to_numpy()).reindex(lines, fill_value="")
    if key == _OWN_NAME:
        return rows.drop(columns=key)
    return rows.rename(columns={_OWN_NAME: "other_name"})  # the results' own labels have that header
