"""The shape of a table: its separator, its header row, and which column is which."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from statistics import median_high

from torchdemeter.errors import InputError
from torchdemeter.io.names import word
from torchdemeter.io.numbers import MISSING, NUMBER
from torchdemeter.io.records import some
from torchdemeter.io.schemas import TableFormat

MAX_COLUMNS = 20_000
SEPARATORS = "\t;,|"  # semicolons come before commas, which may be their decimal marks
_ROWS_SEARCHED = 200
_ALIKE = 0.75
_VALUE = re.compile("|".join([NUMBER, *map(re.escape, MISSING)]), re.IGNORECASE)
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?", re.IGNORECASE)
_SMALL_FRACTION = re.compile(r"[+-]?\d{0,2}[.,]\d*[1-9]\d*(e[+-]?\d+)?", re.IGNORECASE)
FENCE = "```"  # around a table that was copied from a chat or a README


@dataclass(frozen=True)
class Header:
    names: list[str]  # one per column; empty for a column without a name
    separator: str
    rows_above_body: int
    lines_above_body: int  # more than the rows where a quoted cell holds a line end
    label: int = 0  # the column of a matrix's row labels, unless a name says otherwise
    declared_rows: int | None = None  # a GCT file states its length
    annotations: range = range(0)  # a GCT file's columns that hold no values


@dataclass(frozen=True)
class Columns:
    """Positions in a header."""

    named: dict[str, int]  # by the format's name
    cells: list[int]  # a matrix's columns of values
    unnamed: list[int]  # in a matrix, these must be empty
    ignored: list[int] = field(default_factory=list)  # columns that the format lacks, or that were not asked for
    spares: dict[str, list[int]] = field(default_factory=dict)  # further matches, for when `named`'s column is empty


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    number: int
    first_line: int
    last_line: int

    @property
    def reach(self) -> int:
        return max(i for i, cell in enumerate(self.cells) if cell) + 1

    @property
    def holds_values(self) -> bool:
        filled = [cell for cell in self.cells if cell]
        return len(filled) > 1 and 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in filled) >= len(filled)


def find_header(text: str, layout: TableFormat, source: str) -> Header:
    """Find the header in the first lines of a table, below any title, comment or empty rows."""
    readings = _readings(text, source)
    if re.match(r"#1\.[23]\s", text) and "\t" in readings:
        return _gct_header(readings["\t"], source)
    widths = _widths(readings)
    for separator in widths:
        rows = readings[separator]
        row = _matrix_header(rows, widths[separator]) if _is_plain_matrix(layout) else _named_header(rows, layout)
        if row:
            body = [below for below in rows if below.number > row.number] or [row]
            names = _names(row, body, layout)
            return Header(names, separator, row.number, row.last_line, _label_column(names, body))
    separator = next(iter(widths))
    widest = next(row for row in readings[separator] if row.reach >= widths[separator])
    if widths[separator] == 1 and is_list(layout):
        return Header([layout.columns[0].name], separator, widest.number - 1, widest.first_line - 1)
    if widths[separator] == len(layout.headerless):
        # A title has one cell. A row with more is one of the table's, with a blank.
        first = next(row for row in readings[separator] if row.reach >= min(widths[separator], 2))
        return Header(list(layout.headerless), separator, first.number - 1, first.first_line - 1)
    raise _missing_columns(widest.cells, layout, source)


def find_entries(text: str, layout: TableFormat, is_entry: Callable[[str], bool], source: str) -> Header | None:
    """Find a table by its first row with a cell that `is_entry`. It needs no header; with no such cell, it does."""
    readings = _readings(text, source)
    widths = _widths(readings)
    for separator, width in widths.items():
        rows = readings[separator]
        first = next((i for i, row in enumerate(rows) if any(map(is_entry, row.cells))), None)
        if first is None:
            continue
        entry = next(cell for cell in rows[first].cells if is_entry(cell))
        column, body = rows[first].cells.index(entry), rows[first:]
        above = [row for row in rows[:first] if row.reach >= max(width - 1, min(width, 2))]
        # A row that is mostly spelled with an entry's letters there is a faulty entry, and no header or title.
        faulty = [row for row in above if _resembles(row.cells[min(column, row.reach - 1)], entry)]
        above = [row for row in above if not faulty or row.number < faulty[0].number]
        spanning = [row for row in above if row.reach >= width and not row.cells[0].startswith("# ")]
        if header := _named_header(above, layout) or next(
            (row for row in spanning if any(row.cells[column:][:1])), None
        ):
            return Header(_names(header, body, layout), separator, header.number, header.last_line)
        start = (spanning or faulty or body)[0]
        return Header([""] * max(len(row.cells) for row in body), separator, start.number - 1, start.first_line - 1)
    for separator in widths:
        if (row := _named_header(readings[separator], layout)) and len(matched_columns(row.cells, layout)) > 1:
            body = [below for below in readings[separator] if below.number > row.number] or [row]
            return Header(_names(row, body, layout), separator, row.number, row.last_line)
    return None


def _resembles(cell: str, entry: str) -> bool:
    return len(cell) > 3 and sum(letter in entry for letter in cell) >= _ALIKE * len(cell)


def _readings(text: str, source: str) -> dict[str, list[_Row]]:
    """The first rows, as each separator splits them."""
    marks = [mark for mark in SEPARATORS if mark in text or mark == "\t"]  # absent ones all give one column
    readings = {separator: rows for separator in marks if (rows := first_rows(text, separator))}
    if not readings:
        raise InputError(f"{source} has no rows that can be read as a table. Check that it is the right file.")
    return readings


def _widths(readings: dict[str, list[_Row]]) -> dict[str, int]:
    """The table's width by each separator that splits most rows, or else by the likeliest one."""
    widths = {separator: median_high(row.reach for row in rows) for separator, rows in readings.items()}
    likeliest = max(readings, key=lambda separator: median_high(len(row.cells) for row in readings[separator]))
    return {separator: width for separator, width in widths.items() if width > 1} or {likeliest: widths[likeliest]}


def match_columns(
    names: list[str], layout: TableFormat, source: str, label: int = 0, annotations: range = range(0)
) -> Columns:
    """Assign a header's columns to the format's."""
    if len(names) > (limit := layout.max_columns or MAX_COLUMNS):
        raise InputError(
            f"{source} has {len(names):,} columns, and the limit is {limit:,}. "
            "If it is transposed, put the reagents in rows; otherwise split it."
        )
    matches = matched_columns(names, layout)
    named = {name: positions[0] for name, positions in matches.items()}
    if layout.cells and names and label not in named.values():
        named.setdefault(layout.columns[0].name, label)
    if not named and is_list(layout) and names and not any(names[:-1]):
        named = {layout.columns[0].name: len(names) - 1}
    if not named or any(column.required and column.name not in named for column in layout.columns):
        raise _missing_columns(names, layout, source)
    taken = {*named.values(), *annotations, *(i for positions in matches.values() for i in positions)}
    rest = [i for i in range(len(names)) if i not in taken] if layout.cells else []
    unknown = [] if layout.cells else [i for i, name in enumerate(names) if name and i not in named.values()]
    spares = {name: positions[1:] for name, positions in matches.items()}
    columns = Columns(named, [i for i in rest if names[i]], [i for i in rest if i and not names[i]], unknown, spares)
    if layout.cells and not columns.cells:
        raise _missing_columns(names, layout, source)
    used = {names[i] for i in (*named.values(), *columns.cells)} - {""}
    first: dict[str, int] = {}
    for i, name in enumerate(names):
        if name in used and first.setdefault(name, i) != i:
            raise InputError(
                f"{source}: the column name {name!r} is repeated (columns {first[name] + 1} and {i + 1}). "
                "Give each column its own name, or merge them."
            )
    return columns


def select_cells(names: list[str], columns: Columns, wanted: Collection[str] | None) -> tuple[list[str], Columns]:
    """Keep those of a matrix's columns that are wanted, and spell their headers as they were asked for.

    Case is ignored where that leaves one column for one name.
    """
    if wanted is None:
        return names, columns
    exact = set(wanted)
    spare = [i for i in columns.cells if names[i] not in exact]
    missing = exact - {names[i] for i in columns.cells}
    asked, offered = Counter(name.casefold() for name in missing), Counter(names[i].casefold() for i in spare)
    folded = {name.casefold(): name for name in missing if asked[name.casefold()] == offered[name.casefold()] == 1}
    spelled = list(names)
    for i in spare:
        spelled[i] = folded.get(names[i].casefold(), names[i])
    cells = [i for i in columns.cells if spelled[i] in exact]
    return spelled, Columns(columns.named, cells, [], [i for i in spare if spelled[i] not in exact], columns.spares)


def is_reserved(name: str, layout: TableFormat) -> bool:
    """Whether a matrix's column of this name would be taken for one of the format's own."""
    return bool(matched_columns([name], layout))


def is_list(layout: TableFormat) -> bool:
    """A format that requires no column may come as one bare column, which is taken for its first."""
    return not layout.cells and not any(column.required for column in layout.columns)


def _is_plain_matrix(layout: TableFormat) -> bool:
    return bool(layout.cells) and not any(column.required for column in layout.columns[1:])


def first_rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    rows, lines_read = [], 0
    with suppress(csv.Error):  # with the wrong separator, a whole row is one overlong cell
        for number, cells in enumerate(islice(reader, _ROWS_SEARCHED), 1):
            stripped = [cell.strip() for cell in cells]
            if any(stripped) and not stripped[0].lower().startswith((FENCE, "sep=") if number == 1 else FENCE):
                rows.append(_Row(stripped, number, lines_read + 1, reader.line_num))
            lines_read = reader.line_num
    return rows


def matched_columns(names: list[str], layout: TableFormat) -> dict[str, list[int]]:
    """The positions that match each of the format's columns, with those of its preferred name first."""
    positions: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        positions.setdefault(word(name), []).append(i)
    matches = {
        column.name: [i for name in (column.name, *column.aliases) for i in positions.get(word(name), ())]
        for column in layout.columns
    }
    return {name: found for name, found in matches.items() if found}


def _named_header(rows: list[_Row], layout: TableFormat) -> _Row | None:
    required = {column.name for column in layout.columns[bool(layout.cells) :] if column.required}
    counts = [len(found) * (required <= found.keys()) for found in (matched_columns(row.cells, layout) for row in rows)]
    if any(counts):
        return rows[counts.index(max(counts))]
    # R and pandas write a list beside its row numbers, whose header is empty.
    numbered = len(rows) > 1 and rows[0].reach == 2 and not rows[0].cells[0] and rows[1].cells[0].isdigit()
    return rows[0] if numbered and is_list(layout) else None


def _matrix_header(rows: list[_Row], width: int) -> _Row | None:
    """The first row that spans the table, or falls one cell short of it as R writes it."""
    width = max(width, 2)  # most rows may hold a label and blanks
    for row, below in zip(rows, [*rows[1:], None], strict=True):
        above_values = bool(below and below.cells[0] and below.holds_values)
        if row.cells[0].startswith("#") and not above_values:
            continue
        if row.reach >= width or (row.reach == width - 1 and above_values):
            filled = [cell for cell in row.cells[1:] if cell and cell not in MISSING]
            return None if row.cells[0] and filled and all(map(_FRACTION.fullmatch, filled)) else row
    return None


def _names(header: _Row, body: list[_Row], layout: TableFormat) -> list[str]:
    names = header.cells
    width = median_high(len(row.cells) for row in body)
    # R leaves out the name of the column of row names. A separator at the end of each row is something else.
    one_short = width == len(names) + 1 and 2 * sum(row.reach == width for row in body) > len(body)
    starts_with_label = layout.cells and 0 in matched_columns(names, layout).get(layout.columns[0].name, ())
    if one_short and names[0] and names[-1] and not starts_with_label:
        return ["", *names]
    return names + [""] * (width - len(names))


def are_measurements(cells: Iterable[str]) -> bool:
    """Whether most of them are small fractions, as scores are and ids such as 100043305.158 are not."""
    small = [bool(_SMALL_FRACTION.fullmatch(cell)) for cell in cells if cell not in MISSING]
    return 2 * sum(small) > len(small)


def _label_column(names: list[str], body: list[_Row]) -> int:
    """The first filled column, unless it holds numbers and a column without a name holds text.

    If the numbers are measurements, the column of text may have a name.
    """
    unnamed = [i for i, name in enumerate(names) if not name]
    first = min(next(i for i, cell in enumerate(row.cells) if cell) for row in body)
    first = next((i for i, name in enumerate(names[:first]) if name), min(first, len(names) - 1))
    measured = are_measurements(row.cells[first] for row in body if first < len(row.cells))
    for i in (first, *unnamed, *range(len(names) * measured)):
        if any(i < len(row.cells) and not _VALUE.fullmatch(row.cells[i]) for row in body):
            return i
    return first


def _gct_header(rows: list[_Row], source: str) -> Header:
    sizes = rows[1].cells[: rows[1].reach] if len(rows) > 2 else []
    if len(sizes) not in (2, 4) or not all(re.fullmatch(r"[0-9]{1,9}", size) for size in sizes):
        raise InputError(f"{source}, row 2: a GCT file states its numbers of rows and columns here. Save it again.")
    n_rows, n_columns, n_annotations, n_annotation_rows = [*map(int, sizes), 1, 0][:4]
    names = rows[2].cells[: rows[2].reach]
    if len(names) != 1 + n_annotations + n_columns or len(rows) < 3 + n_annotation_rows:
        raise InputError(f"{source}, row 3: the header does not have the size that row 2 states. Correct one of them.")
    last = rows[2 + n_annotation_rows]
    return Header(names, "\t", last.number, last.last_line, 0, n_rows, range(1, 1 + n_annotations))


def _missing_columns(names: list[str], layout: TableFormat, source: str) -> InputError:
    if _is_plain_matrix(layout):
        wanted = f"a header row that names every column, with {layout.columns[0].name} first and then {layout.cells}"
    elif is_list(layout):
        wanted = "a single column, or one named " + " or ".join(repr(column.name) for column in layout.columns)
    else:
        wanted = "a header row with " + " and ".join(repr(column.name) for column in layout.columns if column.required)
    return InputError(
        f"{source} needs {wanted}. Its first full row has {some(names)}. "
        "Add or correct the header, and separate cells by commas, tabs or semicolons."
    )
