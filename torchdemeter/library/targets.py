"""The targets file: which genes each hairpin hits."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table
from torchdemeter.library.gene_labels import gene_ids, is_target, note_doubtful_genes
from torchdemeter.library.pools import MAX_POOL, POOL_JOINER, as_reagents, members, pool_of, pool_sizes
from torchdemeter.library.seeds import TRC_BARCODE, is_sequence

MAX_GENES_PER_HAIRPIN = 10
MIN_MATCHED_SHARE = 0.1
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
# A pool's siRNAs side by side.
MEMBER_COLUMNS = tuple(
    Column(
        f"Sequence {number}",
        "text",
        "One siRNA of a pool.",
        required=False,
        aliases=tuple(f"{name} {number}" for name in ("seq", "siRNA", "sense", "siRNA sequence", "target sequence")),
    )
    for number in range(1, 9)
)

TARGETS = TableFormat(
    "targets",
    "One row for each pair of a hairpin and a gene that it targets. It needs a sequence or a reagent column. "
    "A reagent with several sequences, in several rows or columns or in one cell, is a pool.",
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
        *MEMBER_COLUMNS,
    ),
)


@dataclass(frozen=True, eq=False)
class Targets:
    """A targets file, looked up by whatever labels a matrix gives its hairpins."""

    source: str
    pairs: pd.DataFrame  # hairpin and gene, each pair once
    symbols: dict[str, str]  # by gene id
    sequences: pd.Series  # by hairpin, for every hairpin in the file; the label itself where it has none
    by_gene: bool = False  # whether pools without ids answer to their genes' names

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

    def known_sequences(self, labels: np.ndarray) -> np.ndarray:
        """As `sequences_of`, with "" in place of ids."""
        found = self.sequences_of(labels)
        return np.array([text if all(map(is_sequence, text.split(POOL_JOINER))) else "" for text in found], object)

    def first_genes(self, labels: np.ndarray) -> np.ndarray:
        """A number for the first of each reagent's genes in sorted order; -1 if it has none."""
        genes = pd.Series(pd.factorize(self.pairs.gene, sort=True)[0], self.pairs.hairpin).sort_values()
        return genes[~genes.index.duplicated()].reindex(labels, fill_value=-1).to_numpy()

    def with_pools(self, labels: np.ndarray) -> "Targets":
        """These targets, and those of the `labels` that join known reagents by "+". A pool has its members' genes."""
        joined = pd.unique(labels[~self.knows(labels) & (pool_sizes(labels) > 1)])
        owners, singles = members(joined)
        parts = pd.DataFrame({"pool": joined[owners], "hairpin": singles, "sequence": self.sequences_of(singles)})
        parts = parts[~np.isin(owners, owners[~self.knows(singles)])]
        if parts.empty:
            return self
        pairs = parts.merge(self.pairs)[["pool", "gene"]].drop_duplicates().rename(columns={"pool": "hairpin"})
        sequences = pd.concat([self.sequences, parts.groupby("pool").sequence.agg(pool_of)])
        return replace(self, pairs=pd.concat([self.pairs, pairs]), sequences=sequences)

    def check_matched(self, labels: np.ndarray, source: str) -> None:
        known = self.knows(labels)
        if known.mean() < MIN_MATCHED_SHARE:
            raise InputError(
                f"{self.source} matches only {known.sum():,} of the {len(known):,} hairpins in {source}, which has "
                f"{some(labels[~known][:2])} where the targets have {some(self.sequences.index[:2])}. "
                "Give this library's targets file, with the same sequences or ids."
            )

    @cached_property
    def promiscuous(self) -> set[str]:
        counts = self.pairs.hairpin.value_counts()
        return set(counts.index[counts > MAX_GENES_PER_HAIRPIN])


def read_targets(source: Source, record: Record) -> Targets:
    table = read_table(source, TARGETS)
    rows = _rows(table, record).reset_index(drop=True)
    # Of several symbols for one id, the first in sorted order is kept, whatever the order of the rows.
    named = sorted(
        {(gene, symbol) for gene, symbol in zip(rows.gene.tolist(), rows.symbol.tolist(), strict=True) if symbol},
        reverse=True,
    )
    pairs = rows.loc[is_target(rows.gene.tolist()), ["hairpin", "gene"]].drop_duplicates()
    return Targets(table.source, pairs, dict(named), _sequences(rows, table), _is_by_gene(table))


def _rows(table: Table, record: Record) -> pd.DataFrame:
    """A row for each label by which a matrix may name the reagent in each row of the table."""
    record.read(table.source, "targets", table.sha256)
    genes = gene_ids(table.columns["Gene ID"])
    symbols = table.columns.get("Gene Symbol", genes)
    note_doubtful_genes([*genes, *symbols], table.source, record)
    record.note(f"The id NA in {table.source} is taken for a gene; a blank means no target.", {"NA"} & set(genes))
    written = [as_reagents(table.columns[name]) for name in ("Barcode Sequence", "Reagent") if name in table.columns]
    sequences = written[0] if "Barcode Sequence" in table.columns else np.full(len(genes), "", object)
    if (pools := pools_in(table)) is not None:
        sequences = pools
        written += [pools, *([genes, symbols, pool_names(genes, pools)] if _is_by_gene(table) else [])]
    if not written:
        raise InputError(f"{table.source} has no column of hairpins. Name it 'Barcode Sequence', or 'Reagent' for ids.")
    about = {"sequence": sequences, "gene": genes, "symbol": symbols, "row": np.arange(len(genes))}
    rows = pd.concat(pd.DataFrame({"hairpin": hairpins, **about}) for hairpins in written)
    if (rows.hairpin == "").all():
        raise InputError(f"{table.source} has an empty column of hairpins. Fill it in.")
    return rows[rows.hairpin != ""]


def pools_in(table: Table) -> np.ndarray | None:
    """Each row's pool, if the table has its members side by side."""
    found = [as_reagents(table.columns[column.name]) for column in MEMBER_COLUMNS if column.name in table.columns]
    return np.array(list(map(pool_of, zip(*found, strict=True))), object) if any(map(any, found)) else None


def pool_names(genes: np.ndarray, pools: np.ndarray) -> np.ndarray:
    """A pool without an id is named after its gene, and by its sequences too where the gene has several."""
    return np.where(pd.Index(genes).duplicated(keep=False), genes + " " + pools, genes)


def _is_by_gene(table: Table) -> bool:
    pooled = any(any(table.columns.get(column.name, ())) for column in MEMBER_COLUMNS)
    return pooled and not any(table.columns.get("Reagent", ()))


def _sequences(rows: pd.DataFrame, table: Table) -> pd.Series:
    """Each label's sequence, or the label where it has none. Several sequences of one gene are a pool."""
    given = rows[rows.sequence != ""]
    distinct = given.drop_duplicates(["hairpin", "sequence"])
    several = distinct[distinct.hairpin.duplicated(keep=False)]
    pools = several.groupby("hairpin").sequence.agg(lambda parts: pool_of(members(parts.to_numpy())[1]))
    # An id that was used twice by mistake has sequences with no gene in common.
    pairs = given[given.hairpin.isin(pools.index)].drop_duplicates(["hairpin", "sequence", "gene"])
    agreeing = pairs.groupby(["hairpin", "gene"]).size().groupby("hairpin").max()
    mixed = agreeing.index[agreeing < several.groupby("hairpin").size()]
    for wrong, cause in (
        (mixed, "has another sequence, for another gene, in an earlier row. Give each reagent its own id"),
        (pools.index[pool_sizes(pools.to_numpy()) > MAX_POOL], f"has over {MAX_POOL} sequences, too many for a pool"),
    ):
        if len(clashes := several[several.hairpin.isin(wrong) & several.hairpin.duplicated()]):
            first = clashes.iloc[0]
            raise InputError(f"{table.place(first.row)}: {first.hairpin!r} {cause}.")
    labels = rows.hairpin.unique()
    found = pd.concat([pools, distinct.set_index("hairpin").sequence, pd.Series(labels, labels)])
    return found[~found.index.duplicated()]
