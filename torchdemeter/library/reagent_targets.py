"""Genes, controls and sequences for the reagents of a count table or of plates, from targets files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.building import build_library
from torchdemeter.library.control_lists import GeneList, negative_hairpins
from torchdemeter.library.pools import as_reagents, unfit_reagent
from torchdemeter.library.seeds import CHOICES
from torchdemeter.library.targets import read_targets


@dataclass(frozen=True, eq=False)
class ReagentTargets:
    """What is known of some reagents, in the order in which they were given."""

    genes: np.ndarray  # sorted ids; genes with the same reagents are one family, "a&b"
    symbols: np.ndarray  # [genes]
    targets: np.ndarray  # [pairs, 2]: reagent and gene indices, sorted
    sequences: np.ndarray  # [reagents]: "" if unknown; a pool's are joined by "+"
    known: np.ndarray  # [reagents] bool: whether the files have the reagent
    negative: np.ndarray  # [reagents] bool: negative controls


def reagent_targets(
    reagents: np.ndarray,
    sources: Source | Sequence[Source],
    record: Record,
    *,
    kind: str | None = None,
    negative: GeneList | None = None,
) -> ReagentTargets:
    """Look up `reagents`, by id or by sequence, in one or several targets files.

    With a `kind`, sequences that cannot be of it are refused. The controls are the reagents that the `negative` list
    names, by their gene or by their own label. Without a list, they are those that the files give no gene.
    """
    targets = read_targets(sources, record)
    spelled = targets.respelled(as_reagents(reagents))
    targets = targets.with_pools(spelled)
    targets.check_matched(spelled, "the screen")
    place, labels = pd.factorize(spelled, sort=True)
    known, sequences = targets.knows(labels), targets.known_sequences(labels)
    given = np.flatnonzero(sequences != "")
    if kind and (unfit := unfit_reagent(sequences[given], kind)):
        raise InputError(f"{targets.source}: {unfit[1]}. Correct it, or set --sequences to {CHOICES}.")
    record.note(f"Reagents that are not in {targets.source} have no gene.", labels[~known])
    library = build_library(labels, targets.pairs, targets.symbols, np.empty((len(labels), 0), object), "none")
    if negative is None:
        controls = known & (library.gene_incidence.sum(axis=1) == 0)
    else:
        controls = negative_hairpins(negative, library, record)
    pairs = np.column_stack(library.gene_incidence[place].nonzero()).astype(np.int64)
    sequences = np.full(len(labels), "", object) if kind == "none" else sequences
    return ReagentTargets(library.genes, library.symbols, pairs, sequences[place], known[place], controls[place])
