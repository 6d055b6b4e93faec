"""Lists of control genes, matched to a library by id or symbol."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table
from torchdemeter.library.controls import Controls
from torchdemeter.library.gene_index import GeneIndex, Member
from torchdemeter.library.gene_labels import dates_among, gene_ids
from torchdemeter.library.pools import as_reagents
from torchdemeter.library.reagents import Library
from torchdemeter.library.seeds import TRC_BARCODE, is_sequence
from torchdemeter.library.targets import ID_HEADERS, SYMBOL_HEADERS

GeneList: TypeAlias = Source | Iterable[str | int]

MAX_OVERLAP = 0.1  # of the shorter list's genes in the library
# Not "hp" or "id": in a bare column, the gene HP would be taken for the header.
_HAIRPIN_HEADERS = ("Barcode Sequence", "sequence", "reagent", "reagent id", "shRNA", "shRNA id", "clone id", "TRCN id")


def _list_format(role: str, meaning: str, *headers: str) -> TableFormat:
    hairpin = Column("Hairpin", "text", "A hairpin with no target.", required=False, aliases=_HAIRPIN_HEADERS)
    return TableFormat(
        f"{role}_controls",
        f"{meaning} One bare column also does.",
        (
            Column("Gene_ID", "text", "An id, a symbol or 'SYMBOL (id)'.", required=False, aliases=ID_HEADERS),
            Column(
                "Gene_Symbol",
                "text",
                "Used where the id is absent or matches nothing.",
                required=False,
                aliases=(role, *headers, *SYMBOL_HEADERS, "genes"),
            ),
            *[hairpin] * (role == "negative"),
        ),
    )


POSITIVE_CONTROLS = _list_format(
    "positive", "Genes that every cell line needs.", "essential", "essentials", "ConstitutiveCoreEssentials(CCE)"
)
NEGATIVE_CONTROLS = _list_format(
    "negative",
    "Genes that no cell line needs, or hairpins with no target.",
    "nonessential",
    "nonessentials",
    "Nonessential Genes (NE)",
)


def match_controls(positive: GeneList | None, negative: GeneList, library: Library, record: Record) -> Controls:
    """Find both lists' genes. A family is a control if one of its members is, and none is in the other list."""
    if positive is None:
        return _negative_alone(negative, library, record)
    tables = read_gene_list(positive, POSITIVE_CONTROLS), read_gene_list(negative, NEGATIVE_CONTROLS)
    for table, role in zip(tables, ("positive", "negative"), strict=True):
        record.read(table.source, role, table.sha256)
    index = GeneIndex(library.genes, library.symbols)
    essential, _ = _match(tables[0], index, {}, library, record)
    neutral, hairpins = _match(tables[1], index, _untargeted_index(library), library, record)
    shared = essential.keys() & neutral.keys()
    both = sorted({essential[member] for member in shared})
    if len(shared) > MAX_OVERLAP * min(len(essential), len(neutral)):
        raise InputError(
            f"{tables[0].source} and {tables[1].source} both list {some(both, 20)}, over {MAX_OVERLAP:.0%} of the "
            "shorter list. A gene cannot be a positive and a negative control; remove it from one list."
        )
    record.note("Genes that are in both control lists are not controls.", both)
    genes = [{gene for gene, _ in members} for members in (essential, neutral)]
    mixed = genes[0] & genes[1]
    divided = sorted(mixed - {gene for gene, _ in shared})
    record.note("Families with a positive and a negative member are not controls.", library.genes[divided])
    for table, kept, others in zip(tables, genes, (set(), hairpins), strict=True):
        if kept <= mixed and not others:
            raise InputError(f"{table.source} matches only families that the other list has too. Add other genes.")
    return Controls(*(np.array(sorted(kept), np.int64) for kept in (genes[0] - mixed, genes[1] - mixed, hairpins)))


def _negative_alone(negative: GeneList, library: Library, record: Record) -> Controls:
    table = read_gene_list(negative, NEGATIVE_CONTROLS)
    record.read(table.source, "negative", table.sha256)
    index = GeneIndex(library.genes, library.symbols)
    neutral, hairpins = _match(table, index, _untargeted_index(library), library, record)
    return Controls(*(np.array(sorted(kept), np.int64) for kept in ((), {gene for gene, _ in neutral}, hairpins)))


def read_gene_list(genes: GeneList, layout: TableFormat) -> Table:
    name = f"the {layout.name.replace('_', ' ')}"
    if isinstance(genes, Iterable) and not isinstance(genes, str | os.PathLike | pd.DataFrame):
        listed = sorted(genes, key=str) if isinstance(genes, set | frozenset) else list(genes)
        genes = pd.DataFrame({"Gene_ID": pd.Series(listed, dtype=object)})
    return read_table(genes, layout, name=name)


def _untargeted_index(library: Library) -> dict[str, list[int]]:
    """The hairpins with no gene, by their label and by a 21-mer's first 20 bases. NO_CURRENT is all of them."""
    untargeted = np.flatnonzero(library.gene_incidence.sum(axis=1) == 0).tolist()
    index = {"no_current": untargeted}
    for hairpin, key in zip(untargeted, _hairpin_keys(library.hairpins[untargeted]), strict=True):
        index.setdefault(key, []).append(hairpin)
    return index


def _hairpin_keys(labels: Iterable[str]) -> Iterator[str]:
    for label in as_reagents(labels):
        yield (label[:TRC_BARCODE] if len(label) == TRC_BARCODE + 1 and is_sequence(label) else label).casefold()


def _match(
    table: Table,
    index: GeneIndex,
    untargeted: dict[str, list[int]],
    library: Library,
    record: Record,
) -> tuple[dict[Member, str], set[int]]:
    """The family members that a list names, each as it is written there, and the hairpins."""
    hairpins: set[int] = set()
    members, unmatched = {}, []
    for cells in zip(*map(gene_ids, table.columns.values()), strict=True):
        written = [cell for cell in cells if cell]
        if matched := index.members(*written):
            members.update(dict.fromkeys(matched, written[-1]))
        elif found := next(filter(None, map(untargeted.get, _hairpin_keys(written[::-1]))), None):
            hairpins.update(found)
        else:
            unmatched += written[-1:]
    if not members and not hairpins:
        also = f", or hairpins with no target as the matrix labels them ({some(library.hairpins, 1)})"
        raise InputError(
            f"{table.source}: no control gene is in the library. It lists {some(unmatched, 3) or 'nothing'}, and the "
            f"library has {some(library.genes, 3)}. Use the targets file's ids or symbols{also * bool(untargeted)}."
        )
    dates = dates_among(unmatched)
    record.note(f"Entries of {table.source} look like dates made by a spreadsheet, and match no gene.", dates)
    record.note(f"Entries of {table.source} match no gene in the library.", sorted(set(unmatched) - set(dates)))
    return members, hairpins
