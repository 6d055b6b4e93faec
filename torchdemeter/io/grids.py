"""The reader's other shapes: plate-shaped grids, and a look at a header alone."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.headers import SEPARATORS, first_rows, matched_columns
from torchdemeter.io.names import word
from torchdemeter.io.schemas import TableFormat
from torchdemeter.io.sheets import cell_text, read_sheets
from torchdemeter.io.streams import readable
from torchdemeter.io.tables import Source

MAX_CHARACTERS = 64 << 20
ROW_LETTERS = (*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF")
_ROW_OF = {letter: index for index, letter in enumerate(ROW_LETTERS)}
_FEWEST_COLUMNS, _MOST_COLUMNS = 6, 48
_HEIGHTS = {6: 4, 8: 6, 12: 8, 24: 16, 48: 32}  # of whole plates, by their widths
_TITLE_ROWS = 60  # plate readers put their settings between a title and its grid
_WELL = re.compile(r"([A-Z]|A[A-F])[0-9]{1,2}")
_NUMBER = re.compile(r"[+\N{MINUS SIGN}-]?[.,]?\d[\d.,'\s]*([eE][+-]?\d+)?")  # in any spelling, readable or not
_PLATE_TITLE = re.compile(r"(?i)^plate(?![a-z])[ :#_-]*((number|no|id|name)\b[ :#.]*)?\S*\s*")


class _GridRow(NamedTuple):
    number: int  # in the file
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if 0 <= index < len(self.cells) else ""


class _Read(NamedTuple):
    label: str
    wells: list[str]
    rows: list[_GridRow]


class _Block(NamedTuple):
    """A header and the rows below it."""

    span: slice  # the columns of its wells
    height: int  # without the header
    reads: list[_Read]


@dataclass(frozen=True, eq=False)
class Grid:
    """One cell of text for each well. A block with several reads of each well gives a grid for each read."""

    place: str  # for messages
    titles: tuple[str, ...]  # what may name it, nearest first: its label and corner, the rows above, its sheet and file
    names: tuple[str, ...]  # those that tell it from the plate's other reads: its sheet, heading, corner and label
    wells: np.ndarray  # such as A1
    rows: np.ndarray  # each well's row in the file
    cells: np.ndarray

    @property
    def names_a_plate(self) -> bool:
        return any(_PLATE_TITLE.match(title) for title in self.titles[:-1])

    def locate(self, index: int) -> str:
        return f"{self.place}, row {self.rows[index]}, well {self.wells[index]}"


def header_row(source: Source, layout: TableFormat) -> list[str]:
    """The row that names most of the format's columns."""
    if isinstance(source, pd.DataFrame):
        return [cell_text(name).strip() for name in (*source.index.names, *source.columns)]
    with readable(Path(source)):
        texts = [next(blocks, "") for blocks in read_sheets(Path(source)).values()]
    marks = [(text[: 1 << 20], mark) for text in texts for mark in SEPARATORS if mark in text or mark == "\t"]
    rows = [row.cells for text, mark in marks for row in first_rows(text, mark)]
    known = {word(name) for column in layout.columns for name in (column.name, *column.aliases)}
    named = [row for row in rows if not known.isdisjoint(map(word, row))] or rows[:1]
    return max(named, key=lambda row: len(matched_columns(row, layout)), default=[])


def header_of(source: Source, layout: TableFormat) -> tuple[set[str], list[str]]:
    """The format's columns in `header_row`, and that row's other headers."""
    names = header_row(source, layout)
    found = matched_columns(names, layout)
    taken = {i for positions in found.values() for i in positions}
    return set(found), [name for i, name in enumerate(names) if name and i not in taken]


def read_grids(path: Path) -> list[Grid]:
    """Find every grid: column numbers above lettered rows, or the names of wells above rows of values."""
    grids, gridless = [], []
    for sheet, text in _sheet_texts(path).items():
        source = f"{path}, sheet {sheet}" if sheet else str(path)
        for separator in (mark for mark in SEPARATORS if mark in text):
            try:
                rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=separator)]
            except csv.Error:  # with the wrong separator, a whole row is one overlong cell
                continue
            filled = [_GridRow(number, row) for number, row in enumerate(rows, 1) if any(row)]
            found = list(_grids(filled, source, sheet, path.name.split(".")[0]))
            grids += found
            if found:
                break
            gridless.append((filled, source))
    for filled, source in gridless if grids else ():
        _check_none_lost(filled, {}, source)
    return grids


def count_numbers(cells: Iterable[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _sheet_texts(path: Path) -> dict[str, str]:
    texts = {}
    with readable(path):
        for title, blocks in read_sheets(path).items():
            texts[title] = ""
            for block in blocks:
                texts[title] += block
                if len(texts[title]) > MAX_CHARACTERS:
                    raise InputError(f"{path} is past the limit of {MAX_CHARACTERS >> 20} MiB for plates. Split it.")
    return texts


def _grids(rows: list[_GridRow], source: str, sheet: str, file: str) -> Iterator[Grid]:
    """`rows` has no blank ones."""
    top = above = 0  # `above` is the first row below the last grid
    taken: dict[int, set[int]] = {}
    while top < len(rows) - 1:
        header, margin, height = rows[top], 0, 0
        for block in _blocks(rows, top, source):
            span, height = block.span, max(height, block.height)
            for row in rows[top : top + 1 + block.height]:
                taken.setdefault(row.number, set()).update(range(span.start - 1, span.stop))
            before = rows[max(above, top - _TITLE_ROWS) : top][::-1]
            lines = [cells for row in before if (cells := list(filter(None, row.cells[margin : span.stop])))]
            headings = [cells for cells in lines if len(cells) == 1 or _PLATE_TITLE.match(cells[0])] or lines or [[]]
            corner, margin = header.cell(span.start - 1), span.stop
            for label, wells, body in block.reads:
                titles = label, corner, *map(" ".join, lines), sheet, file
                names = (_PLATE_TITLE.sub("", name) for name in (sheet, " ".join(headings[0]), corner, label))
                numbers = np.repeat([row.number for row in body], span.stop - span.start)
                cells = [row.cell(i) for row in body for i in range(span.start, span.stop)]
                yield Grid(
                    source,
                    tuple(filter(None, titles)),
                    tuple(filter(None, names)),
                    np.array(wells, object),
                    numbers,
                    np.array(cells, object),
                )
        top += 1 + height
        above = top if height else above
    if taken:
        _check_none_lost(rows, taken, source)


def _blocks(rows: list[_GridRow], top: int, source: str) -> Iterator[_Block]:
    """Those whose header is row `top`, from left to right."""
    header, start = rows[top].cells, 0
    while start <= len(header) - _FEWEST_COLUMNS:
        block = None
        if len(columns := _count_up(header[start : start + _MOST_COLUMNS])) >= _FEWEST_COLUMNS:
            span = slice(start, start + len(columns))
            lettered = rows[top + 1].cell(start - 1).upper() in _ROW_OF
            block = (_lettered if lettered else _unlettered)(rows, top, span, source)
        elif len(wells := list(takewhile(_WELL.fullmatch, header[start:]))) >= 2 * _FEWEST_COLUMNS:
            block = _wells_across(rows, top, slice(start, start + len(wells)), source)
            start += len(wells) - 1
        if block:
            yield block
        start = block.span.stop if block else start + 1


def _lettered(rows: list[_GridRow], top: int, span: slice, source: str) -> _Block:
    """Letters rise down the left. Rows without one are further reads of the row above, with a label on the right."""
    header, columns = rows[top], _count_up(rows[top].cells[span])
    beside = takewhile(lambda i: rows[top + 1].cell(i).upper() not in _ROW_OF, range(span.stop, len(header.cells)))
    if any(_count_up([header.cells[i]]) for i in beside):
        raise InputError(f"{source}, row {header.number}: the grid's column numbers are out of order. Correct them.")
    body: dict[str, list[_GridRow]] = {}
    last = ""
    for row in _below(rows, top):
        letter, cells = row.cell(span.start - 1).upper(), row.cells[span]
        is_next = _ROW_OF.get(letter, -1) == _ROW_OF.get(last, -1) + 1
        if last and not is_next and _count_up(cells) == columns:
            break  # the next grid's header
        if letter in _ROW_OF and (is_next or not last or any(cells)):
            if _ROW_OF[letter] <= _ROW_OF.get(last, -1):
                raise InputError(f"{source}, row {row.number}: the grid's row letters are out of order. Correct them.")
            body[last := letter] = [row]
        elif not letter and (row.cell(span.stop) or count_numbers(cells) or sum(map(bool, cells)) > 2):
            body[last].append(row)
        else:
            break  # the next grid's title
    first = next(iter(body.values()))
    height = sum(map(len, body.values()))
    if _ROW_OF[last] + 1 == _HEIGHTS.get(columns[-1]):
        del body[last][len(first) :]  # below a whole plate, such rows hold the columns' means or the like
    for reads in body.values():
        if len(reads) != len(first):
            odd = (reads if len(reads) > len(first) else first)[-1]
            raise InputError(
                f"{source}, row {odd.number} has no row letter, and is no further read, since the grid's lettered "
                "rows do not all have one. Give it its letter, or remove it."
            )
        for row, model in zip(reads, first, strict=True):
            # A row may end in its read's label, and a column may be named, such as for the rows' means.
            beyond = row.cell(span.stop)
            unnamed = beyond != model.cell(span.stop) and not header.cell(span.stop) and beyond.upper() not in _ROW_OF
            if len(row.cells) < span.stop or (unnamed and not model.cell(span.stop)):
                raise _ragged(row, span, source)
            if unnamed:
                raise InputError(
                    f"{source}, row {row.number} ends in {beyond[:40]!r}, and row {model.number} in "
                    f"{model.cell(span.stop)[:40]!r}. Give every row of a read one cell for each column, and one label."
                )
    wells = [f"{letter}{column}" for letter in body for column in columns]
    labels = [row.cell(span.stop) * (not header.cell(span.stop)) for row in first]
    labels = ["" if label.upper() == next(iter(body)) else label for label in labels]
    by_read = zip(labels, zip(*body.values(), strict=True), strict=True)
    return _Block(span, height, [_Read(label, wells, list(lines)) for label, lines in by_read])


def _unlettered(rows: list[_GridRow], top: int, span: slice, source: str) -> _Block | None:
    """Without letters, only a whole plate's rows can be told."""
    columns = _count_up(rows[top].cells[span])
    body = _values_below(rows, top, span)
    if columns[0] != 1 or len(body) != _HEIGHTS.get(len(columns)) or any(row.cell(span.start - 1) for row in body[1:]):
        return None
    if short := [row for row in body if len(row.cells) < span.stop]:
        raise _ragged(short[0], span, source)
    wells = [f"{letter}{column}" for letter in ROW_LETTERS[: len(body)] for column in columns]
    return _Block(span, len(body), [_Read("", wells, body)])


def _wells_across(rows: list[_GridRow], top: int, span: slice, source: str) -> _Block | None:
    """Each row below the wells' names is a read, with its label on the left."""
    wells, body = rows[top].cells[span], _values_below(rows, top, span)
    if not body or len(set(wells)) < len(wells):
        return None
    if ragged := [row for row in body if len(row.cells) < span.stop or any(row.cells[len(rows[top].cells) :])]:
        raise _ragged(ragged[0], span, source)
    labels = [" ".join(filter(None, row.cells[: span.start][:1])) for row in body]
    return _Block(span, len(body), [_Read(label, wells, [row]) for label, row in zip(labels, body, strict=True)])


def _values_below(rows: list[_GridRow], top: int, span: slice) -> list[_GridRow]:
    """The rows below a header that hold numbers, down to the next such header or title."""

    def holds_values(row: _GridRow) -> bool:
        cells = row.cells[span]
        is_title = _PLATE_TITLE.match(row.cells[0]) and 2 * count_numbers(cells) < len(cells)
        return cells != rows[top].cells[span] and count_numbers(cells) > 0 and not is_title

    return list(takewhile(holds_values, _below(rows, top)))


def _below(rows: list[_GridRow], top: int) -> Iterator[_GridRow]:
    return (rows[index] for index in range(top + 1, len(rows)))


def _ragged(row: _GridRow, span: slice, source: str) -> InputError:
    return InputError(
        f"{source}, row {row.number} is {'shorter' if len(row.cells) < span.stop else 'longer'} than the grid's "
        "header. Give every row one cell for each column."
    )


def _check_none_lost(rows: list[_GridRow], taken: dict[int, set[int]], source: str) -> None:
    """Refuse what looks like a plate's row and belongs to no grid. `taken` has the grids' cells, by row number."""
    for row, below in pairwise([*rows, _GridRow(0, [])]):
        for left in sorted(set(range(len(row.cells) - _FEWEST_COLUMNS)) - taken.get(row.number, set())):
            letter = row.cells[left].upper()
            if letter not in _ROW_OF and (left or letter):
                continue
            cells = row.cells[left + 1 : left + 1 + _MOST_COLUMNS]
            in_sequence = letter and _ROW_OF.get(below.cell(left).upper()) == _ROW_OF[letter] + 1
            numeric = count_numbers(cells[:_FEWEST_COLUMNS]) == _FEWEST_COLUMNS
            is_row = numeric and (letter or (taken and len(_count_up(cells)) < _FEWEST_COLUMNS))
            if (is_row and left + 1 not in taken.get(row.number, ())) or (
                in_sequence and sum(map(bool, cells)) >= _FEWEST_COLUMNS
            ):
                raise InputError(
                    f"{source}, row {row.number}: this grid has no row of column numbers directly above it, or lacks "
                    "row letters. Add or correct them, as in 1, 2, 3 and A, B, C."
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
