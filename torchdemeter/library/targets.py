"""The targets file: which genes each hairpin hits."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table
from torchdemeter.library.genes import gene_ids, is_target, note_doubtful_genes
from torchdemeter.library.seeds import TRC_BARCODE, as_dna, is_sequence

MAX_GENES_PER_HAIRPIN = 10
SEQUENCE_HEADERS = (
    "sequence",
    "seq",
    "barcode",
    "target sequence",
    "hairpin sequence",
    "shRNA sequence",
    "sgRNA sequence",
    "siRNA sequence",
    "sense sequence",
    "target seq",
    "oligo sequence",
    "oligo seq",
)
REAGENT_HEADERS = ("reagent id", "hairpin", "hairpin id", "hp", "shRNA", "shRNA id", "siRNA", "siRNA id", "clone id")
REAGENT_HEADERS_LAST = ("TRCN id", "TRC id", "construct id", "construct barcode", "sgRNA", "id", "name")
SYMBOL_HEADERS = ("symbol", "gene name", "gene")
ID_HEADERS = ("Entrez ID", "Entrez gene id", "Entrez", "NCBI gene id")

TARGETS = TableFormat(
    "targets",
    "One row for each pair of a hairpin and a gene that it targets. It needs a sequence or a reagent column.",
    (
        Column("Barcode Sequence", "text", "The hairpin's sequence.", required=False, aliases=SEQUENCE_HEADERS),
        Column(
            "Reagent",
            "text",
            "The hairpin's id, where the matrices have ids in place of sequences.",
            required=False,
            aliases=(*REAGENT_HEADERS, *REAGENT_HEADERS_LAST),
        ),
        Column(
            "Gene ID",
            "text",
            "The gene's label in all results. Blank, or starting with NO_CURRENT, for no target.",
            aliases=(*ID_HEADERS, "gene", "Gene Symbol", "symbol"),
        ),
        Column("Gene Symbol", "text", "The gene's symbol.", required=False, aliases=SYMBOL_HEADERS),
    ),
)


@dataclass(frozen=True, eq=False)
class Targets:
    """A targets file, looked up by whatever labels a matrix gives its hairpins."""

    source: str
    pairs: pd.DataFrame  # hairpin and gene, each pair once
    symbols: dict[str, str]  # by gene id
    sequences: pd.Series  # by hairpin, for every hairpin in the file; the label itself where it has none

    def knows(self, labels: np.ndarray) -> np.ndarray:
        return self.sequences.index.get_indexer(labels) >= 0

    def respelled(self, labels: np.ndarray) -> np.ndarray:
        """Give a TRC hairpin the file's spelling where one has its 21 bases and the other its first 20."""
        absent = np.flatnonzero(~self.knows(labels))
        unknown = [i for i in absent if len(labels[i]) in (TRC_BARCODE, TRC_BARCODE + 1) and is_sequence(labels[i])]
        if not unknown:
            return labels
        own: dict[str, list[str]] = {}
        for label in sorted(self.sequences.index):
            if len(label) in (TRC_BARCODE, TRC_BARCODE + 1):
                own.setdefault(label[:TRC_BARCODE], []).append(label)
        genes: dict[str, set[str]] = {}
        for hairpin, gene in zip(self.pairs.hairpin, self.pairs.gene, strict=True):
            genes.setdefault(hairpin, set()).add(gene)
        spelled, given = labels.copy(), Counter(label[:TRC_BARCODE] for label in set(labels))
        for i in unknown:
            start = labels[i][:TRC_BARCODE]
            fitting = [label for label in own.get(start, ()) if len(label) != len(labels[i])]
            if given[start] == 1 and len({frozenset(genes.get(label, ())) for label in fitting}) == 1:
                spelled[i] = fitting[0]
        return spelled

    def sequences_of(self, labels: np.ndarray) -> np.ndarray:
        found = self.sequences.index.get_indexer(labels)
        return np.where(found >= 0, self.sequences.to_numpy()[found], labels)

    @cached_property
    def promiscuous(self) -> set[str]:
        counts = self.pairs.hairpin.value_counts()
        return set(counts.index[counts > MAX_GENES_PER_HAIRPIN])


def read_targets(source: Source, record: Record) -> Targets:
    table = read_table(source, TARGETS)
    record.read(table.source, "targets", table.sha256)
    genes = gene_ids(table.columns["Gene ID"])
    symbols = table.columns.get("Gene Symbol", genes)
    labels = [as_dna(table.columns[name]) for name in ("Barcode Sequence", "Reagent") if name in table.columns]
    if not labels:
        raise InputError(f"{table.source} has no column of hairpins. Name it 'Barcode Sequence', or 'Reagent' for ids.")
    sequences = np.where(labels[0] == "", labels[-1], labels[0])
    rows = pd.concat(
        pd.DataFrame({"hairpin": hairpins, "sequence": sequences, "gene": genes, "row": np.arange(len(genes))})
        for hairpins in labels
    )
    rows = rows[rows.hairpin != ""]
    if rows.empty:
        raise InputError(f"{table.source} has an empty column of hairpins. Fill it in.")
    distinct = rows.drop_duplicates(["hairpin", "sequence"])
    if len(clashes := distinct[distinct.hairpin.duplicated()]):
        raise InputError(
            f"{table.place(clashes.row.iloc[0])}: {clashes.hairpin.iloc[0]!r} has another sequence in an earlier row. "
            "Give each reagent one sequence."
        )
    targeting = is_target(genes)
    note_doubtful_genes([*genes, *symbols], table.source, record)
    record.note(f"The id NA in {table.source} is taken for a gene; a blank means no target.", {"NA"} & set(genes))
    # Of several symbols for one id, the first in sorted order is kept, whatever the order of the rows.
    named = sorted({(gene, symbol) for gene, symbol in zip(genes, symbols, strict=True) if symbol}, reverse=True)
    pairs = rows.loc[targeting[rows.row], ["hairpin", "gene"]].drop_duplicates()
    return Targets(table.source, pairs, dict(named), distinct.set_index("hairpin").sequence)
