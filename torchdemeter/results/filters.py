"""The gene filters of the DEMETER2 release."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torchdemeter.library.reagents import Library

MIN_HAIRPINS = 3
MIN_MEAN_EFFICACY = 0.2
MIN_SUMMED_EFFICACY = 1.5


def hairpin_counts(library: "Library") -> np.ndarray:
    """[genes]: how many hairpins target each gene."""
    return np.bincount(library.targets[:, 1], minlength=len(library.genes))


def filter_reasons(library: "Library", gene_efficacy: np.ndarray) -> np.ndarray:
    """[genes]: the first filter that each gene fails, or "". `gene_efficacy` is [hairpins]."""
    hairpins, genes = library.targets.T
    counts = hairpin_counts(library)
    summed = np.bincount(genes, weights=np.asarray(gene_efficacy)[hairpins], minlength=len(counts))
    failures = {
        f"fewer than {MIN_HAIRPINS} hairpins": counts < MIN_HAIRPINS,
        f"mean efficacy under {MIN_MEAN_EFFICACY}": summed < MIN_MEAN_EFFICACY * counts,
        f"summed efficacy under {MIN_SUMMED_EFFICACY}": summed < MIN_SUMMED_EFFICACY,
    }
    return np.select(list(failures.values()), list(failures), default="").astype(object)
