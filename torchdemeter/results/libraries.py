"""The library that a run was fitted to."""

import numpy as np

from torchdemeter.library.building import sequences_in_labels
from torchdemeter.library.reagents import Library
from torchdemeter.results.reader import Results


def stored_library(results: Results) -> Library:
    hairpins, genes, symbols, seeds = map(results.array, ("hairpins/id", "genes/id", "genes/symbol", "seeds/id"))
    targets, windows = (results.array(f"library/{name}").astype(np.int64) for name in ("targets", "windows"))
    kind, stored = results.array("library/sequence_kind"), results.has("hairpins/sequence")
    sequences = results.array("hairpins/sequence") if stored else sequences_in_labels(hairpins, kind)
    return Library(hairpins, genes, symbols, seeds, targets, windows, kind, sequences)
