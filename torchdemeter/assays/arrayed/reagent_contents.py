"""Each reagent's genes and sequences, from the map and from the vendor's sheets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.library.building import build_library
from torchdemeter.library.gene_labels import FAMILY_JOINER, is_target
from torchdemeter.library.pools import MAX_POOL, POOL_JOINER, as_reagents, pool_of, unfit_reagent
from torchdemeter.library.seeds import CHOICES, is_sequence
from torchdemeter.library.vendor_sheet import LibrarySheet, read_library_sheet


@dataclass(frozen=True, eq=False)
class Contents:
    """[reagents], in the screen's order."""

    genes: np.ndarray  # "" for none; several are joined by "&"
    sequences: np.ndarray  # "" if unknown; a pool's are joined by "+"
    kind: str

    def targets(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The genes of these reagents, and [pairs, 2] of places in `rows` and among those genes."""
        genes = pd.Series(self.genes[rows], dtype=object).str.split(FAMILY_JOINER).explode()
        pairs = pd.DataFrame({"hairpin": genes.index, "gene": genes.to_numpy()})[is_target(genes)]
        library = build_library(np.arange(len(rows)), pairs, {}, np.empty((len(rows), 0), object), "none")
        return library.genes, library.targets


def read_contents(
    reagents: pd.DataFrame, library: Source | Sequence[Source] | None, kind: str | None, record: Record
) -> Contents:
    """`reagents` has what the map says: `reagent`, `gene` and `sequence`. The `library` fills in the rest."""
    labels, genes = (reagents[name].to_numpy(object) for name in ("reagent", "gene"))
    own = [is_sequence(label.partition(POOL_JOINER)[0]) for label in labels]  # the ids may be the sequences
    written = np.where(reagents["sequence"] != "", reagents["sequence"], np.where(own, labels, ""))
    sequences = as_reagents(written)
    source = "The map"
    if library is not None:
        sheet = read_library_sheet(library, record, shortest=0, pools=True)
        listed = _looked_up(sheet, labels, genes, record)
        genes = np.where(genes == "", listed["gene"], genes)
        sequences = np.where(sequences == "", listed["sequence"], sequences)
        source, kind = sheet.source, kind or sheet.kind
    given = np.flatnonzero(sequences != "")
    if kind == "none" or not len(given):
        if kind not in (None, "none") and library is None:
            raise InputError("--sequences needs sequences. Give the map a column 'sequence', or give --library.")
        return Contents(genes, np.full(len(labels), "", object), "none")
    if unfit := unfit_reagent(sequences[given], kind := kind or "sirna"):
        reagent = labels[given[unfit[0]]]
        raise InputError(f"{source}, reagent {reagent!r}: {unfit[1]}. Correct it, or set --sequences to {CHOICES}.")
    record.note("Reagents without a sequence get no seed correction.", labels[sequences == ""])
    return Contents(genes, sequences.astype(object), kind)


def _looked_up(sheet: LibrarySheet, labels: np.ndarray, genes: np.ndarray, record: Record) -> pd.DataFrame:
    listed = sheet.describe(labels)
    if len(rows := np.flatnonzero(~listed["found"] & (labels == genes))):  # a gene's only well, without an id
        members = sheet.rows[sheet.rows["gene"].isin(genes[rows])].groupby("gene")["sequence"]
        pools = members.agg(lambda sequences: pool_of(POOL_JOINER.join(sequences).split(POOL_JOINER)))
        pools = pools[[len(pool) > 0 and pool.count(POOL_JOINER) < MAX_POOL for pool in pools]]
        rows = rows[pd.Index(genes[rows]).isin(pools.index)]
        listed.loc[rows, "sequence"], listed.loc[rows, "found"] = pools[genes[rows]].to_numpy(), True
        record.note("Wells named only by their gene are taken for pools of all its siRNAs.", labels[rows])
    if not listed["found"].any():
        raise InputError(
            f"{sheet.source} has none of the screen's reagents. It has {some(sheet.rows['reagent'])}, and the screen "
            f"has {some(labels)}. Give the map a column 'reagent' with the sheet's ids."
        )
    record.note(f"Reagents are not in {sheet.source}.", labels[~listed["found"]])
    return listed
