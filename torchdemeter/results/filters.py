"""Which genes are measured too poorly to rely on."""

from collections.abc import Mapping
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


def filter_reasons(library: "Library", terms: Mapping[str, np.ndarray]) -> np.ndarray:
    """[genes]: the first filter that each gene fails, or "". `terms` are a fit's, by their paths in the results.

    The paper's filters on efficacies rest on a convention for their scale, and say nothing of a gene that has no
    effect. A fit that gives the probability of a lone hairpin is filtered by that instead.
    """
    hairpins, genes = library.targets.T
    counts, singles, summed = (
        np.bincount(genes, np.asarray(weight)[hairpins], len(library.genes))
        for weight in (np.ones(len(library.hairpins)), library.pool_sizes, terms["hairpins/gene_efficacy"])
    )
    failures = {f"fewer than {MIN_HAIRPINS} hairpins": singles < MIN_HAIRPINS}
    if "genes/lone_hairpin_probability" in terms:
        failures["an effect that only one hairpin shows"] = terms["genes/lone_hairpin_probability"] > 0.5
    else:
        failures[f"mean efficacy under {MIN_MEAN_EFFICACY}"] = summed < MIN_MEAN_EFFICACY * counts
        failures[f"summed efficacy under {MIN_SUMMED_EFFICACY}"] = summed < MIN_SUMMED_EFFICACY
    return np.select(list(failures.values()), list(failures), default="").astype(object)
