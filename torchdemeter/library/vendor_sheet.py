"""A library sheet as vendors and other tools supply it: reagents' ids, genes and sequences."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.names import word
from torchdemeter.io.problems import MAX_LISTED, Problems
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source, TextColumns, read_columns
from torchdemeter.library.gene_labels import FAMILY_JOINER, gene_ids, is_target, note_doubtful_genes
from torchdemeter.library.pools import POOL_JOINER, as_reagents, members, pool_of, pool_sizes
from torchdemeter.library.search import MAX_LENGTH
from torchdemeter.library.seeds import MIR30_OLIGO, TRC_BARCODE, as_dna, is_sequence
from torchdemeter.library.sheet_columns import LIBRARY_SHEET, SheetColumns, find_columns, holds_sequences

MAX_REAGENTS = 2_000_000
_NOT_GIVEN = ("NA", "N/A", "#N/A")  # as R and spreadsheets write a blank
_OVERHANG = re.compile(r"[ACGU]{19}([acgtu]{2}|(\[?d[ACGTU]\]?){2})")


@dataclass(frozen=True, eq=False)
class LibrarySheet:
    source: str
    rows: pd.DataFrame  # reagent, gene and sequence, each such row once; "" for none; a pool's sequences joined by +
    kind: str | None = None  # of its sequences, where the sheet shows it

    def by_sequence(self) -> pd.DataFrame:
        """One row for each sequence, with its ids and its genes joined by `&`."""
        return _merged(self.rows, "sequence", ("reagent", "gene")).reset_index()[["reagent", "gene", "sequence"]]

    def describe(self, labels: Iterable[str]) -> pd.DataFrame:
        """For each label: `found`, its `gene` (several joined by `&`) and its `sequence`.

        A label is an id in any case, a sequence, a TRC hairpin's first 20 bases, or ids that `count` joined by `&`.
        """
        by_id = _merged(self.rows, "reagent", ("gene",))
        by_sequence = _merged(self.rows[self.rows.sequence != ""], "sequence", ("gene",))
        known = pd.concat([by_id.reset_index(), by_sequence.reset_index()], ignore_index=True)
        spelled = as_reagents(labels)
        position = dict(zip(by_sequence.index, range(len(by_id), len(known)), strict=True))
        position |= dict(zip(by_id.index, range(len(by_id)), strict=True))
        found = np.array([position.get(label, -1) for label in spelled], int)
        if len(missing := np.flatnonzero(found < 0)):
            loose = pd.Series(range(len(known)), [*by_id.index.str.casefold(), *by_sequence.index.str[:TRC_BARCODE]])
            nearly = loose[~loose.index.duplicated(keep=False)].to_dict()
            for i, label in zip(missing, spelled[missing], strict=True):
                first = position.get(label.partition(FAMILY_JOINER)[0], -1)
                merged = position.get(known.sequence.iat[first], first) if first >= 0 else -1
                found[i] = nearly.get(label, nearly.get(label.casefold(), merged))
        described = known[["gene", "sequence"]].reindex(found, fill_value="").reset_index(drop=True)
        return described.assign(found=found >= 0)


def read_library_sheet(
    sources: Source | Sequence[Source], record: Record, shortest: int = 15, *, pools: bool = False
) -> LibrarySheet:
    """Read one sheet, or several as one library.

    Each sequence needs `shortest` bases; with 0, a reagent may have none. With `pools`, it may have several.
    """
    listed = sources if isinstance(sources, list | tuple) else [sources]
    tables = [read_columns(source, LIBRARY_SHEET, holds_sequences, name="the library") for source in listed]
    parts, kinds, problems = [], set(), Problems()
    for table in tables:
        record.read(table.source, "library", table.sha256)
        columns = find_columns(table, shortest, record)
        _check_columns(table, columns, shortest, pools)
        parts.append(_rows(table, columns, _sequences(table, columns, shortest, pools, record, problems), pools))
        kinds.add(_kind(table, columns))
    source = ", ".join(table.source for table in tables)
    if len(kinds) > 1 and "guide" in kinds:
        problems.append(f"Of {source}, some have antisense strands and others sense strands. Give one kind.")
    rows = pd.concat(parts, keys=range(len(parts)))
    distinct = rows[rows.sequence != ""].drop_duplicates(["reagent", "sequence"])
    problems += [
        f"{tables[sheet].place(row)}: {reagent!r} has another sequence in an earlier "
        f"{'sheet' if pools else 'row'}. Give each reagent one sequence."
        for (sheet, row), reagent in distinct.reagent[distinct.reagent.duplicated()][:MAX_LISTED].items()
    ]
    if rows.empty:
        problems.append(f"{source} has no reagents. Check that it is the right file.")
    problems.refuse()
    if (rows.sequence == "").any():
        rows["sequence"] = distinct.set_index("reagent").sequence.reindex(rows.reagent, fill_value="").to_numpy()
    note_doubtful_genes(rows.gene, source, record)
    return LibrarySheet(source, rows.drop_duplicates().reset_index(drop=True), kinds.pop() if len(kinds) == 1 else None)


def _check_columns(table: TextColumns, columns: SheetColumns, shortest: int, pools: bool) -> None:
    if len(table.rows) > MAX_REAGENTS:
        raise InputError(f"{table.source} has more than the limit of {MAX_REAGENTS:,} reagents. Split it by pool.")
    if not columns.sequences and (shortest or columns.reagent is None):
        wanted = "" if shortest else ", and none of ids. Name that one 'reagent'"
        raise InputError(f"{table.source} has no column of sequences of 15 bases or more{wanted}.")
    if len(columns.sequences) > 1 and not pools:
        raise InputError(
            f"{table.source} has sequences in {', '.join(map(table.title, columns.sequences))}. "
            "Give each reagent a row of its own, or name the one column to use 'sequence'."
        )


def _cells(table: TextColumns, column: int | None) -> np.ndarray:
    if column is None:
        return np.full(len(table.rows), "", object)
    cells = table.text(column)
    return np.where(pd.Index(cells).isin(_NOT_GIVEN), "", cells)


def _sequences(
    table: TextColumns, columns: SheetColumns, shortest: int, pools: bool, record: Record, problems: Problems
) -> np.ndarray:
    """Each row's, as DNA. A row with nothing in it, such as an empty well's, has none and is no fault."""
    first, *others = [_cells(table, i) for i in columns.sequences] or [_cells(table, None)]
    written = first if not others else [POOL_JOINER.join(filter(None, row)) for row in zip(first, *others, strict=True)]
    sequences = as_reagents(written) if pools else as_dna(written)
    owners, singles = members(sequences) if pools else (np.arange(len(sequences)), sequences)
    unfit = np.unique(owners[[not (shortest <= len(text) <= MAX_LENGTH and is_sequence(text)) for text in singles]])
    if not shortest:
        record.note(
            f"Cells of {table.source} that are not sequences are taken for blanks.",
            filter(None, (written[row] for row in unfit)),
        )
        sequences[unfit] = ""
        return sequences
    labelled = np.any([_cells(table, i) != "" for i in (columns.reagent, *columns.genes)], axis=0)
    problems += [
        f"{table.place(row)}: {written[row][:40]!r} is not a sequence of {shortest} to {MAX_LENGTH} bases (A, C, G "
        "and T or U). Correct it, or remove the row."
        for row in unfit[labelled[unfit] | (sequences[unfit] != "")][:MAX_LISTED]
    ]
    return sequences


def _rows(table: TextColumns, columns: SheetColumns, sequences: np.ndarray, pools: bool) -> pd.DataFrame:
    ids, genes = as_dna(_cells(table, columns.reagent)), _cells(table, None)
    for column in columns.genes:
        genes = np.where(genes == "", gene_ids(_cells(table, column)), genes)
    genes = np.where(is_target(genes), genes, "")
    if pools and columns.reagent is None:  # a pool with no id goes by its gene, if that has no other
        ids = np.where((pool_sizes(sequences) > 1) & ~pd.Index(genes).duplicated(keep=False), genes, ids)
    rows = pd.DataFrame({"reagent": np.where(ids == "", sequences, ids), "gene": genes, "sequence": sequences})
    if pools and columns.pool is not None:  # a well may hold the pool, or one of its siRNAs
        rows = pd.concat([rows, rows.assign(reagent=_cells(table, columns.pool))])
    rows = rows[rows.reagent != ""]
    if pools:
        pooled: dict[str, list[str]] = {}
        for reagent, sequence in zip(rows.reagent, rows.sequence, strict=True):
            pooled.setdefault(reagent, []).extend(sequence.split(POOL_JOINER))
        rows = rows.assign(sequence=[pool_of(pooled[reagent]) for reagent in rows.reagent])
    return rows


def _kind(table: TextColumns, columns: SheetColumns) -> str | None:
    if not columns.sequences or columns.antisense:
        return "guide" if columns.antisense else None
    cells = table.examples(columns.sequences[0], 20)
    if all(MIR30_OLIGO.fullmatch(cell.upper().replace("U", "T")) for cell in cells):
        return "mir30"
    named = "sirna" in word(table.names[columns.sequences[0]])
    return "sirna" if named or len(columns.sequences) > 1 or all(map(_OVERHANG.fullmatch, cells)) else None


def _merged(rows: pd.DataFrame, key: str, columns: Iterable[str]) -> pd.DataFrame:
    """One row for each `key`, with the labels of `columns` joined by `&`."""
    shared = rows[key].duplicated(keep=False)
    table = rows.drop_duplicates(key).set_index(key)
    for column in columns:
        labels: dict[str, set[str]] = {}
        for own, label in zip(rows[key][shared], rows[column][shared], strict=True):
            labels.setdefault(own, set()).add(label)
        table.loc[list(labels), column] = [FAMILY_JOINER.join(sorted(names - {""})) for names in labels.values()]
    return table
