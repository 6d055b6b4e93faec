"""One library from two."""

import numpy as np
import pandas as pd

from torchdemeter.library.building import build_library
from torchdemeter.library.gene_labels import FAMILY_JOINER
from torchdemeter.library.reagents import Library


def member_pairs(library: Library) -> pd.DataFrame:
    """A row for each hairpin and gene that it targets, with families taken apart: `hairpin`, `symbol` and `gene`."""
    members = [_family_members(*names) for names in zip(library.symbols, library.genes, strict=True)]
    rows = [(library.hairpins[hairpin], *member) for hairpin, gene in library.targets for member in members[gene]]
    return pd.DataFrame(rows, columns=["hairpin", "symbol", "gene"], dtype=object)


def join_libraries(first: Library, second: Library) -> Library:
    """All hairpins of both. Where they differ about a hairpin's targets or a gene's symbol, `first` wins."""
    new = ~pd.Index(second.hairpins).isin(first.hairpins)
    added = member_pairs(second)
    pairs = pd.concat([added[added.hairpin.isin(second.hairpins[new])], member_pairs(first)])
    hairpins = np.concatenate([first.hairpins, second.hairpins[new]])
    windows = np.full((len(hairpins), max(first.windows.shape[1], second.windows.shape[1])), "", object)
    windows[: len(first.hairpins), : first.windows.shape[1]] = first.window_seeds
    windows[len(first.hairpins) :, : second.windows.shape[1]] = second.window_seeds[new]
    sequences = np.concatenate([first.sequences, second.sequences[new]])
    order = np.argsort(hairpins)
    symbols = dict(zip(pairs.gene, pairs.symbol, strict=True))
    return build_library(hairpins[order], pairs, symbols, windows[order], first.sequence_kind, sequences[order])


def gene_places(genes: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each of `genes`, or its family, lies `among` others; -1 where it does not."""
    places = {member: place for place, family in enumerate(among) for member in family.split(FAMILY_JOINER)}
    return np.array([max(places.get(name, -1) for name in gene.split(FAMILY_JOINER)) for gene in genes], np.int64)


def _family_members(symbol: str, gene: str) -> list[tuple[str, str]]:
    symbols, ids = symbol.split(FAMILY_JOINER), gene.split(FAMILY_JOINER)
    return list(zip(symbols, ids, strict=True)) if len(symbols) == len(ids) else [(symbol, gene)]
