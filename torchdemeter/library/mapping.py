"""Which genes each reagent targets: those with a transcript that holds its 19-mer."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.library.search import Search, Text
from torchdemeter.library.seeds import KINDS, reverse_complement
from torchdemeter.library.transcripts import Transcript

QUERY_LENGTH = 19
MAX_PAIRS = 20_000_000
_BLOCK_BASES = 1 << 20


def queries_of(sequences: Iterable[str], kind: str) -> list[str]:
    """The 19 bases of each reagent that its target must hold, on the sense strand."""
    start = KINDS[kind].query_start
    queries = [sequence[start : start + QUERY_LENGTH] for sequence in sequences]
    return list(map(reverse_complement, queries)) if KINDS[kind].antisense else queries


def find_targets(queries: Iterable[str], transcripts: Iterable[Transcript]) -> pd.DataFrame:
    """Return each pair of `query` and `gene` once, with the gene's `symbol`."""
    distinct = np.array(sorted(set(queries)), object)
    search = Search(distinct.tolist())
    numbers: dict[str, int] = {}
    symbols: dict[str, str] = {}
    pairs: set[int] = set()
    for block in _blocks(transcripts):
        text = Text.of([transcript.sequence for transcript in block])
        genes = np.array([numbers.setdefault(transcript.gene, len(numbers)) for transcript in block])
        for transcript in block:
            symbols[transcript.gene] = min(transcript.symbol, symbols.get(transcript.gene, transcript.symbol))
        place, query = search.find(text, np.arange(text.starts[-1] + text.lengths[-1]))
        pairs.update((genes[np.searchsorted(text.starts, place, "right") - 1] * len(distinct) + query).tolist())
        if len(pairs) > MAX_PAIRS:
            raise InputError(
                f"The library and the transcripts give more than the limit of {MAX_PAIRS:,} pairs of hairpin and "
                "gene. Check that the transcripts are of one species, and that their headers name genes."
            )
    gene, query = np.divmod(np.fromiter(pairs, np.int64, len(pairs)), len(distinct))
    ids, names = (np.array(list(labels), object)[gene] for labels in (numbers, symbols.values()))
    return pd.DataFrame({"query": distinct[query], "gene": ids, "symbol": names}).sort_values(["query", "gene"])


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
