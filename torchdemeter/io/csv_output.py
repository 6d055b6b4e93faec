"""The one CSV writer."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from torchdemeter.io.outputs import replacing
from torchdemeter.io.schemas import TableFormat

_FORMULA_START = r"^([=+\-@\t\r])"


def write_csv(path: Path, table: pd.DataFrame | Iterable[pd.DataFrame], *, index: bool = True) -> None:
    """Write a table, or consecutive blocks of its rows, to a file that replaces `path` once it is whole.

    Numbers keep the digits that their type needs, and NaN is an empty cell. Text is quoted, and gets a leading
    apostrophe where a spreadsheet would take it for a formula. With `index`, the index is the first column, under
    its name or an empty header. A name that ends in `.tsv` gives tabs, and `.gz` gives gzip.
    """
    blocks = [table] if isinstance(table, pd.DataFrame) else table
    delimiter = "\t" if path.name.endswith((".tsv", ".tsv.gz")) else ","
    compression = "gzip" if path.suffix == ".gz" else None
    with replacing(path) as partial, partial.open("wb") as file, pa.output_stream(file, compression) as stream:
        for number, block in enumerate(blocks):
            csv.write_csv(
                _arrow_table(block, index), stream, csv.WriteOptions(include_header=number == 0, delimiter=delimiter)
            )


def table_of(layout: TableFormat, rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """Rows under a format's column names."""
    return pd.DataFrame(list(rows), columns=[column.name for column in layout.columns])


def _arrow_table(frame: pd.DataFrame, index: bool) -> pa.Table:
    levels = range(frame.index.nlevels if index else 0)
    columns = [(frame.index.names[level], frame.index.get_level_values(level)) for level in levels]
    columns += frame.items()
    header = pa.array(["" if name is None else str(name) for name, _ in columns])
    return pa.table([_inert(pa.array(values, from_pandas=True)) for _, values in columns], _inert(header).to_pylist())


def _inert(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    if text and compute.any(compute.match_substring_regex(values.unique(), _FORMULA_START)).as_py():
        return compute.replace_substring_regex(values, _FORMULA_START, r"'\1")
    return values
