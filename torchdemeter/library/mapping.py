"""Which genes each reagent targets: those with a transcript that holds its 19-mer."""

from collections.abc import Iterable, Iterator
from typing import get_args

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.library.search import Search, Text
from torchdemeter.library.seeds import KINDS, reverse_complement
from torchdemeter.library.transcripts import Placement, Transcript

QUERY_LENGTH = 19
MAX_PAIRS = 20_000_000
_BLOCK_BASES = 1 << 20


def queries_of(sequences: Iterable[str], kind: str) -> list[str]:
    """The 19 bases of each reagent that its target must hold, on the sense strand."""
    start = KINDS[kind].query_start
    queries = [sequence[start : start + QUERY_LENGTH] for sequence in sequences]
    return list(map(reverse_complement, queries)) if KINDS[kind].antisense else queries


def find_targets(queries: Iterable[str], transcripts: Iterable[Transcript], record: Record) -> pd.DataFrame:
    """Return each pair of `query` and `gene` once, with the gene's `symbol`."""
    distinct = np.array(sorted(set(queries)), object)
    search = Search(distinct.tolist())
    numbers: dict[str, int] = {}
    symbols: dict[str, str] = {}
    placements: dict[str, Placement] = {}
    pairs: set[int] = set()
    for block in _blocks(transcripts):
        text = Text.of([transcript.sequence for transcript in block])
        genes = np.array([numbers.setdefault(transcript.gene, len(numbers)) for transcript in block])
        for transcript in block:
            symbols[transcript.gene] = min(transcript.symbol, symbols.get(transcript.gene, transcript.symbol))
            placements.setdefault(transcript.gene, transcript.placement)
        place, query = search.find(text, np.arange(text.starts[-1] + text.lengths[-1]))
        pairs.update((genes[np.searchsorted(text.starts, place, "right") - 1] * len(distinct) + query).tolist())
        if len(pairs) > MAX_PAIRS:
            raise InputError(
                f"The library and the transcripts give more than the limit of {MAX_PAIRS:,} pairs of hairpin and "
                "gene. Check that the transcripts are of one species, and that their headers name genes."
            )
    gene, query = np.divmod(np.fromiter(pairs, np.int64, len(pairs)), len(distinct))
    ids, names = (np.array(list(labels), object)[gene] for labels in (numbers, symbols.values()))
    found = pd.DataFrame({"query": distinct[query], "gene": ids, "symbol": names}).sort_values(["query", "gene"])
    return _without_copies(found, symbols, placements, record)


def _without_copies(
    pairs: pd.DataFrame, symbols: dict[str, str], placements: dict[str, Placement], record: Record
) -> pd.DataFrame:
    """Ensembl gives a gene another id on each haplotype and patch. Each copy stands for the gene with its symbol."""
    own: dict[str, str] = {}
    for gene in sorted(symbols, key=lambda gene: (get_args(Placement).index(placements[gene]), gene)):
        own.setdefault(symbols[gene], gene)
    genes = pairs.gene.map({gene: gene if placements[gene] == "primary" else own[symbols[gene]] for gene in symbols})
    # A copy with no symbol can only be told by sharing its sequence with another gene.
    nameless = (pairs.gene.map(placements) == "alternate") & (pairs.symbol == pairs.gene)
    spare = pairs["query"].iloc[np.argsort(nameless.to_numpy(), kind="stable")].duplicated() & nameless
    copies = pairs.gene[(genes != pairs.gene) | spare]
    record.note("Copies of a gene on haplotypes and patches count as that gene.", sorted(set(copies)))
    return pairs.assign(gene=genes)[~spare.reindex(pairs.index)].drop_duplicates().sort_values(["query", "gene"])


def _blocks(transcripts: Iterable[Transcript]) -> Iterator[list[Transcript]]:
    block, size = [], 0
    for transcript in transcripts:
        block.append(transcript)
        size += len(transcript.sequence) + QUERY_LENGTH
        if size >= _BLOCK_BASES:
            yield block
            block, size = [], 0
    if block:
        yield block
