"""Fold changes of a library in cell lines, as one dense block per batch."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from torchdemeter.library.reagents import Library


class Rows(Protocol):
    """A float32 matrix in memory or on disk. Indexing it with increasing row numbers gives an array."""

    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Batch:
    """Screens that share a reference sample, and so share hairpin offsets."""

    name: str
    lines: np.ndarray  # increasing indices into Screens.lines
    hairpins: np.ndarray  # increasing indices into Library.hairpins
    values: Rows  # [lines, hairpins]; NaN is missing


@dataclass(frozen=True, eq=False)
class Screens:
    """Everything that a fit reads. Each hairpin and line of a batch has at least one value there."""

    library: Library
    lines: np.ndarray  # sorted names
    batches: tuple[Batch, ...]  # in the order given
    digest: str  # of the labels, incidence and values: the same from CSV, DataFrames or a packed file
    record: dict[str, Any]  # JSON: "inputs" (name, role, sha256) and "notes" (what was dropped or merged)

    def __repr__(self) -> str:
        library = self.library
        axes = {"lines": self.lines, "batches": self.batches, "hairpins": library.hairpins, "genes": library.genes}
        sizes = ", ".join(f"{axis} {len(labels):,}" for axis, labels in axes.items())
        return f"<Screens: {sizes}, seeds {len(library.seeds):,}; sequences {library.sequence_kind}>"
