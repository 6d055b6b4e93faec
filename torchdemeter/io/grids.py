"""The reader's other shapes: plate-shaped grids, and a look at a header alone."""

import csv
import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from torchdemeter.errors import InputError
from torchdemeter.io.headers import SEPARATORS, first_rows, matched_columns
from torchdemeter.io.numbers import NumberReader
from torchdemeter.io.schemas import TableFormat
from torchdemeter.io.sheets import cell_text, read_sheets
from torchdemeter.io.tables import Source, checked_text

MAX_CHARACTERS = 64 << 20
ROW_LETTERS = (*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF")
_FEWEST_COLUMNS, _MOST_COLUMNS = 6, 48
_TITLE_ROWS = 60  # plate readers put their settings between a title and its grid
_NEIGHBOURS = set(pairwise(ROW_LETTERS))
_Row: TypeAlias = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True, eq=False)
class Grid:
    place: str  # for messages
    titles: tuple[str, ...]  # what may name it, nearest first: its corner, the rows above, its sheet and its file
    wells: np.ndarray  # such as A1
    rows: np.ndarray  # each well's row in the file
    cells: np.ndarray


def header_of(source: Source, layout: TableFormat) -> tuple[set[str], list[str]]:
    """The format's columns in the row that names most of them, and that row's other headers."""
    if isinstance(source, pd.DataFrame):
        rows = [[cell_text(name).strip() for name in (*source.index.names, *source.columns)]]
    else:
        with _readable(Path(source)):
            texts = [next(blocks, "") for blocks in read_sheets(Path(source)).values()]
        rows = [row.cells for text in texts for mark in SEPARATORS for row in first_rows(text[: 1 << 20], mark)]
    names = max(rows, key=lambda row: len(matched_columns(row, layout)), default=[])
    found = matched_columns(names, layout)
    taken = {i for positions in found.values() for i in positions}
    return set(found), [name for i, name in enumerate(names) if name and i not in taken]


def read_grids(path: Path, *, numbers: bool) -> list[Grid]:
    """Find every grid: a row of consecutive column numbers, above rows that start with consecutive letters."""
    grids, reader, gridless = [], NumberReader(), []
    for sheet, text in _sheet_texts(path).items():
        source = f"{path}, sheet {sheet}" if sheet else str(path)
        for separator in (mark for mark in SEPARATORS if mark in text):
            try:
                rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=separator)]
            except csv.Error:  # with the wrong separator, a whole row is one overlong cell
                continue
            filled = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
            found = list(_grids(filled, source, (sheet, path.name.split(".")[0]), reader if numbers else None))
            grids += found
            if found:
                break
            gridless.append((filled, source))
    for filled, source in gridless if grids else ():
        _check_none_lost(filled, {}, source)
    reader.check_decimal_mark()
    return grids


def file_sha256(path: Path) -> str:
    with _readable(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from error


def _sheet_texts(path: Path) -> dict[str, str]:
    texts = {}
    with _readable(path):
        for title, blocks in read_sheets(path).items():
            texts[title] = ""
            for block in blocks:
                texts[title] += block
                if len(texts[title]) > MAX_CHARACTERS:
                    raise InputError(f"{path} is past the limit of {MAX_CHARACTERS >> 20} MiB for plates. Split it.")
    return texts


def _grids(rows: list[_Row], source: str, names: tuple[str, ...], reader: NumberReader | None) -> Iterator[Grid]:
    """`rows` has no blank ones."""
    above = 0  # the first row below the last grid
    taken: dict[int, set[int]] = {}
    for top, ((_, header), (_, below)) in enumerate(pairwise(rows)):
        end, margin = above, 0
        for left in range(min(len(header) - _FEWEST_COLUMNS, len(below))):
            if below[left].upper() not in ROW_LETTERS:
                continue
            if len(columns := _count_up(header[left + 1 : left + 1 + _MOST_COLUMNS])) < _FEWEST_COLUMNS:
                continue
            span = slice(left, left + 1 + len(columns))
            body = _body(rows[top : top + 2 + len(ROW_LETTERS)], span, source)
            end = top + 1 + len(body)
            for number, _ in body:
                taken.setdefault(number, set()).update(range(span.start, span.stop))
            titles = [
                " ".join(filter(None, row[margin : span.stop])) for _, row in rows[max(above, top - _TITLE_ROWS) : top]
            ]
            margin = span.stop
            wells = np.array([f"{row[0].upper()}{column}" for _, row in body for column in columns], object)
            numbers = np.repeat([number for number, _ in body], len(columns))

            def place(index: int, wells: np.ndarray = wells, numbers: np.ndarray = numbers) -> str:
                return f"{source}, row {numbers[index]}, well {wells[index]}"

            cells = pa.array([cell for _, row in body for cell in row[1:]], pa.string())
            values = reader.convert(cells, place) if reader else checked_text(cells, place)
            yield Grid(source, tuple(filter(None, [header[left], *titles[::-1], *names])), wells, numbers, values)
        above = end
    if taken:
        _check_none_lost(rows, taken, source)


def _body(rows: list[_Row], span: slice, source: str) -> list[_Row]:
    """The rows of the grid whose header is the first of `rows`, each with its letter first. No cell may be lost."""
    header, first = rows[0][1][span], ROW_LETTERS.index(rows[1][1][span.start].upper())
    after = ["".join(row[span.stop : span.stop + 1]) for _, row in rows]
    if _count_up(after[:1]) and after[1].upper() not in ROW_LETTERS:
        raise InputError(f"{source}, row {rows[0][0]}: the grid's column numbers are out of order. Correct them.")
    body: list[_Row] = []
    for (number, row), beyond in zip(rows[1:], after[1:], strict=True):
        cells = row[span]
        letter = "".join(cells[:1]).upper()
        expected = (letter,) == ROW_LETTERS[first + len(body) :][:1]
        is_header = _count_up(cells[1:]) == _count_up(header[1:])
        if letter not in ROW_LETTERS or (not expected and (is_header or not any(cells[1:]))):
            break  # the next grid's title or header
        if not expected:
            raise InputError(f"{source}, row {number}: the grid's row letters are out of order. Correct them.")
        # Some plate readers put one wavelength after every row, and a column may be named, such as for the rows' means.
        unnamed = beyond != after[1] and not after[0] and beyond.upper() not in ROW_LETTERS
        if len(cells) < len(header) or unnamed:
            raise InputError(
                f"{source}, row {number} is {'shorter' if len(cells) < len(header) else 'longer'} than the grid's "
                "row of column numbers. Give every row one cell for each number."
            )
        body.append((number, cells))
    return body


def _check_none_lost(rows: list[_Row], taken: dict[int, set[int]], source: str) -> None:
    """Refuse lettered rows that belong to no grid. `taken` has the places of the grids' cells, by row number."""
    for (number, row), (_, below) in pairwise(rows):
        for left in set(range(min(len(row), len(below)) - _FEWEST_COLUMNS)) - taken.get(number, set()):
            lettered = (row[left].upper(), below[left].upper()) in _NEIGHBOURS
            if lettered and sum(map(bool, row[left + 1 : left + 1 + _MOST_COLUMNS])) >= _FEWEST_COLUMNS:
                raise InputError(
                    f"{source}, row {number}: this grid has no row of column numbers directly above it. "
                    "Add or correct that row, as in 1, 2, 3."
                )


def _count_up(cells: list[str]) -> list[int]:
    """The consecutive whole numbers that `cells` starts with."""
    numbers: list[int] = []
    for cell in cells:
        found = re.fullmatch(r"([0-9]{1,2})([.,]0+)?", cell)
        if not found or numbers[-1:] not in ([], [int(found[1]) - 1]):
            break
        numbers.append(int(found[1]))
    return numbers
