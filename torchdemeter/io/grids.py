"""The reader's other shapes: plate-shaped grids, and a look at a header alone."""

import csv
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from torchdemeter.errors import InputError
from torchdemeter.io.headers import _SEPARATORS, _first_rows, _matches
from torchdemeter.io.numbers import NumberReader
from torchdemeter.io.schemas import TableFormat
from torchdemeter.io.sheets import cell_text, read_sheets
from torchdemeter.io.tables import Source, _text

MAX_CHARACTERS = 64 << 20
ROW_LETTERS = (*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF")
_FEWEST_COLUMNS, _MOST_COLUMNS = 6, 48
_TITLE_ROWS = 60  # plate readers put their settings between a title and its grid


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
        rows = [row.cells for text in texts for mark in _SEPARATORS for row in _first_rows(text[: 1 << 20], mark)]
    names = max(rows, key=lambda row: len(_matches(row, layout)), default=[])
    found = _matches(names, layout)
    taken = {i for positions in found.values() for i in positions}
    return set(found), [name for i, name in enumerate(names) if name and i not in taken]


def read_grids(path: Path, *, numbers: bool) -> list[Grid]:
    """Find every grid: a row of consecutive column numbers, above rows that start with consecutive letters."""
    grids, reader = [], NumberReader()
    for sheet, text in _sheet_texts(path).items():
        source = f"{path}, sheet {sheet}" if sheet else str(path)
        for separator in (mark for mark in _SEPARATORS if mark in text):
            try:
                rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=separator)]
            except csv.Error:  # with the wrong separator, a whole row is one overlong cell
                continue
            found = list(_grids(rows, source, (sheet, path.name.split(".")[0]), reader if numbers else None))
            grids += found
            if found:
                break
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


def _grids(rows: list[list[str]], source: str, names: tuple[str, ...], reader: NumberReader | None) -> Iterator[Grid]:
    above = 0  # the first row below the last grid
    for top, (header, below) in enumerate(pairwise(rows)):
        end, margin = above, 0
        for left in range(min(len(header) - _FEWEST_COLUMNS, len(below))):
            columns = (
                _count_up(header[left + 1 : left + 1 + _MOST_COLUMNS]) if below[left].upper() in ROW_LETTERS else []
            )
            if len(columns) < _FEWEST_COLUMNS:
                continue
            span = slice(left, left + 1 + len(columns))
            body = _body(rows, top, span, source)
            end = top + 1 + len(body)
            titles = [
                " ".join(filter(None, row[margin : span.stop]))
                for row in rows[max(above, top - _TITLE_ROWS) : top][::-1]
            ]
            margin = span.stop
            wells = np.array([f"{row[0].upper()}{column}" for row in body for column in columns], object)
            numbers = np.repeat(np.arange(top + 2, end + 1), len(columns))

            def place(index: int, wells: np.ndarray = wells, numbers: np.ndarray = numbers) -> str:
                return f"{source}, row {numbers[index]}, well {wells[index]}"

            cells = pa.array([cell for row in body for cell in row[1:]], pa.string())
            values = reader.convert(cells, place) if reader else _text(cells, place)
            yield Grid(source, tuple(filter(None, [header[left], *titles, *names])), wells, numbers, values)
        above = end


def _body(rows: list[list[str]], top: int, span: slice, source: str) -> list[list[str]]:
    """The rows of the grid below the header at `top`, each with its letter first. No row or column may be lost."""
    header, body = rows[top][span], []
    after_header, after_first = ("".join(row[span.stop : span.stop + 1]) for row in rows[top : top + 2])
    if after_header.isdecimal() and after_first.upper() not in ROW_LETTERS:
        raise InputError(f"{source}, row {top + 1}: the grid's column numbers are out of order. Correct them.")
    first = ROW_LETTERS.index(rows[top + 1][span.start].upper())
    for number, row in enumerate(rows[top + 1 : top + 3 + len(ROW_LETTERS)], top + 2):
        if not any(cells := row[span]):
            continue
        letter = cells[0].upper()
        expected = number == top + 2 + len(body) and (letter,) == ROW_LETTERS[first + len(body) :][:1]
        if letter not in ROW_LETTERS or (not expected and (cells[1:] == header[1:] or not any(cells[1:]))):
            break  # the next grid's title or header
        if not expected:
            raise InputError(
                f"{source}, row {number}: the grid's row letters are out of order, or a blank row parts them. Mend it."
            )
        # Some plate readers put a wavelength after every row.
        excess = len(cells) - len(header) + any(row[span.stop : span.stop + 1]) - bool(after_first)
        if excess or len(cells) < len(header):
            raise InputError(
                f"{source}, row {number} is {'longer' if excess > 0 else 'shorter'} than the grid's other rows. "
                "Give it one cell for each column."
            )
        body.append(cells)
    return body


def _count_up(cells: list[str]) -> list[int]:
    """The consecutive whole numbers that `cells` starts with."""
    numbers: list[int] = []
    for cell in cells:
        if not (cell.isdecimal() and len(cell) < 3) or numbers[-1:] not in ([], [int(cell) - 1]):
            break
        numbers.append(int(cell))
    return numbers
