"""Which column of a library sheet is which: judged by what the columns hold, with their headers as hints."""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from torchdemeter.io.headers import matched_columns
from torchdemeter.io.names import word
from torchdemeter.io.numbers import NUMBER
from torchdemeter.io.records import Record
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import TextColumns
from torchdemeter.library.pools import POOL_JOINER, as_reagents
from torchdemeter.library.seeds import as_dna, is_sequence, reverse_complement
from torchdemeter.library.targets import ID_HEADERS, REAGENT_HEADERS, REAGENT_HEADERS_LAST, SEQUENCE_HEADERS

_JUDGED_CELLS = 200
_MOST_PER_GENE = 100  # reagents; the deepest libraries have about 50
_NEARLY_ALL = 0.9
_SHARED_BASES = 15
_ANTISENSE = re.compile("antisense|guidestrand")
_SUBLIBRARY = re.compile(r"(sub)?(pool|lib|library|set|plate|batch|module)[\W_]*([a-z]|\d+)", re.IGNORECASE)
_SCORE_OR_WORDS = re.compile(r"^\W*\d{0,3}[.,](?!0$)\d+([eE][+-]?\d+)?\W*$| [^(]")
_NUMBER = re.compile(NUMBER, re.IGNORECASE)

LIBRARY_SHEET = TableFormat(
    "library_sheet",
    "One row for each reagent, or for each of its genes or siRNAs. Columns are found by what they hold, so these "
    "headers are hints, and none is needed.",
    (
        Column(
            "sequence",
            "text",
            "The reagent's own bases, or a whole pLKO, miR-30 or miR-E oligo.",
            required=False,
            aliases=("Barcode Sequence", *SEQUENCE_HEADERS[1:], "gRNA sequence", "guide sequence"),
        ),
        Column(
            "reagent",
            "text",
            "Its id.",
            required=False,
            aliases=(*REAGENT_HEADERS, "duplex catalog number", *REAGENT_HEADERS_LAST),
        ),
        Column("gene", "text", "Its gene.", required=False, aliases=("Gene Symbol", "symbol", "target gene")),
        Column("gene_id", "text", "Used where there is no gene.", required=False, aliases=ID_HEADERS),
        Column("pool catalog number", "text", "The id of the pool that an siRNA is sold in.", required=False),
    ),
)


@dataclass(frozen=True)
class SheetColumns:
    """Positions in the sheet."""

    sequences: list[int]  # several where each row is a pool
    reagent: int | None
    genes: list[int]  # a later one fills the blanks of those before it
    pool: int | None
    antisense: bool


def holds_sequences(cell: str) -> bool:
    """Whether a cell is a sequence, or those of a pool."""
    return all(map(is_sequence, as_reagents([cell])[0].split(POOL_JOINER)))


def find_columns(table: TextColumns, shortest: int, record: Record) -> SheetColumns:
    """A column of sequences with at least `shortest` bases is preferred. Each guess is noted."""
    examples = {i: cells for i in range(len(table.names)) if (cells := table.examples(i, _JUDGED_CELLS))}
    bases = [i for i, cells in examples.items() if 2 * sum(map(holds_sequences, cells)) > len(cells)]
    hints = matched_columns(table.names, LIBRARY_SHEET)
    reagents, symbols, gene_ids, pools = (
        [i for i in hints.get(column.name, ()) if i in examples and i not in bases]
        for column in LIBRARY_SHEET.columns[1:]
    )
    sequences = _sequence_columns(table, bases, hints.get("sequence", []), examples, shortest)
    record.note(
        f"{table.source} has several columns of sequences, and these are not used.",
        [table.title(i) for i in bases if i not in sequences and not _ANTISENSE.search(word(table.names[i]))],
    )
    genes = symbols[:1] + gene_ids[:1]
    spare = [i for i in examples if i not in (*bases, *symbols, *gene_ids, *pools) and _are_labels(examples[i])]
    spare.sort(key=lambda i: (not word(table.names[i]).endswith("id"), _are_numbers(examples[i])))
    reagent = reagents[0] if reagents else None
    if reagent is None and sequences:
        reagent = next(
            (i for i in spare if not _names_genes(table.names[i]) and _are_ids(table, i, sequences[0])), None
        )
        if reagent is not None and table.names[reagent]:
            record.note(f"A column of {table.source} is taken for the ids.", [table.title(reagent)])
    if not genes:
        spare.sort(key=lambda i: _are_numbers(examples[i]))
        genes = [i for i in spare if i != reagent and _are_genes(table, i)][:1]
        if not genes and reagent is not None and len(sequences) > 1 and not table.names[reagent]:
            genes = [reagent]  # a pool goes by its gene
        record.note(f"A column of {table.source} is taken for the genes.", map(table.title, genes))
    antisense = any(_ANTISENSE.search(word(table.names[i])) for i in sequences)
    return SheetColumns(sequences, reagent, genes, pools[0] if pools else None, antisense)


def _sequence_columns(
    table: TextColumns, bases: list[int], hinted: list[int], examples: dict[int, list[str]], shortest: int
) -> list[int]:
    def rank(i: int) -> tuple[bool, bool, int, bool]:
        name, short = word(table.names[i]), np.median(list(map(len, examples[i]))) < shortest
        return short, bool(_ANTISENSE.search(name)), [*hinted, i].index(i), not re.search("sense|target", name)

    if not bases:  # its faulty cells are then listed
        return [i for i in hinted if i in examples and "seq" in word(table.names[i])][:1]
    best = min(bases, key=rank)
    stems = [re.sub(r"\d+", "", word(name)) for name in table.names]
    if stems[best] and stems[best] == word(table.names[best]):  # it has no number
        return [best]
    numbered = [i for i in bases if stems[i] == stems[best]]
    return [best] if any(_same_reagents(table, *pair) for pair in combinations(numbered, 2)) else numbered


def _same_reagents(table: TextColumns, first: int, second: int) -> bool:
    """Whether two columns spell the same reagents, as a sense and an antisense strand do."""
    pairs = zip(*(as_dna(table.text(i, _JUDGED_CELLS)) for i in (first, second)), strict=True)
    alike = [
        any(a[2:][:_SHARED_BASES] in strand for strand in (b, reverse_complement(b)))
        for a, b in (sorted(pair, key=len) for pair in pairs if all(pair))
    ]
    return 2 * sum(alike) > len(alike)


def _are_numbers(cells: list[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _are_labels(cells: list[str]) -> bool:
    """Not scores, and not descriptions."""
    return 2 * sum(bool(_SCORE_OR_WORDS.search(cell)) for cell in cells) < len(cells)


def _names_genes(header: str) -> bool:
    return bool(re.search("gene|symbol|^target$", word(header)))


def _are_ids(table: TextColumns, column: int, sequences: int) -> bool:
    """Each sequence has a label of its own, which is not just its row's number."""
    labels, bases = table.text(column), table.text(sequences)
    if not table.names[column] and list(labels) in ([str(i + first) for i in range(len(labels))] for first in (0, 1)):
        return False
    pairs = pd.DataFrame({"label": labels, "bases": bases})[bases != ""].drop_duplicates()
    # Without a header to say otherwise, a few repeats are faults among ids, and are reported as such.
    needed = len(pairs) * (1 if table.names[column] else _NEARLY_ALL)
    return bool(pairs.label[pairs.label != ""].nunique() >= needed)


def _are_genes(table: TextColumns, column: int) -> bool:
    """Labels that a few reagents share, and not the names of sub-libraries."""
    if table.names[column]:
        return _names_genes(table.names[column])
    labels = table.text(column)
    sizes = pd.Series(labels[labels != ""]).value_counts()
    return len(sizes) > 1 and sizes.median() <= _MOST_PER_GENE and not all(map(_SUBLIBRARY.fullmatch, sizes.index))
