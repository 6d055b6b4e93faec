"""Checks the seed's position against the data: reagents that share a seed behave alike, whatever their gene."""

import numpy as np
import pandas as pd

from torchdemeter.library.seeds import KINDS, SEED_LENGTH

_MIN_PAIRS = 100
_MIN_Z = 5.0
_MIN_GAIN = 1.05


def seed_likeness(sequences: np.ndarray, genes: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each start of a 7-mer, the rank correlation of reagents that share it but not their gene, and its SE.

    `genes` has one code per reagent. The SE is infinite where too few reagents share a 7-mer.
    """
    reagents = pd.DataFrame({"sequence": sequences, "gene": genes, "effect": effects}).dropna()
    reagents = reagents.drop_duplicates("sequence")
    length = min(map(len, sequences))
    bases = np.frombuffer("".join(text[:length] for text in reagents.sequence).encode(), np.uint8).reshape(-1, length)
    codes = (bases.astype(np.int64) >> 1) & 3  # these two bits tell A, C, G and T apart
    score = (reagents.effect.rank().to_numpy() - (len(reagents) + 1) / 2) / max(len(reagents), 1) * np.sqrt(12)
    gene = pd.factorize(reagents.gene)[0]
    likeness, error = np.zeros(length - SEED_LENGTH + 1), np.full(length - SEED_LENGTH + 1, np.inf)
    for start in range(len(likeness)):
        word = codes[:, start : start + SEED_LENGTH] @ 4 ** np.arange(SEED_LENGTH)
        same_gene = pd.factorize(gene * 4**SEED_LENGTH + word)[0]
        products, pairs = _pair_sums(word, score) - _pair_sums(same_gene, score)
        if pairs >= _MIN_PAIRS:
            likeness[start], error[start] = products / pairs, pairs**-0.5
    return likeness, error


def misplaced_seed(sequences: np.ndarray, genes: np.ndarray, effects: np.ndarray, kind: str) -> str | None:
    """Say where the data put the seed, if that is clearly not where `kind` has it. No evidence is no objection."""
    if kind == "none":
        return None
    likeness, error = seed_likeness(sequences, genes, effects)
    both, variance = likeness[:-1] + likeness[1:], error[:-1] ** 2 + error[1:] ** 2
    expected, best = min(KINDS[kind].starts), int(both.argmax())
    if abs(best - expected) == 1:  # the window that the two placements share cancels
        variance_of_gain = error[min(best, expected)] ** 2 + error[max(best, expected) + 1] ** 2
    else:
        variance_of_gain = variance[best] + variance[expected]
    if both[best] - both[expected] <= _MIN_Z * np.sqrt(variance_of_gain) or both[best] < _MIN_GAIN * both[expected]:
        return None
    fitting = [f" That is the place for {name}." for name, other in KINDS.items() if min(other.starts) == best]
    return (
        f"Reagents behave most alike when they share bases {best + 1}-{best + 8} (correlation {both[best] / 2:.2f}), "
        f"not bases {expected + 1}-{expected + 8} ({both[expected] / 2:.2f}), where {kind} has the seed."
    ) + "".join(fitting)


def _pair_sums(groups: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The sum of products over the pairs within each group, and the number of those pairs."""
    sizes = np.bincount(groups)
    return np.array([(np.bincount(groups, score) ** 2).sum() - (score**2).sum(), (sizes * (sizes - 1)).sum()]) / 2
