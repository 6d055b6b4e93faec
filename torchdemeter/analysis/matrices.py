"""Matrices of genes and cell lines, whichever way round they are saved."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.depmap_hdf5 import is_depmap_hdf5, read_depmap_hdf5
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table
from torchdemeter.library.gene_index import GeneIndex
from torchdemeter.library.gene_labels import dates_among, split_labels
from torchdemeter.results.scaling import WeightedAverage

Axis = Literal["rows", "columns"]
Selection = slice | np.ndarray

LINE_HEADERS = ("ModelID", "DepMap_ID", "Broad_ID", "CCLE_ID", "CCLE_Name")
MAX_GENES, MAX_LINES = 100_000, 10_000
MOST_LINES = 3_000  # more labels than this on one axis alone are taken for genes
_LINE_NAME = re.compile(r"ACH-\d{6}|[A-Z0-9/-]+(_[A-Z]+)+( \(ACH-\d{6}\))?")
_GENE_NAME = re.compile(r"\S+ \((?!ACH-)\S+\)|\d+")


GENE_MATRIX = TableFormat(
    "gene-matrix",
    "Scores, their SDs or molecular features, with genes in rows or in columns. A gene is an id, a symbol or "
    "'SYMBOL (id)'.",
    (
        Column("label", "text", "The first column, under any header: a gene or a cell line.", required=False),
        Column("gene", "text", "The label, where rows are genes.", required=False, aliases=("Gene ID", "Entrez ID")),
        Column("symbol", "text", "The row's gene symbol.", required=False, aliases=("Gene Symbol", "Description")),
        Column("cell_line", "text", "The label, where rows are cell lines.", required=False, aliases=LINE_HEADERS),
        Column(
            "IsDefaultEntryForModel",
            "flag",
            "DepMap's: rows with No are left out.",
            required=False,
            aliases=("is_default_entry",),
        ),
        *(
            Column(name, "text", "DepMap's; not used.", required=False)
            for name in ("SequencingID", "ProfileID", "ModelConditionID", "IsDefaultEntryForMC")
        ),
    ),
    cells="one column of numbers for each cell line or gene",
    max_columns=MAX_GENES,
)


@dataclass(frozen=True, eq=False)
class Matrix:
    source: str
    ids: np.ndarray
    symbols: np.ndarray
    lines: np.ndarray
    values: np.ndarray  # [genes, lines]; NaN is missing
    sd: np.ndarray | None = None  # [genes, lines]; above 0 wherever there is a value

    @cached_property
    def index(self) -> GeneIndex:
        return GeneIndex(self.ids, self.symbols)

    @property
    def precision(self) -> np.ndarray | None:
        return None if self.sd is None else 1 / np.square(self.sd)

    def means(self) -> np.ndarray:
        """[genes]: over lines, weighted by precision."""
        average = WeightedAverage(len(self.values))
        average.add(self.values.T, np.ones((1, 1), np.float32) if self.sd is None else self.sd.T)
        return average.value

    def take(self, genes: Selection = slice(None), lines: Selection = slice(None)) -> Self:
        def part(array: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(array[genes][:, lines])

        labels = {"ids": self.ids[genes], "symbols": self.symbols[genes], "lines": self.lines[lines]}
        return replace(self, values=part(self.values), sd=None if self.sd is None else part(self.sd), **labels)  # type: ignore[arg-type]

    def labels(self, genes: Selection = slice(None), names: tuple[str, str] = ("gene", "symbol")) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(names, (self.ids[genes], self.symbols[genes]), strict=True)))


def read_matrix(
    source: Source,
    role: str,
    record: Record,
    *,
    genes_in: Axis | None = None,
    known_lines: Callable[[np.ndarray], int] | None = None,
) -> Matrix:
    """Read a matrix. Unless `genes_in` says, its lines lie on the axis with more `known_lines`, or as labels show."""
    if isinstance(source, pd.DataFrame) and _reads_faster_transposed(source):
        genes_in = genes_in or {"cell_line": "columns", "gene": "rows"}.get(source.index.name)  # type: ignore[assignment]
        source, genes_in = source.T, genes_in and ("rows" if genes_in == "columns" else "columns")
    if is_depmap_hdf5(source):
        table = read_depmap_hdf5(Path(source), "label")
    else:
        table = read_table(source, GENE_MATRIX, name=f"the {role} DataFrame", dtype=np.float32)
    record.read(table.source, role, table.sha256)
    header = next((name for name in ("cell_line", "gene", "label", "symbol") if name in table.columns), None)
    if header in ("label", None) and {"ProfileID", "SequencingID"} & table.columns.keys():
        raise InputError(f"{table.source} names profiles, and not their cell lines. Add DepMap's column ModelID.")
    if header is None:
        raise InputError(f"{table.source} has no column of genes or cell lines. Put their names in its first column.")
    kept = table.columns.get("IsDefaultEntryForModel", np.ones(len(table.rows), bool))
    rows, columns = table.columns[header][kept], table.cell_names
    _check_labels(rows, table.rows[kept], table.source)
    cells = table.cells if kept.all() else table.cells[:, kept]
    if (infinite := np.isinf(cells)).any():
        column, row = np.argwhere(infinite)[0]
        place = table.place(np.flatnonzero(kept)[row], column)
        raise InputError(f"{place} is infinite or too large. Correct it, or leave the cell empty.")
    if (genes_in or _gene_axis(header, rows, columns, known_lines, table.source)) == "rows":
        (ids, symbols), lines, values = split_labels(rows), columns, cells.T
        if "symbol" in table.columns and header != "symbol":
            given = table.columns["symbol"][kept]
            symbols = np.where(given == "", symbols, given)
    else:
        (ids, symbols), lines, values = split_labels(columns), rows, cells
    if len(ids) > MAX_GENES or len(lines) > MAX_LINES:
        raise InputError(
            f"{table.source} has {len(ids):,} genes and {len(lines):,} cell lines, and the limits are {MAX_GENES:,} "
            f"and {MAX_LINES:,}. Check that it holds genes, not hairpins or probes, or split it."
        )
    record.note(f"Genes in {table.source} look like dates made by a spreadsheet.", dates_among(symbols))
    return Matrix(table.source, ids, symbols, lines, np.ascontiguousarray(values))


def _reads_faster_transposed(frame: pd.DataFrame) -> bool:
    """The reader's cost goes by the column."""
    is_numeric = all(map(pd.api.types.is_any_real_numeric_dtype, set(frame.dtypes)))
    return is_numeric and frame.shape[1] > len(frame) and not isinstance(frame.index, pd.RangeIndex)


def _check_labels(labels: np.ndarray, numbers: np.ndarray, source: str) -> None:
    if not len(labels):
        raise InputError(f"{source}: no row is a default entry. Remove that column to use them.")
    if (blank := labels == "").any():
        raise InputError(f"{source}, row {numbers[blank.argmax()]} has no gene or cell line. Name it, or remove it.")
    if (again := pd.Index(labels).duplicated()).any():
        label = labels[again.argmax()]
        first, second = numbers[labels == label][:2]
        raise InputError(f"{source}: {label!r} is repeated (rows {first} and {second}). Keep one row, or merge them.")


def _gene_axis(
    header: str, rows: np.ndarray, columns: np.ndarray, known_lines: Callable[[np.ndarray], int] | None, source: str
) -> Axis:
    def like_genes(labels: np.ndarray) -> int:
        shares = [np.mean([bool(name.fullmatch(label)) for label in labels]) for name in (_GENE_NAME, _LINE_NAME)]
        return int(shares[0] > 0.5) - int(shares[1] > 0.5)

    signs = (
        known_lines(columns) - known_lines(rows) if known_lines else 0,
        (header in ("gene", "symbol")) - (header == "cell_line"),
        (len(rows) > MOST_LINES) - (len(columns) > MOST_LINES),
        like_genes(rows) - like_genes(columns),
        -is_depmap_hdf5(source),  # Chronos and the export have lines in rows
        known_lines is not None,  # no line matches either way, which the caller reports
    )
    if sign := next(filter(None, signs), 0):
        return "rows" if sign > 0 else "columns"
    raise InputError(
        f"{source} does not show which way round it is: its rows are {some(rows, 2)}, and its columns "
        f"{some(columns, 2)}. Give --genes-in rows or --genes-in columns."
    )
