"""Plate readers' exports, which hold more than the readings: layouts, other reads, and words in place of numbers."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torchdemeter.errors import InputError
from torchdemeter.io.grids import Grid, count_numbers, header_row
from torchdemeter.io.headers import matched_columns
from torchdemeter.io.names import word
from torchdemeter.io.numbers import MISSING, NumberReader
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table

# Out of the detector's range, not read, or masked by the operator.
_UNMEASURED = (
    r"^(#?(ovrflw|ovfl|over|overflow|overrange|under|underflow|sat|saturated|missed|masked|invalid|error|low|high)"
    r"|range\?|\?+|-+|\*+|\*.+\*|[<>]=? ?[0-9.,]+)$"
)
_MOST_LISTED = 20


class Exports:
    """Takes the readings from one screen's files. `value` names the read, grid or column to take."""

    def __init__(self, value: str | None) -> None:
        self.value = value
        self._unmeasured: list[str] = []
        self._passed_over: list[str] = []
        self._lacking: list[str] = []

    def note(self, record: Record) -> None:
        record.note("Wells with a word such as OVRFLW in place of a reading are missing.", self._unmeasured)
        record.note("Layouts, other reads and repeats of a grid are left out.", self._passed_over)
        record.note("Grids lack some rows of the plate, whose wells are missing.", self._lacking)

    def table(self, source: Source, layout: TableFormat, value: str | None = None) -> Table:
        """Read a table of wells, whose chosen column becomes `value`."""
        header, is_frame = header_row(source, layout), isinstance(source, pd.DataFrame)
        name = _value_column(header, layout, value or self.value, "The table" if is_frame else str(source))
        columns = [
            Column(name, "text", "") if column.name == "value" else column
            for column in layout.columns
            if column.name == "value" or word(column.name) != word(name)
        ]
        table = read_table(source, replace(layout, columns=tuple(columns)), name="the table")
        cells = table.columns.pop(name)

        def place(row: int) -> str:
            return f"{table.place(row)}, column {name}"

        table.columns["value"] = _numbers(cells, place)
        self._note_words(cells, place)
        return table

    def without_layouts(self, grids: list[Grid]) -> list[Grid]:
        """A layout is a grid of labels. What is written above it also heads the grid that follows it."""
        kept: list[Grid] = []
        titles: tuple[str, ...] = ()
        for grid in grids:
            numbers = count_numbers(grid.cells)
            labels = (~_is_unmeasured(grid.cells) & ~np.isin(grid.cells, MISSING)).sum() - numbers
            if numbers > labels:
                kept.append(replace(grid, titles=(*grid.titles[:-1], *titles, grid.titles[-1])))
                titles = ()
            else:
                self._passed_over.append(_described(grid))
                titles = (*titles, *grid.titles[:-1])
        if not kept:
            raise InputError(f"{grids[0].place} has no grid of numbers, but only labels. Export the readings.")
        return kept

    def plates(self, grids: list[Grid], value: str | None = None) -> list[tuple[Grid, np.ndarray]]:
        """Choose one read among `grids`, and return its grid and numbers for each plate that they hold."""
        value = value or self.value
        reads = _by_read(grids)
        chosen = reads if value is None else _named(reads, value)
        numbers = {grid: _numbers(grid.cells, grid.locate) for read in chosen for grid in read}
        firsts = set({values.tobytes(): grid for grid, values in reversed(numbers.items())}.values())
        distinct = [read for read in chosen if firsts.intersection(read)]
        if len(distinct) != 1:
            raise _choice_needed(reads, value)
        self._passed_over += [_described(grid) for grid in grids if grid not in distinct[0]]
        for grid in distinct[0]:
            self._note_words(grid.cells, grid.locate)
            rows = len({well.rstrip("0123456789") for well in grid.wells})
            self._lacking += [_described(grid)] * (3 * rows**2 < 2 * len(grid.wells))  # plates are 2 by 3
        return [(grid, numbers[grid]) for grid in distinct[0]]

    def _note_words(self, cells: np.ndarray, place: Callable[[int], str]) -> None:
        indices = np.flatnonzero(_is_unmeasured(cells)).tolist()
        self._unmeasured += [f"{place(index)}: {cells[index]}" for index in indices]


def _is_unmeasured(cells: np.ndarray) -> np.ndarray:
    found = pc.match_substring_regex(pa.array(cells, pa.string()), _UNMEASURED, ignore_case=True)
    return found.to_numpy(zero_copy_only=False)


def _numbers(cells: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
    reader = NumberReader()
    values = reader.convert(pa.array(np.where(_is_unmeasured(cells), "", cells), pa.string()), place)
    reader.check_decimal_mark()
    return values


def _value_column(header: list[str], layout: TableFormat, value: str | None, source: str) -> str:
    found = matched_columns(header, layout)
    if not found:  # cellHTS2's files have no header
        return "value"
    taken = {i for name, positions in found.items() if name != "value" for i in positions}
    others = [name for i, name in enumerate(header) if name and i not in taken]
    if value is not None:
        chosen = [name for name in others if word(name) == word(value)]
    else:
        known = [header[i] for i in found.get("value", ())]
        chosen = [name for name in known if word(name) == "value"] or known or others
    if len(set(chosen)) != 1:
        cause = "does not say which column holds the readings" if value is None else f"has no column {value!r}"
        raise InputError(f"{source} {cause}. Choose one of {some(others, _MOST_LISTED) or 'none'} with --value.")
    return chosen[0]


def _by_read(grids: list[Grid]) -> list[list[Grid]]:
    """Grids of one name, each under its own heading of a plate, are one read of several plates."""
    reads: dict[object, list[Grid]] = {}
    for grid in grids:
        earlier = reads.get(grid.names)
        is_further_read = earlier and (not grid.names_a_plate or grid.rows[0] == earlier[-1].rows[0] + 1)
        reads.setdefault(grid if is_further_read else grid.names, []).append(grid)
    return list(reads.values())


def _named(reads: list[list[Grid]], value: str) -> list[list[Grid]]:
    """By a whole name, by number, by part of a name, or by part of any title, whichever first finds something."""
    wanted = " ".join(value.casefold().split())
    part = re.compile(rf"(?<!\d){re.escape(wanted)}(?!\d)" if wanted[-1:].isdigit() else re.escape(wanted))

    def within(names: tuple[str, ...]) -> bool:
        return bool(part.search(" ".join(" ".join(names).casefold().split())))

    tests: list[Callable[[int, Grid], bool]] = [
        lambda _, grid: wanted in map(str.casefold, (*grid.names, " ".join(grid.names))),
        lambda number, _: wanted == str(number),
        lambda _, grid: within(grid.names),
        lambda _, grid: within(grid.titles[:-1]),
    ]
    for test in tests:
        found = [[grid for grid in read if test(number, grid)] for number, read in enumerate(reads, 1)]
        if any(found):
            return list(filter(None, found))
    return []


def _choice_needed(reads: list[list[Grid]], value: str | None) -> InputError:
    cause = f"holds {len(reads)} reads or grids" if value is None else f"has no one read or grid named {value!r}"
    choices = [
        f"{number}: {' '.join(read[0].names)[:120]!r} (row {read[0].rows[0]})" for number, read in enumerate(reads, 1)
    ]
    return InputError(
        f"{reads[0][0].place} {cause}. Give --value the number, the name or part of the name of one. "
        f"{'; '.join(choices[:_MOST_LISTED])}{'; and more' * (len(reads) > _MOST_LISTED)}."
    )


def _described(grid: Grid) -> str:
    return f"{grid.place}, row {grid.rows[0]}" + f" ({' '.join(grid.names)[:60]})" * bool(grid.names)
