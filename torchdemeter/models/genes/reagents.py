"""What the gene model is given, and what it answers, as plain arrays in the values' own units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchdemeter.models.genes.zero import Zero


@dataclass(frozen=True, eq=False)
class Reagents:
    value: np.ndarray  # [reagents]; negative where depleted or toxic
    variance: np.ndarray  # [reagents]: of the measurement alone
    targets: np.ndarray  # [pairs, 2]: reagents and their genes; a reagent may have none, or several
    genes: int
    sequences: Sequence[str] | np.ndarray | None = None  # "" where unknown; a pool's are joined by "+"
    kind: str = "none"
    negative: np.ndarray | None = None  # [reagents]: true for negative controls
    groups: np.ndarray | None = None  # [reagents]: sub-libraries, each with its own zero


@dataclass(frozen=True, eq=False)
class GeneEffects:
    """A gene's effect is the on-target effect of its average reagent."""

    effect: np.ndarray  # [genes]: posterior mean
    sd: np.ndarray
    below: np.ndarray  # the probability that the gene acts, and lowers the value
    above: np.ndarray
    fdr: np.ndarray  # Bayesian, where a call of the wrong sign counts as false
    unshrunk_effect: np.ndarray
    unshrunk_se: np.ndarray
    on_target: np.ndarray  # [reagents]
    by_sequence: np.ndarray
    null_score: np.ndarray  # [reagents]: standard normal if its genes do nothing
    null_sd: np.ndarray  # [reagents]: of its value, if they do nothing
    zero: Zero
