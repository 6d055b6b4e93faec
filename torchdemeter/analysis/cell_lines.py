"""Matching cell lines between tables, and groups of lines."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from torchdemeter.analysis.matrices import LINE_HEADERS, Matrix, read_matrix
from torchdemeter.assays.cell_lines import LineTable
from torchdemeter.errors import InputError
from torchdemeter.io.names import respelled
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table
from torchdemeter.library.gene_labels import spellings

LEAST_MATCHED = 0.25  # of the lines of the smaller table

LINE_LIST = TableFormat(
    "line-list",
    "The cell lines of one group. One bare column also does.",
    (Column("cell_line", "text", "A cell line.", required=False, aliases=LINE_HEADERS),),
)
LINE_GROUPS = TableFormat(
    "line-groups",
    "Groups or batches of cell lines.",
    (
        Column("cell_line", "text", "A cell line.", aliases=LINE_HEADERS),
        Column("group", "text", "Its group; blank for none.", aliases=("batch", "condition")),
    ),
)


class LineIndex:
    """Finds the cell lines of a score matrix: by name in any case, or through a table of other names."""

    def __init__(self, scores: Matrix, table: LineTable | None, record: Record) -> None:
        self._scores, self._record, self._table = scores, record, table
        self._exact = {line: place for place, line in enumerate(scores.lines)}
        keys = [self._keys(line) for line in scores.lines]
        uses = Counter(key for own in keys for key in own)
        self._places = {key: place for place, own in enumerate(keys) for key in own if uses[key] == 1}

    def find(self, names: Iterable[str]) -> np.ndarray:
        """Each name's place among the scores' lines, or -1."""
        loose = (next((self._places[key] for key in self._keys(name) if key in self._places), -1) for name in names)
        return np.array([self._exact.get(*both) for both in zip(names, loose, strict=True)], np.intp)

    def count(self, names: np.ndarray) -> int:
        return int((self.find(names) >= 0).sum())

    def match(self, names: np.ndarray, source: str, least: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The increasing places of the lines that `names` has, and theirs in `names`. Few matches are refused."""
        places, theirs = self._matched(names, source, least)
        absent = np.delete(self._scores.lines, places)
        self._record.note(f"Cell lines that {source} lacks are left out of its comparisons.", absent)
        return places, theirs

    def _matched(self, names: np.ndarray, source: str, least: int) -> tuple[np.ndarray, np.ndarray]:
        places, lines = self.find(names), self._scores.lines
        found = np.flatnonzero(places >= 0)
        found = found[np.argsort(places[found], kind="stable")]
        if len(twice := np.flatnonzero(np.diff(places[found]) == 0)):
            both = found[twice[0] : twice[0] + 2]
            raise InputError(f"{source}: {some(names[both])} are both the line {lines[places[both[0]]]!r}. Keep one.")
        absent = np.delete(lines, places[found])
        needed = max(least, int(np.ceil(LEAST_MATCHED * min(len(lines), len(names)))))
        if len(found) < needed:
            mend = "Add them to the table of --cell-lines." if self._table else _GIVE_TABLE
            raise InputError(
                f"{source} has {len(found):,} of the {len(lines):,} cell lines of {self._scores.source}, and "
                f"{needed:,} are needed. Without a match are its {some(names[places < 0], 3) or 'none'}, and the "
                f"scores' {some(absent, 3) or 'none'}. {mend}"
            )
        return places[found], found

    def read(self, source: Source, role: str, least: int = 1) -> tuple[np.ndarray, Matrix]:
        """The places of the lines that another matrix shares, and that matrix for those lines."""
        matrix = read_matrix(source, role, self._record, known_lines=self.count)
        places, theirs = self.match(matrix.lines, matrix.source, least)
        return places, matrix.take(lines=theirs)

    def listed(self, source: Source, role: str) -> np.ndarray:
        """The increasing places of the lines in a list, which may name others too."""
        table = read_table(source, LINE_LIST)
        self._record.read(table.source, role, table.sha256)
        names = pd.unique(table.columns["cell_line"])
        self._record.note(f"Cell lines of {table.source} have no scores.", names[self.find(names) < 0])
        return self._matched(names, table.source, 1)[0]

    def groups(self, source: Source, column: str | None, role: str) -> tuple[np.ndarray, str]:
        """Each line's group, blank for none, from `column` of a table or its usual one. Also the table's name."""
        line, group = LINE_GROUPS.columns
        group = replace(group, name=column, aliases=()) if column else group
        table = read_table(source, replace(LINE_GROUPS, columns=(line, group)), name=f"the {role} DataFrame")
        self._record.read(table.source, role, table.sha256)
        rows = pd.DataFrame({"line": table.columns[line.name], "group": table.columns[group.name]}).drop_duplicates()
        places, theirs = self.match(rows.line.to_numpy(), table.source)
        groups = np.full(len(self._scores.lines), "", object)
        groups[places] = rows.group.to_numpy()[theirs]
        if alike := respelled(groups):
            raise InputError(
                f"{table.source}: the groups {some(alike)} are nearly the same. "
                "Spell them alike, or make them differ by more than case."
            )
        return groups, table.source

    def _keys(self, line: str) -> list[str | int]:
        """Each of a line's names, or its row in the table."""
        rows = self._table.rows if self._table else {}
        return list(dict.fromkeys(rows.get(name.casefold(), name.casefold()) for name in spellings(line)))


_GIVE_TABLE = "If the two name lines differently, give --cell-lines a table of both names, such as DepMap's Model.csv."
