"""The hairpins of a fit, with the genes and seeds that each one carries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Library:
    """Labels are object arrays of `str`, each sorted, so that nothing depends on the order of the input."""

    hairpins: np.ndarray
    genes: np.ndarray  # ids; a family is "a&b"
    symbols: np.ndarray  # one per gene; the id where none was given
    seeds: np.ndarray  # 7-mers on the sense strand; empty without seeds
    targets: np.ndarray  # [pairs, 2]: hairpin and gene indices, sorted
    windows: np.ndarray  # [hairpins, 2]: the seeds of guide bases 2-8 and 1-7; [hairpins, 0] without seeds
    sequence_kind: str

    @cached_property
    def gene_incidence(self) -> sparse.csr_array:
        """[hairpins, genes]: 1 where a hairpin targets a gene."""
        return self._incidence(self.targets[:, 0], self.targets[:, 1], len(self.genes))

    @cached_property
    def seed_incidence(self) -> sparse.csr_array:
        """[hairpins, seeds]: how many of a hairpin's windows hold a seed."""
        rows = np.repeat(np.arange(len(self.hairpins)), self.windows.shape[1])
        return self._incidence(rows, self.windows.ravel(), len(self.seeds))

    @cached_property
    def seed_codes(self) -> np.ndarray:
        """[seeds]: each 7-mer as a number in base 4, with A, C, G and T as its digits."""
        digits = str.maketrans("ACGT", "0123")
        return np.array([int(seed.translate(digits), 4) for seed in self.seeds], np.int64)

    def _incidence(self, rows: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(len(self.hairpins), width))
