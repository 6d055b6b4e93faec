"""Redundant siRNA activity (RSA; König et al. 2007), a baseline that ranks genes by their reagents' ranks."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

_LOW = 2**32 - 1


def rsa(scores: ArrayLike, genes: ArrayLike) -> pd.Series:
    """Each gene's log10 p-value, which is low when its reagents have low scores. Negate the scores for enrichment.

    If a gene's i-th best of n reagents is at rank r of N, the hypergeometric tail is the chance of i or more of them
    in the first r. RSA takes the least over i, so the result ranks genes but is not a calibrated p-value. No bounds
    on the activity are applied. Ties share their worst rank, and missing scores are left out.
    """
    codes, names = pd.factorize(np.asarray(genes), sort=True)
    known = codes >= 0
    ranks = pd.Series(np.asarray(scores, float)[known]).rank().to_numpy()
    return pd.Series(Rsa(codes[known], len(names))(ranks), names).dropna()


class Rsa:
    """RSA for many screens of one library, whose reagents have the gene indices `owners`."""

    def __init__(self, owners: np.ndarray, genes: int) -> None:
        self._owners, self._genes = owners.astype(np.int64), genes
        self._log_factorial = special.gammaln(np.arange(1, len(owners) + 2))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """[genes], from `scores` [reagents], compared in single precision. NaN for a gene with no score."""
        measured = ~np.isnan(scores)
        result, total = np.full(self._genes, np.nan), int(np.count_nonzero(measured))
        # Sorting pairs packed into one integer is three times faster than an argsort.
        bits = (scores[measured].astype(np.float32) + 0).view(np.int32).astype(np.int64)
        by_score = np.sort((bits ^ (bits >> 63 & _LOW >> 1)) << 32 | self._owners[measured])
        ends = np.append(np.flatnonzero(np.diff(by_score >> 32)) + 1, total)
        by_gene = np.sort(by_score << 32 | np.repeat(ends, np.diff(ends, prepend=0)))
        sizes, ranks = np.bincount(by_gene >> 32, minlength=self._genes), by_gene & _LOW
        starts = np.cumsum(sizes) - sizes
        for size in np.flatnonzero(np.bincount(sizes)[1:]) + 1:
            genes = np.flatnonzero(sizes == size)
            result[genes] = self._least_tail(ranks[starts[genes] + np.arange(size)[:, None]], total) / np.log(10)
        return result

    def _least_tail(self, ranks: np.ndarray, total: int) -> np.ndarray:
        """[genes]: its logarithm, from the increasing `ranks` [reagents, genes] of genes of one size.

        A tail is its first term times a series. Each term is the one before times a ratio, which is Horner's rule.
        """
        size, factorial = len(ranks), self._log_factorial
        place, spare = np.arange(1, size + 1)[:, None], total - size - ranks
        first = factorial[ranks] - factorial[ranks - place] + factorial[total - ranks]
        first -= factorial[np.maximum(spare + place, 0)]
        first += (
            factorial[size] + factorial[total - size] - factorial[total] - factorial[place] - factorial[size - place]
        )
        series, above, below = np.ones(ranks.shape), ranks + 1.0, 1.0 * spare
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            for found in range(size, 1, -1):
                part = series[: found - 1]
                part *= np.maximum(above[: found - 1] - found, 0)
                part /= (below[: found - 1] + found) * (found / (size - found + 1))
                part += 1
            first += np.log(series)
        # A tail is 1 where ties leave too few places behind the rank, and nearly so where its series overflows.
        first[spare + place <= 0] = 0
        return np.minimum(first.min(axis=0), 0)
