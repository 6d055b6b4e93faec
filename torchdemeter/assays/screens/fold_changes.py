"""One batch's matrix of fold changes: read, checked, cleaned and sorted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from torchdemeter.assays.screens.missing_codes import MAX_FOLD_CHANGE, find_codes, lone_extremes, wild_limit
from torchdemeter.assays.screens.repeated_values import pool_labels
from torchdemeter.assays.screens.signs import check_lines_agree
from torchdemeter.errors import InputError
from torchdemeter.io.records import MAX_NOTE_ITEMS, Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table
from torchdemeter.library.gene_labels import gene_ids
from torchdemeter.library.pools import as_reagents, unfit_reagent
from torchdemeter.library.seeds import CHOICES, DEFAULT_KIND
from torchdemeter.library.targets import (
    MAX_GENES_PER_HAIRPIN,
    MEMBER_COLUMNS,
    MIN_MATCHED_SHARE,
    REAGENT_HEADERS,
    SEQUENCE_HEADERS,
    SYMBOL_HEADERS,
    Targets,
    pool_names,
    pools_in,
)

_ENOUGH_VALUES = 50  # to be sure that some fold changes would differ, and that some would be negative
_GIVE_FOLD_CHANGES = "Give log2 fold changes against the plasmid or the first day, as torchdemeter lfc makes them."
_REMARKS = ("notes", "remarks", "comment", "comments")

FOLD_CHANGES = TableFormat(
    "fold_changes",
    "One batch of screens: hairpins in rows and cell lines in columns.",
    (
        Column(
            "Hairpin",
            "text",
            "A sequence, or an id in the targets file. The first column, if no header names it.",
            aliases=("Barcode Sequence", *SEQUENCE_HEADERS, "reagent", *REAGENT_HEADERS),
        ),
        Column(
            "Description",
            "text",
            "Ignored.",
            required=False,
            aliases=("Gene ID", "Gene Symbol", *SYMBOL_HEADERS, *_REMARKS),
        ),
    ),
    cells="a column of log2 fold changes for each cell line",
)
# A sheet of pools without ids is labelled by gene, and may be its own targets file.
POOL_FOLD_CHANGES = replace(
    FOLD_CHANGES,
    name="pool_fold_changes",
    meaning="One batch of screens of siRNA pools that the targets file gives no ids.",
    columns=(
        Column("Hairpin", "text", "The pool's gene.", aliases=("Gene ID", "Gene Symbol", *SYMBOL_HEADERS)),
        Column("Description", "text", "Ignored.", required=False, aliases=_REMARKS),
        *MEMBER_COLUMNS,
    ),
)


@dataclass(frozen=True, eq=False)
class FoldChanges:
    source: str
    lines: np.ndarray  # sorted labels
    hairpins: np.ndarray  # sorted labels
    values: np.ndarray  # float32 [lines, hairpins]


def read_fold_changes(source: Source, name: str, targets: Targets, kind: str | None, record: Record) -> FoldChanges:
    table = read_table(source, POOL_FOLD_CHANGES if targets.by_gene else FOLD_CHANGES, name=name, dtype=np.float32)
    record.read(table.source, "fold_changes", table.sha256)
    written = as_reagents(table.columns["Hairpin"])
    if (pools := pools_in(table)) is not None:
        written = pool_names(gene_ids(written), pools)
    hairpins = targets.respelled(written)
    record.note(f"Hairpins of {table.source} match the targets by their first 20 bases.", written[written != hairpins])
    targets = targets.with_pools(hairpins)
    _check_mapped(table, hairpins, targets)
    genes = targets.first_genes(hairpins)
    _blank_unmeasured(table, hairpins, genes, record)
    rows = _first_of_repeats(table, hairpins, record)
    promiscuous = pd.Index(hairpins[rows]).isin(targets.promiscuous)
    record.note(
        f"Hairpins of {table.source} that target more than {MAX_GENES_PER_HAIRPIN} genes are dropped.",
        hairpins[rows[promiscuous]],
    )
    columns, rows = _informative(table, hairpins, rows[~promiscuous], record)
    _check_sequences(table, rows, targets.sequences_of(hairpins[rows]), kind)
    values = np.empty((len(columns), len(rows)), np.float32)
    for line, column in zip(values, columns, strict=True):
        line[:] = table.cells[column, rows]
    hairpins, genes, lines = hairpins[rows], genes[rows], table.cell_names[columns]
    labels = pool_labels(hairpins, genes, values, targets, table.source)
    if len(merged := hairpins[labels != hairpins]):
        record.note(f"Reagents of one gene with equal values in {table.source} are one pool, and count once.", merged)
        hairpins, first = np.unique(labels, return_index=True)
        values = np.ascontiguousarray(values[:, first])
    check_lines_agree(values, lines, table.source)
    return FoldChanges(table.source, lines, hairpins, values)


def _check_mapped(table: Table, hairpins: np.ndarray, targets: Targets) -> None:
    if targets.knows(hairpins).mean() < MIN_MATCHED_SHARE <= targets.knows(as_reagents(table.cell_names)).mean():
        raise InputError(
            f"{table.source} is transposed: its columns are hairpins ({some(table.cell_names, 2)}). "
            "Put hairpins in rows and cell lines in columns."
        )
    targets.check_matched(hairpins, table.source)


def _blank_unmeasured(table: Table, hairpins: np.ndarray, genes: np.ndarray, record: Record) -> None:
    cells = table.cells

    def blank(what: str, chosen: Iterable[tuple[int, np.ndarray]]) -> None:
        places: list[str] = []
        count = 0
        for column, rows in chosen:
            cells[column, rows] = np.nan
            count += len(rows)
            places += [
                f"{name} in {table.cell_names[column]}" for name in hairpins[rows[: MAX_NOTE_ITEMS - len(places)]]
            ]
        record.note(f"{what} in {table.source} are treated as missing.", places, count)

    blank("Infinite values", enumerate(np.flatnonzero(np.isinf(line)) for line in cells))
    _check_some_negative(table)
    _check_no_counts(table)
    for code in find_codes(cells):
        blank(
            f"Values of {code:g}, which looks like a code,", enumerate(np.flatnonzero(line == code) for line in cells)
        )
    limit = wild_limit(cells)
    blank("Values far beyond all others", enumerate(np.flatnonzero(np.abs(line) > limit) for line in cells))
    blank("Extreme values that no other hairpin or line bears out", lone_extremes(cells, genes).items())
    _check_some_negative(table)  # the only ones may have been codes


def _check_some_negative(table: Table) -> None:
    if (np.fmin.reduce(table.cells, axis=1) < 0).any():
        return
    high = np.fmax.reduce(table.cells, axis=None)
    if high > MAX_FOLD_CHANGE or np.count_nonzero(table.cells > 0) >= _ENOUGH_VALUES:
        raise InputError(
            f"{table.source} has no negative value, and goes up to {high:g}: "
            f"these look like counts, abundances or ratios, not log fold changes. {_GIVE_FOLD_CHANGES}"
        )


def _check_no_counts(table: Table) -> None:
    """Codes are a few numbers, and wild values are rare. Many different large ones are another kind of column."""
    for column, values in enumerate(table.cells):
        if len(np.unique(values[np.abs(values) > MAX_FOLD_CHANGE])) > max(2, 0.1 * len(values)):
            row = int(np.nanargmax(np.abs(values)))
            raise InputError(
                f"{table.place(row, column)}: {values[row]:g} is too large for a log2 fold change, as is much of "
                f"that column. It may hold counts. {_GIVE_FOLD_CHANGES}"
            )


def _first_of_repeats(table: Table, hairpins: np.ndarray, record: Record) -> np.ndarray:
    """The row of each hairpin, in the order of their labels."""
    unlabelled = np.flatnonzero(hairpins == "")
    if len(filled := unlabelled[~np.isnan(table.cells[:, unlabelled]).all(axis=0)]):
        raise InputError(f"{table.place(filled[0])} has values but no hairpin. Label the row or remove it.")
    codes = pd.factorize(hairpins, sort=True)[0]
    first = np.unique(codes, return_index=True)[1]
    repeats = np.setdiff1d(np.arange(len(codes)), first)
    for column, values in enumerate(table.cells):
        again, before = values[repeats], values[first[codes[repeats]]]
        if len(differing := repeats[(again != before) & ~(np.isnan(again) & np.isnan(before))]):
            row, earlier = differing[0], first[codes[differing[0]]]
            raise InputError(
                f"{table.place(row, column)}: the hairpin {hairpins[row]} is repeated from row {table.rows[earlier]} "
                f"with a different value ({values[row]:g} against {values[earlier]:g}). "
                "Keep one row for each hairpin, such as their median."
            )
    record.note(f"Identical repeated rows of {table.source} are merged.", sorted(set(hairpins[repeats]) - {""}))
    return first[hairpins[first] != ""]


def _informative(table: Table, hairpins: np.ndarray, rows: np.ndarray, record: Record) -> tuple[np.ndarray, np.ndarray]:
    """The columns, in the order of their labels, and those of `rows`, that have something to fit."""
    columns, blank, constant = [], [], []
    measured = np.zeros(len(rows), bool)
    for column in np.argsort(table.cell_names):
        values = table.cells[column, rows]
        present = ~np.isnan(values)
        if not present.any():
            blank.append(column)
        elif np.count_nonzero(present) >= _ENOUGH_VALUES and np.fmin.reduce(values) == np.fmax.reduce(values):
            constant.append(column)
        else:
            columns.append(column)
            measured |= present
    if not columns:
        raise InputError(f"{table.source} has no usable values: every column is blank or constant. Leave it out.")
    record.note(f"Cell lines with no values in {table.source} are dropped from it.", table.cell_names[blank])
    record.note(f"Cell lines with one value throughout {table.source} are dropped from it.", table.cell_names[constant])
    record.note(f"Hairpins with no values in {table.source} are dropped from it.", hairpins[rows[~measured]])
    return np.array(columns), rows[measured]


def _check_sequences(table: Table, rows: np.ndarray, sequences: np.ndarray, kind: str | None) -> None:
    if unfit := unfit_reagent(sequences, kind or DEFAULT_KIND):
        index, complaint = unfit
        raise InputError(
            f"{table.place(rows[index])}: {complaint}, so its seed is unknown. "
            f"Correct it, give reagent ids a sequence column in the targets file, or set --sequences to {CHOICES}."
        )
