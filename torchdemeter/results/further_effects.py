"""The further incidence matrices that a run keeps. Nothing here imports torch."""

from scipy import sparse

from torchdemeter.library.further_effects import FurtherEffects
from torchdemeter.results.reader import Results


def read_further(results: Results) -> FurtherEffects | None:
    if not results.has("further/id"):
        return None
    labels, entries = results.array("further/id"), results.array("library/further")
    weights, shape = results.array("library/further_weights"), (len(results.labels("hairpins")), len(labels))
    incidence = sparse.csr_array((weights, tuple(entries.T)), shape=shape)
    return FurtherEffects(results.array("further/name"), labels, incidence)
