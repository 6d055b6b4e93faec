"""A table of reagents by samples, as `count`, MAGeCK, PoolQ or ScreenBEAM writes it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.problems import MAX_LISTED, Problems
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table
from torchdemeter.library.gene_labels import gene_ids, note_doubtful_genes
from torchdemeter.library.seeds import as_dna, is_sequence
from torchdemeter.library.targets import (
    ID_HEADERS,
    REAGENT_HEADERS,
    REAGENT_HEADERS_LAST,
    SEQUENCE_HEADERS,
    SYMBOL_HEADERS,
)

Values = Literal["counts", "log"]

MAX_LOG_INTENSITY = 40.0  # in log2, far above any scanner's range
MAX_COUNT = 1e12
_MOST_THOUSANDS = 100  # of reads of the median reagent. If 123.456 is a typical count, its point is decimal
_CELLS_LISTED = 5
_UNMAPPED = ("*", "__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique")
_FEWEST_TO_JUDGE = 200  # values of a sample, for their spread to say what they are
_MOST_ROUNDED_LOG, _MOST_LOG_SKEW = 24, 1.25  # the skew is a mean over a median

COUNTS = TableFormat(
    "counts",
    "One row for each reagent, with its read counts or log2 intensities.",
    (
        Column(
            "reagent",
            "text",
            "The reagent's id. The first column, if no header names it; the sequence, if there is no id.",
            required=False,
            aliases=(*REAGENT_HEADERS, "construct ids", "row barcode ids", "guide", "guide id", *REAGENT_HEADERS_LAST),
        ),
        Column(
            "gene",
            "text",
            "The gene that it targets.",
            required=False,
            aliases=("Gene Symbol", *SYMBOL_HEADERS[:-1], "Gene ID", *ID_HEADERS),
        ),
        Column(
            "sequence",
            "text",
            "Its sequence.",
            required=False,
            aliases=("Barcode Sequence", *SEQUENCE_HEADERS[1:], "row barcode", "construct barcode"),
        ),
    ),
    cells="a column for each sample",
)


@dataclass(frozen=True, eq=False)
class Counts:
    """Rows are in the table's order. Labels are object arrays of `str`."""

    source: str
    rows: np.ndarray  # each reagent's row number, for a message
    reagents: np.ndarray  # distinct
    genes: np.ndarray | None  # "" for no gene; None without the column
    sequences: np.ndarray | None  # upper-case DNA, or ""; None without the column, unless the ids are sequences
    samples: np.ndarray  # in the order asked for
    values: np.ndarray  # float64 [samples, reagents]; NaN is missing
    kind: Values


def read_counts(
    source: Source,
    samples: Mapping[str, str],
    *,
    kind: Values | None = None,
    record: Record | None = None,
    find_genes: bool = False,
) -> Counts:
    """Read the columns of `samples`, which maps each name to where it was given: a sheet's row, or an option.

    Unless `kind` says, whole numbers are counts, and fractions up to 40 are log2 intensities, except where their spread
    suggests the other. Unknown samples, repeated ids, negative counts and empty samples are refused all at once.
    With `find_genes`, the column of genes may have any header.
    """
    if kind not in (None, "counts", "log"):
        raise InputError(f"--values {kind} is not known. Choose counts, or log for log2 intensities.")
    table, problems = read_table(source, COUNTS, only=samples), Problems()
    if find_genes and "gene" not in table.columns and table.ignored:
        table = _with_genes(source, table, samples, record or Record())
    table = _without_unmapped(table, record or Record())
    position = {name: i for i, name in enumerate(table.cell_names)}
    problems += [
        f"{place}: the sample {name!r} is not a column of {table.source}, which has "
        f"{some([*table.ignored, *table.cell_names], 8)}. Correct the name, or leave the sample out."
        for name, place in samples.items()
        if name not in position
    ]
    reagents = table.columns.get("reagent", table.columns.get("sequence"))
    if reagents is None:
        problems.append(f"{table.source} has no column of reagents. Name it 'reagent'.")
        raise problems.error()
    problems += _label_problems(table, reagents)
    if _may_be_grouped(table, kind):
        problems.append(
            f"{table.doubtful_point} may have a thousands separator, since every point has three digits after it. "
            "Save counts without one. If they are decimals, give --values log for log2 intensities, or save "
            "normalised counts with four digits after the point."
        )
        raise problems.error()
    if kind is None and (kind := _evident_kind(table.cells)) is None:
        problems.append(
            f"{table.source} goes up to {np.nanmax(table.cells):g}, and may hold counts or logarithms. Give --values "
            "counts for counts, normalised counts or raw intensities, or --values log for log2 intensities. "
            "If 1.234 stands for 1234, save the table without thousands separators."
        )
        raise problems.error()
    problems += _value_problems(table, kind)
    problems.refuse()
    genes = gene_ids(table.columns["gene"]) if "gene" in table.columns else None
    if record is not None:
        record.read(table.source, "counts", table.sha256)
        record.note(f"Columns of {table.source} that are not named as samples are ignored.", table.ignored)
        note_doubtful_genes([] if genes is None else genes, table.source, record)
    order = [position[name] for name in samples]
    values = table.cells if order == sorted(order) else table.cells[order]
    return Counts(table.source, table.rows, reagents, genes, _sequences(table), table.cell_names[order], values, kind)


def _with_genes(source: Source, table: Table, samples: Mapping[str, str], record: Record) -> Table:
    """ScreenBEAM goes by position. Take the first spare column, if it holds names that reagents share."""
    reagent, gene, sequence = COUNTS.columns
    layout = replace(COUNTS, columns=(reagent, replace(gene, aliases=table.ignored[:1]), sequence))
    again = read_table(source, layout, only=samples)
    labels = pd.Series(again.columns.get("gene", ()), dtype=object)
    if not labels.duplicated().any() or labels.str.contains("[A-Z]{2}|[a-z]{2}").mean() < 0.5:
        return table
    record.note(f"{table.source} has no column named 'gene', so another gives the genes.", table.ignored[:1])
    return again


def _without_unmapped(table: Table, record: Record) -> Table:
    """samtools idxstats counts the reads that matched no reagent in a row `*`, and HTSeq in rows of its own."""
    labels = table.columns.get("reagent", table.columns.get("sequence"))
    if labels is None or not (unmapped := pd.Index(labels).isin(_UNMAPPED)).any() or unmapped.all():
        return table
    record.note(f"An aligner's rows of unmapped reads in {table.source} are left out.", labels[unmapped])
    columns = {name: column[~unmapped] for name, column in table.columns.items()}
    return replace(table, rows=table.rows[~unmapped], columns=columns, cells=table.cells[:, ~unmapped])


def _sequences(table: Table) -> np.ndarray | None:
    if "sequence" in table.columns:
        return as_dna(table.columns["sequence"])
    labels = table.columns["reagent"]
    return as_dna(labels) if all(map(is_sequence, labels)) else None


def _may_be_grouped(table: Table, kind: Values | None) -> bool:
    """Whether 1.234 may be a count of 1234. Saying that the values are counts does not tell which it is."""
    if not table.doubtful_point or kind == "log":
        return False
    fractions = table.cells[table.cells > np.floor(table.cells)]
    return kind is None or not len(fractions) or bool(np.median(fractions) < _MOST_THOUSANDS)


def _evident_kind(cells: np.ndarray) -> Values | None:
    whole, high, judged, skewed = True, 0.0, False, False
    for column in cells:
        present = column[np.isfinite(column)]
        whole = whole and bool((present == np.trunc(present)).all())
        high = max(high, present.max(initial=0))
        if high <= MAX_LOG_INTENSITY and len(present) >= _FEWEST_TO_JUDGE and present.min() >= 0:
            judged, skewed = True, skewed or bool(present.mean() > _MOST_LOG_SKEW * np.median(present))
    if whole:  # or rounded logarithms
        return None if judged and high <= _MOST_ROUNDED_LOG else "counts"
    return "log" if high <= MAX_LOG_INTENSITY and not skewed else None  # or counts scaled to small numbers


def _label_problems(table: Table, reagents: np.ndarray) -> list[str]:
    blank = reagents == ""
    codes = pd.factorize(reagents)[0]
    first = np.unique(codes, return_index=True)[1][codes]
    repeats = np.flatnonzero((first != np.arange(len(codes))) & ~blank)
    return [
        f"{table.place(row)} has no reagent id. Label the row or remove it."
        for row in np.flatnonzero(blank)[:MAX_LISTED]
    ] + [
        f"{table.place(row)}: the reagent {reagents[row]!r} is repeated from row {table.rows[first[row]]}. "
        "Give each row its own id, or keep one of them."
        for row in repeats[:MAX_LISTED]
    ]


def _value_problems(table: Table, kind: Values) -> list[str]:
    found: list[str] = []
    for column, (name, values) in enumerate(zip(table.cell_names, table.cells, strict=True)):
        if not np.nan_to_num(values).any():
            found.append(f"{table.source}, column {name}: every value is zero or blank. Leave the sample out.")
        if kind == "counts":
            faults = {
                'is negative. Counts cannot be; for fold changes use "torchdemeter fit".': values < 0,
                "is too large for a count. Correct it.": values > MAX_COUNT,
            }
        else:
            faults = {"is not a log2 intensity. Correct it, or leave it blank.": np.abs(values) > MAX_LOG_INTENSITY}
        for complaint, wrong in faults.items():
            rows = np.flatnonzero(wrong)
            found += [f"{table.place(row, column)}: {values[row]:g} {complaint}" for row in rows[:_CELLS_LISTED]]
            if len(rows) > _CELLS_LISTED:
                found[-1] += f" The column has {len(rows) - _CELLS_LISTED:,} more such values."
    return found
