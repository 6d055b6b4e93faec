"""Finding genes and cell lines by the names that people use."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np

from torchdemeter.errors import InputError
from torchdemeter.library.gene_index import GeneIndex


def release_label(gene: str, symbol: str) -> str:
    """DepMap's `SYMBOL (ENTREZ)`; the id alone for a gene that has no other name."""
    return gene if symbol == gene else f"{symbol} ({gene})"


def find_gene(name: str, genes: np.ndarray, symbols: np.ndarray, source: object) -> int:
    """The index of the one gene that has `name` as its id, symbol, release label or family member.

    An id wins over any other name, and the exact case over another. `source` is named in errors.
    """
    for labels in (genes, symbols):  # most names are found without the cost of an index
        if len(exact := np.flatnonzero(labels == name)) == 1:
            return int(exact[0])
    known = GeneIndex(genes, symbols)
    found = known.named(name) or [
        index for index in known.find(name) if release_label(genes[index], symbols[index]).casefold() == name.casefold()
    ]
    if not found:
        raise InputError(f"{source} has no gene {name!r}.{_suggestion(name, known.names())}")
    if len(found) > 1:
        choices = ", ".join(release_label(genes[index], symbols[index]) for index in sorted(found))
        raise InputError(f"{source}: {name!r} names {len(found)} genes: {choices}. Give the id of one.")
    return found[0]


def find_lines(names: Sequence[str], lines: np.ndarray, source: object) -> np.ndarray:
    """The indices of the cell lines `names`, in the order given. `source` is named in errors."""
    indices = {line: index for index, line in enumerate(lines)}
    for name in names:
        if name not in indices:
            raise InputError(f"{source} has no cell line {name!r}.{_suggestion(str(name), lines)}")
    return np.array([indices[name] for name in names], dtype=np.intp)


def _suggestion(name: str, known: Iterable[str]) -> str:
    spellings = {option.casefold(): option for option in known}
    # A line is often known by the first part of its CCLE name, as A549 for A549_LUNG.
    close = [option for option in spellings if option.startswith(f"{name.casefold()}_")][:3]
    close = close or get_close_matches(name.casefold(), spellings)
    return f" Did you mean {' or '.join(spellings[option] for option in close)}?" if close else ""
