"""Builds a library from labels."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from torchdemeter.library.gene_labels import FAMILY_JOINER
from torchdemeter.library.reagents import Library
from torchdemeter.library.seeds import is_sequence


def build_library(
    hairpins: np.ndarray,
    pairs: pd.DataFrame,
    symbols: Mapping[str, str],
    windows: np.ndarray,
    sequence_kind: str,
    sequences: np.ndarray | None = None,
) -> Library:
    """Index sorted `hairpins`, their [hairpins, windows] seeds and the (hairpin, gene) `pairs` that concern them.

    Genes with the same hairpins cannot be told apart, and become one family. A window of "" holds no seed.
    """
    position = pd.Index(hairpins).get_indexer(pairs.hairpin)
    hairpins_of: dict[str, set[int]] = {}
    for gene, hairpin in zip(pairs.gene.to_numpy()[position >= 0], position[position >= 0].tolist(), strict=True):
        hairpins_of.setdefault(gene, set()).add(hairpin)
    families: dict[frozenset[int], list[str]] = {}
    for gene in sorted(hairpins_of):
        families.setdefault(frozenset(hairpins_of[gene]), []).append(gene)
    ordered = sorted(families.values(), key=FAMILY_JOINER.join)
    targets = np.array(
        [(hairpin, gene) for gene, members in enumerate(ordered) for hairpin in hairpins_of[members[0]]], np.int64
    ).reshape(-1, 2)
    windows = windows[:, (windows != "").any(axis=0)]
    seed_of_window, seeds = pd.factorize(np.where(windows == "", None, windows).ravel(), sort=True)  # type: ignore[call-overload]
    return Library(
        hairpins=hairpins,
        genes=np.array([FAMILY_JOINER.join(members) for members in ordered], object),
        symbols=np.array(
            [FAMILY_JOINER.join(symbols.get(gene, gene) for gene in family) for family in ordered], object
        ),
        seeds=seeds,
        targets=targets[np.lexsort(targets.T[::-1])],
        windows=seed_of_window.astype(np.int64).reshape(windows.shape),
        sequence_kind=sequence_kind,
        sequences=np.full(len(hairpins), "", object) if sequences is None else sequences,
    )


def narrow_library(library: Library, hairpins: np.ndarray) -> Library:
    """The library of these increasing hairpin indices alone."""
    pairs = pd.DataFrame(
        {"hairpin": library.hairpins[library.targets[:, 0]], "gene": library.genes[library.targets[:, 1]]}
    )
    symbols = dict(zip(library.genes, library.symbols, strict=True))
    windows, sequences = library.window_seeds[hairpins], library.sequences[hairpins]
    return build_library(library.hairpins[hairpins], pairs, symbols, windows, library.sequence_kind, sequences)


def sequences_in_labels(hairpins: np.ndarray, kind: str) -> np.ndarray:
    """The sequences of a library stored in format 1, which kept them only where they were its labels."""
    return np.array([label if kind != "none" and is_sequence(label) else "" for label in hairpins], object)
