"""The hairpins of a fit, with the genes and seeds that each one carries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from torchdemeter.library.pools import pool_sizes


@dataclass(frozen=True, eq=False)
class Library:
    """Labels are object arrays of `str`, each sorted, so that nothing depends on the order of the input.

    A "hairpin" is any reagent: a hairpin, an siRNA, or a pool of siRNAs.
    """

    hairpins: np.ndarray
    genes: np.ndarray  # ids; a family is "a&b"
    symbols: np.ndarray  # one per gene; the id where none was given
    seeds: np.ndarray  # 7-mers on the sense strand; empty without seeds
    targets: np.ndarray  # [pairs, 2]: hairpin and gene indices, sorted
    # [hairpins, 2 x the largest pool]: the seeds of guide bases 2-8 and 1-7 of each member in turn, then -1.
    windows: np.ndarray  # no columns without seeds
    sequence_kind: str
    sequences: np.ndarray  # one per hairpin; "" if unknown, and a pool's joined by "+"

    @cached_property
    def pool_sizes(self) -> np.ndarray:
        """[hairpins]: how many siRNAs each reagent holds."""
        return pool_sizes(self.sequences)

    @property
    def window_seeds(self) -> np.ndarray:
        """`windows` as 7-mers, with "" for -1."""
        return np.append(self.seeds, "")[self.windows]

    @cached_property
    def gene_incidence(self) -> sparse.csr_array:
        """[hairpins, genes]: 1 where a hairpin targets a gene."""
        return self._incidence(np.ones(len(self.targets)), self.targets[:, 0], self.targets[:, 1], len(self.genes))

    @cached_property
    def seed_incidence(self) -> sparse.csr_array:
        """[hairpins, seeds]: how many of a hairpin's windows hold a seed. In a pool of k, each counts 1 / k."""
        rows, places = np.nonzero(self.windows >= 0)
        return self._incidence(1 / self.pool_sizes[rows], rows, self.windows[rows, places], len(self.seeds))

    @cached_property
    def seed_codes(self) -> np.ndarray:
        """[seeds]: each 7-mer as a number in base 4, with A, C, G and T as its digits."""
        digits = str.maketrans("ACGT", "0123")
        return np.array([int(seed.translate(digits), 4) for seed in self.seeds], np.int64)

    def _incidence(self, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
        return sparse.csr_array((weights.astype(np.float32), (rows, columns)), shape=(len(self.hairpins), width))
