"""Fold changes of a library in cell lines, as one dense block per batch."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import some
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
    cell_lines: pd.DataFrame | None = None  # text, with a row for each of `lines`; it changes no estimate

    def fold_changes(self, batch: str) -> pd.DataFrame:
        """The values of one batch: its cell lines by its hairpins. NaN is missing."""
        found = next((each for each in self.batches if each.name == batch), None)
        if found is None:
            raise InputError(
                f"The screens have no batch {batch!r}. They have {some(one.name for one in self.batches)}."
            )
        lines = pd.Index(self.lines[found.lines], name="cell_line")
        return pd.DataFrame(found.values[:], lines, pd.Index(self.library.hairpins[found.hairpins], name="hairpin"))

    def __repr__(self) -> str:
        library = self.library
        return (
            f"<Screens: lines {len(self.lines):,}, batches {len(self.batches):,}, hairpins {len(library.hairpins):,}, "
            f"genes {len(library.genes):,}, seeds {len(library.seeds):,}; sequences {library.sequence_kind}>"
        )


def unused_name(name: str, taken: Container[str]) -> str:
    """A batch's name, with a number after it if another batch has it."""
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)
