"""The one reader of tables: files as people save them, or DataFrames, checked against a format."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from torchdemeter.errors import InputError
from torchdemeter.io.headers import (
    Columns,
    Header,
    are_measurements,
    find_entries,
    find_header,
    is_list,
    match_columns,
    select_cells,
)
from torchdemeter.io.numbers import MISSING, NumberReader
from torchdemeter.io.rows import fasta_rows, read_rows
from torchdemeter.io.schemas import Kind, TableFormat
from torchdemeter.io.sheets import cell_text, read_sheets
from torchdemeter.io.streams import file_sha256

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_Found = TypeVar("_Found")

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "x", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", *map(str.lower, MISSING)), False
)
_is_numeric = pd.api.types.is_any_real_numeric_dtype
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | dict.fromkeys((0xA0, 0x3000), 0x20)
_TOTAL = re.compile(r"(grand )?(totals?|sum)( reads| counts?)?:?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    source: str  # the path as given, or a DataFrame's name
    sha256: str  # of the file, or of what was read from a DataFrame
    rows: np.ndarray  # each row's number, as a spreadsheet shows it
    columns: dict[str, np.ndarray]  # those of the format that are present; blank text is ""
    cell_names: np.ndarray  # the headers of a matrix's other columns
    cells: np.ndarray  # [cell_names, rows]; NaN is missing
    ignored: tuple[str, ...] = ()  # the headers of columns that the format lacks, or that were not asked for
    others: dict[str, np.ndarray] = field(default_factory=dict)  # their unchecked text, if the format `keeps_others`
    doubtful_point: str = ""  # a cell's place and text, if every point in the numbers may as well group thousands

    def place(self, row: int, cell_column: int | None = None) -> str:
        """Name a row or a cell, given by index, for a message."""
        return _place(self.source, self.rows[row], "" if cell_column is None else self.cell_names[cell_column])


@dataclass(frozen=True, eq=False)
class TextColumns:
    """Every column of a table, for a caller that tells them apart by what they hold."""

    source: str
    sha256: str
    rows: np.ndarray
    names: list[str]  # "" for a column without a header
    cells: list[pa.Array]

    def place(self, row: int) -> str:
        return _place(self.source, self.rows[row], "")

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def text(self, column: int, most: int | None = None) -> np.ndarray:
        """A column's cells, or the first of them."""
        name = self.names[column] or str(column + 1)
        return checked_text(self.cells[column][:most], lambda row: _place(self.source, self.rows[row], name))

    def examples(self, column: int, most: int) -> list[str]:
        """Filled cells from all over a column."""
        cells = pc.utf8_trim_whitespace(self.cells[column])
        filled = cells.filter(pc.invert(pc.is_in(cells, pa.array(MISSING))))
        return filled.take(np.arange(0, len(filled), len(filled) // most + 1)).to_pylist()


def read_table(
    source: Source,
    layout: TableFormat,
    *,
    name: str = "",
    dtype: DTypeLike = np.float64,
    only: Collection[str] | None = None,
) -> Table:
    """Read a CSV, TSV, GCT or xlsx file, gzipped text, or a DataFrame, which messages call `name`.

    In a matrix, the first column stands for the format's first unless a header names that. `dtype` is the cells'.
    With `only`, a matrix's other columns are ignored, whatever they hold. A last row of totals is left out.
    """
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, layout, name or f"the {layout.name} DataFrame", dtype, only)
    with _reading(source, layout) as path:
        return _read_file(path, layout, dtype, only)


def read_columns(source: Source, layout: TableFormat, is_entry: Callable[[str], bool], *, name: str) -> TextColumns:
    """Read a table whose rows have a cell that `is_entry`, with any header or none; or else one with `layout`'s.

    A FASTA file is a table of each record's first word, its second, and its sequence.
    """
    if isinstance(source, pd.DataFrame):
        names, series = _frame_columns(source, layout, name)
        cells = list(map(_frame_text, series))
        if any(map(is_entry, names)):  # pandas took the first row for a header
            cells = [pa.concat_arrays([pa.array([first]), rest]) for first, rest in zip(names, cells, strict=True)]
        if any(map(is_entry, names)) or all(map(str.isdigit, filter(None, names))):
            names = [""] * len(names)
        digest = hashlib.sha256(repr([names, *(column.to_pylist() for column in cells)]).encode()).hexdigest()
        return TextColumns(name, digest, np.arange(1, 1 + max(map(len, cells), default=0)), names, cells)

    def shape(text: str) -> tuple[Header, bool]:
        if is_fasta := text.lstrip().startswith(">"):
            return Header(["id", "", "sequence"], "", 0, 0), is_fasta
        if (header := find_entries(text, layout, is_entry, str(source))) is None:
            raise InputError(
                f"{source} has no column of sequences of 15 bases or more, and no header that names its other "
                f"columns, such as {' and '.join(repr(column.name) for column in layout.columns[1:3])}."
            )
        return header, is_fasta

    with _reading(source, layout) as path:
        header, is_fasta, body = _choose_sheet(path, layout, shape)
        blocks = list(fasta_rows(body, str(path)) if is_fasta else read_rows(body, header, 1, str(path)))
        if not sum(len(numbers) for _, numbers in blocks):
            raise InputError(f"{path} has a header but no rows. Check that it is the right table.")
        cells = [column.combine_chunks() for column in pa.concat_tables(block for block, _ in blocks).columns]
        return TextColumns(
            str(path), file_sha256(path), np.concatenate([rows for _, rows in blocks]), header.names, cells
        )


@contextmanager
def _reading(source: object, layout: TableFormat) -> Iterator[Path]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The {layout.name} table must be a path or a DataFrame, not {type(source).__name__}.")
    try:
        yield Path(source)
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}. Check the path and its permissions.") from error


def _read_file(path: Path, layout: TableFormat, dtype: DTypeLike, only: Collection[str] | None) -> Table:
    source = str(path)

    def shape(text: str) -> tuple[Header, Columns]:
        header = find_header(text, layout, source)
        return header, match_columns(header.names, layout, source, header.label, header.annotations)

    header, columns, body = _choose_sheet(path, layout, shape)
    names, columns = select_cells(list(_labels(pa.array(header.names))), columns, only)
    required = [columns.named[column.name] for column in layout.columns if column.required]
    cells = _Cells(source, names, columns, layout, dtype, header.separator)
    for block, numbers in read_rows(body, header, max([0, *required, *columns.cells]) + 1, source):
        cells.add([column.combine_chunks() for column in block.columns], numbers)
    table = cells.finish(file_sha256(path))
    if header.declared_rows not in (None, len(table.rows)):
        raise InputError(
            f"{source} has {len(table.rows):,} rows of values, and its row 2 states {header.declared_rows:,}. "
            "Check that the file is not cut off."
        )
    return table


def _choose_sheet(
    path: Path, layout: TableFormat, shape: Callable[[str], tuple[Header, _Found]]
) -> tuple[Header, _Found, Iterator[str]]:
    """The one sheet whose first rows `shape` does not refuse: what it found, and the text below the header."""
    fitting, refusals = {}, []
    for title, blocks in read_sheets(path).items():
        text = next(blocks, "")
        try:
            header, columns = shape(text)
        except InputError as refusal:
            refusals.append((len(text), refusal))
        else:
            fitting[title] = header, columns, chain([text.split("\n", header.lines_above_body)[-1]], blocks)
    if is_list(layout):  # any sheet of notes is a bare column
        fitting = {title: found for title, found in fitting.items() if found[0].rows_above_body} or fitting
    if len(fitting) > 1:
        raise InputError(f"{path} has tables on several sheets ({', '.join(fitting)}). Save the one to use by itself.")
    if not fitting:
        empty = 0, InputError(f"{path} has no visible sheet. Unhide the one to use.")
        raise max(refusals, key=lambda refusal: refusal[0], default=empty)[1]
    return next(iter(fitting.values()))


def _frame_columns(frame: pd.DataFrame, layout: TableFormat, source: str) -> tuple[list[str], list[pd.Series]]:
    """The names and the columns, with the index first if it holds labels."""
    if frame.columns.nlevels > 1 or frame.index.nlevels > 1:
        raise InputError(f"{source} has a MultiIndex. Give each row and column one label.")
    names = [re.sub(r"^Unnamed: \d+$", "", cell_text(name).strip()) for name in frame.columns]
    series = [column for _, column in frame.items()]
    labelled_by_numbers = layout.cells and not isinstance(frame.index, pd.RangeIndex) and all(map(_is_numeric, series))
    if frame.index.name is not None or not _is_numeric(frame.index) or labelled_by_numbers:
        name = cell_text(frame.index.name).strip()
        names, series = ["" if name in names else name, *names], [frame.index.to_series(), *series]
    return list(_labels(pa.array(names, pa.string()))), series


def _frame_text(column: pd.Series) -> pa.Array:
    return pa.array(map(cell_text, column.astype(object).where(column.notna(), None)), pa.string())


def _read_frame(
    frame: pd.DataFrame, layout: TableFormat, source: str, dtype: DTypeLike, only: Collection[str] | None
) -> Table:
    names, series = _frame_columns(frame, layout, source)
    label = 0
    if series and _is_numeric(series[0]) and are_measurements(map(cell_text, series[0].dropna()[:200])):
        label = next((i for i, column in enumerate(series) if not _is_numeric(column)), 0)
    names, columns = select_cells(names, match_columns(names, layout, source, label), only)
    numeric = {*columns.cells, *(columns.named.get(column.name) for column in layout.columns if column.kind == "float")}
    arrays = [
        column.to_numpy(np.result_type(dtype), na_value=np.nan)
        if i in numeric and _is_numeric(column)
        else _frame_text(column)
        for i, column in enumerate(series)
    ]
    cells = _Cells(source, names, columns, layout, dtype)
    cells.add(arrays, np.arange(1, len(frame) + 1))
    return cells.finish()


class _Cells:
    """Gathers a table's blocks of rows, converting each column to its kind."""

    def __init__(
        self,
        source: str,
        names: list[str],
        columns: Columns,
        layout: TableFormat,
        dtype: DTypeLike,
        separator: str = "",
    ) -> None:
        self._source, self._names, self._columns, self._dtype = source, names, columns, dtype
        self._kinds = {column.name: column.kind for column in layout.columns}
        self._numbers = NumberReader(separator)
        self._rows: list[np.ndarray] = []
        self._named: dict[str, list[np.ndarray]] = {name: [] for name in columns.named}
        self._others: dict[int, list[np.ndarray]] = {i: [] for i in columns.ignored if layout.keeps_others}
        self._spares: dict[tuple[str, int], list[np.ndarray]] = {
            (name, i): [] for name, found in columns.spares.items() for i in found if self._kinds[name] == "text"
        }
        self._cells: list[np.ndarray] = []
        self._cell_names = checked_text(
            pa.array([names[i] for i in columns.cells], pa.string()),
            lambda index: f"{source}, header of column {columns.cells[index] + 1}",
        )

    def add(self, block: list[pa.Array | np.ndarray], rows: np.ndarray) -> None:
        if not len(rows):
            return
        for i in self._columns.unnamed:
            if len(filled := np.flatnonzero(self._convert(block, i, "text", rows) != "")):
                raise InputError(
                    f"{self._source}, row {rows[filled[0]]}: column {i + 1} has a value but no name. "
                    "Name the column in the header, or remove it."
                )
        for name, i in self._columns.named.items():
            self._named[name].append(self._convert(block, i, self._kinds[name], rows))
        for i, parts in self._others.items():
            parts.append(_labels(pc.utf8_trim_whitespace(block[i])))
        for (name, i), parts in self._spares.items():
            if not any(map(any, self._named[name])):
                parts.append(self._convert(block, i, "text", rows))
        with np.errstate(over="ignore"):
            self._cells.append(self._matrix(block, rows))
        self._rows.append(rows)

    def finish(self, sha256: str = "") -> Table:
        if not self._rows:
            raise InputError(f"{self._source} has a header but no rows. Check that it is the right table.")
        self._numbers.check_decimal_mark()
        named = {name: np.concatenate(parts) for name, parts in self._named.items()}
        cells = np.concatenate(self._cells, axis=1) if len(self._cells) > 1 else self._cells[0]
        rows = np.concatenate(self._rows)
        for (name, _), parts in self._spares.items():  # an empty column never beats a filled one
            if not any(named[name]):
                named[name] = np.concatenate(parts)
        if len(cells) and len(rows) > 1 and any(_TOTAL.fullmatch(str(labels[-1])) for labels in named.values()):
            rows, cells, named = rows[:-1], cells[:, :-1], {name: labels[:-1] for name, labels in named.items()}
        others = {self._names[i]: np.concatenate(parts) for i, parts in self._others.items()}
        if not sha256:
            digest = hashlib.sha256(repr([part.tolist() for part in (self._cell_names, *named.values())]).encode())
            digest.update(cells.ravel().data)
            digest.update("".join(repr(part.tolist()) for part in others.values()).encode())
            sha256 = digest.hexdigest()
        ignored = tuple(self._names[i] for i in self._columns.ignored)
        doubtful = self._numbers.doubtful_point
        return Table(self._source, sha256, rows, named, self._cell_names, cells, ignored, others, doubtful)

    def _matrix(self, block: list[pa.Array | np.ndarray], rows: np.ndarray) -> np.ndarray:
        columns = [block[i] for i in self._columns.cells]
        cells = np.empty((len(columns), len(rows)), self._dtype)
        spelled = []
        for i, column in enumerate(columns):
            if isinstance(column, np.ndarray):
                cells[i] = column
            else:
                spelled.append(i)

        def place(index: int) -> str:
            return _place(self._source, rows[index % len(rows)], self._cell_names[spelled[index // len(rows)]])

        if spelled:  # in one call, since a block of a wide table has thousands of short columns
            text = pa.concat_arrays([columns[i] for i in spelled])
            cells[spelled] = self._numbers.convert(text, place).reshape(len(spelled), -1)
        return cells

    def _convert(self, block: list[pa.Array | np.ndarray], i: int, kind: Kind, rows: np.ndarray) -> np.ndarray:
        def place(index: int) -> str:
            return _place(self._source, rows[index], self._names[i] or str(i + 1))

        cells = block[i]
        if isinstance(cells, np.ndarray):
            return cells
        if kind == "text":
            return checked_text(cells, place)
        if kind == "float":
            return self._numbers.convert(cells, place)
        if kind == "integer":
            values = self._numbers.convert(cells, place)
            wrong, wanted = ~(np.abs(values) < 2**53) | (values != np.trunc(values)), "a whole number"
        else:
            values = np.array([_FLAGS.get(word.lower(), np.nan) for word in checked_text(cells, place)], float)
            wrong, wanted = np.isnan(values), "yes or no"
        if wrong.any():
            index = int(wrong.argmax())
            raise InputError(f"{place(index)}: {cells[index].as_py()[:40]!r} is not {wanted}. Correct it.")
        return values.astype(np.int64 if kind == "integer" else bool)


def checked_text(cells: pa.Array, place: Callable[[int], str]) -> np.ndarray:
    text = pc.utf8_trim_whitespace(cells)
    for mark, complaint in (
        ("\N{REPLACEMENT CHARACTER}", "is not in UTF-8. Save the file as CSV UTF-8."),
        ("\n", "runs over several lines. Remove the line break, or close its quotation marks."),
    ):
        if (index := pc.index(pc.match_substring(text, mark), True).as_py()) >= 0:
            raise InputError(f"{place(index)}: {text[index].as_py()[:40]!r} {complaint}")
    return _labels(text)


def _labels(text: pa.Array) -> np.ndarray:
    # The apostrophe that keeps a spreadsheet from taking a label for a formula is no part of the label.
    labels = pc.replace_substring_regex(text, r"^'([=+@-])", r"\1").to_numpy(zero_copy_only=False)
    for index in pc.indices_nonzero(pc.invert(pc.string_is_ascii(text))).to_pylist():
        # East Asian keyboards type wide letters and digits, and macOS stores accents as separate characters.
        narrow = labels[index].translate(_NARROW)
        labels[index] = narrow if narrow.isascii() else unicodedata.normalize("NFC", labels[index])
    return labels


def _place(source: str, row: int, column: str) -> str:
    return f"{source}, row {row}" + (f", column {column}" if column else "")
