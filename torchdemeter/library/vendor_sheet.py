"""A library sheet as vendors supply it: sequences, with ids and genes if it has them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.io.problems import MAX_LISTED, Problems
from torchdemeter.io.records import Record
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table
from torchdemeter.library.genes import FAMILY_JOINER, gene_ids, is_target, note_doubtful_genes
from torchdemeter.library.search import MAX_LENGTH
from torchdemeter.library.seeds import as_dna, is_sequence
from torchdemeter.library.targets import ID_HEADERS, REAGENT_HEADERS, REAGENT_HEADERS_LAST, SEQUENCE_HEADERS

MAX_REAGENTS = 2_000_000
# In a file with no header, the row of the gene HP would be taken for one.
_ID_HEADERS = tuple(name for name in (*REAGENT_HEADERS, *REAGENT_HEADERS_LAST) if name != "hp")

LIBRARY_SHEET = TableFormat(
    "library_sheet",
    "One row for each reagent, or for each of its genes. A bare column, or MAGeCK's three with no header, also do.",
    (
        Column(
            "sequence",
            "text",
            "The reagent's own bases, without the vector's.",
            required=False,
            aliases=("Barcode Sequence", *SEQUENCE_HEADERS[1:], "gRNA sequence", "guide sequence"),
        ),
        Column("reagent", "text", "Its id.", required=False, aliases=_ID_HEADERS),
        Column("gene", "text", "Its gene.", required=False, aliases=("Gene Symbol", "symbol", "target gene")),
        Column("gene_id", "text", "Used where there is no gene.", required=False, aliases=ID_HEADERS),
    ),
    headerless=("reagent", "sequence", "gene"),
)


@dataclass(frozen=True, eq=False)
class LibrarySheet:
    source: str
    rows: pd.DataFrame  # reagent, gene ("" for none) and sequence, each such row once

    def by_sequence(self) -> pd.DataFrame:
        """One row for each sequence, with its ids and its genes joined by `&`."""
        shared = self.rows.sequence.duplicated(keep=False)
        table = self.rows.drop_duplicates("sequence").set_index("sequence")
        for column in ("reagent", "gene"):
            labels: dict[str, set[str]] = {}
            for sequence, label in zip(self.rows.sequence[shared], self.rows[column][shared], strict=True):
                labels.setdefault(sequence, set()).add(label)
            table.loc[list(labels), column] = [FAMILY_JOINER.join(sorted(names - {""})) for names in labels.values()]
        return table.reset_index()[["reagent", "gene", "sequence"]]


def read_library_sheet(source: Source, record: Record, shortest: int = 15) -> LibrarySheet:
    table = read_table(source, LIBRARY_SHEET, name="the library")
    record.read(table.source, "library", table.sha256)
    columns, problems = table.columns, Problems()
    written = columns.get("sequence", columns.get("reagent", np.array([], object)))
    if not any(map(is_sequence, written)):
        problems.append(f"{table.source} has no column of sequences of 15 bases or more. Name it 'sequence'.")
    if len(written) > MAX_REAGENTS:
        problems.append(f"{table.source} has more than the limit of {MAX_REAGENTS:,} reagents. Split it by pool.")
    problems.refuse()
    sequences, blank = as_dna(written), np.full(len(written), "", object)
    unfit = [i for i, text in enumerate(sequences) if not (shortest <= len(text) <= MAX_LENGTH and is_sequence(text))]
    problems += [
        f"{table.place(row)}: {written[row][:40]!r} is not a sequence of {shortest} to {MAX_LENGTH} bases (A, C, G "
        "and T or U). Correct it, or remove the row."
        for row in unfit[:MAX_LISTED]
    ]
    ids, symbols = as_dna(columns.get("reagent", blank)), columns.get("gene", blank)
    genes = gene_ids(np.where(symbols == "", columns.get("gene_id", blank), symbols))
    genes = np.where(is_target(genes), genes, "")
    rows = pd.DataFrame({"reagent": np.where(ids == "", sequences, ids), "gene": genes, "sequence": sequences})
    distinct = rows.drop_duplicates(["reagent", "sequence"])
    problems += [
        f"{table.place(row)}: {ids[row]!r} has another sequence in an earlier row. Give each reagent one sequence."
        for row in distinct.index[distinct.reagent.duplicated()][:MAX_LISTED]
    ]
    problems.refuse()
    note_doubtful_genes(genes, table.source, record)
    return LibrarySheet(table.source, rows.drop_duplicates())
