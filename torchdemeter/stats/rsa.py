"""Redundant siRNA activity (RSA; König et al. 2007), a baseline that ranks genes by their reagents' ranks."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special


def rsa(scores: ArrayLike, genes: ArrayLike) -> pd.Series:
    """Each gene's log10 p-value, which is low when its reagents have low scores. Negate the scores for enrichment.

    If a gene's i-th best of n reagents is at rank r of N, the hypergeometric tail is the chance of i or more of them
    in the first r. RSA takes the least over i, so the result ranks genes but is not a calibrated p-value. No bounds
    on the activity are applied. Ties share their worst rank, and missing scores are left out.
    """
    codes, names = pd.factorize(np.asarray(genes), sort=True)
    known = codes >= 0
    return pd.Series(Rsa(codes[known], len(names))(np.asarray(scores, float)[known]), names).dropna()


class Rsa:
    """RSA for many screens of one library, whose reagents have the gene indices `owners`."""

    def __init__(self, owners: np.ndarray, genes: int) -> None:
        self._owners, self._genes = owners.astype(np.int64), genes
        self._log_factorial = special.gammaln(np.arange(1, len(owners) + 2))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """[genes], from `scores` [reagents]. NaN for a gene with no score."""
        measured = np.flatnonzero(~np.isnan(scores))
        result, total = np.full(self._genes, np.nan), len(measured)
        if not total:
            return result
        order = measured[np.argsort(scores[measured])]
        ends = np.flatnonzero(np.append(scores[order[1:]] != scores[order[:-1]], True)) + 1
        bits = total.bit_length()
        by_gene = np.sort(self._owners[order] << bits | np.repeat(ends, np.diff(ends, prepend=0)))
        sizes = np.bincount(by_gene >> bits, minlength=self._genes)
        genes = np.flatnonzero(sizes)
        sizes = sizes[genes]
        starts = np.cumsum(sizes) - sizes
        place = np.arange(1, total + 1) - np.repeat(starts, sizes)
        tails = self._log_tails(by_gene & ((1 << bits) - 1), place, np.repeat(sizes, sizes), total)
        result[genes] = np.minimum(np.minimum.reduceat(tails, starts), 0) / np.log(10)
        return result

    def _log_tails(self, rank: np.ndarray, place: np.ndarray, size: np.ndarray, total: int) -> np.ndarray:
        """The chance of `place` or more of `size` reagents in the first `rank`: the first term, times a series.

        Each term is the one before it times a ratio, so the series is summed from its end by Horner's rule.
        """
        last, factorial = np.minimum(size, rank), self._log_factorial
        place = np.maximum(place, size - (total - rank))  # after a tie, the first terms can be impossible
        first = (
            factorial[rank] - factorial[place] - factorial[rank - place]
            + factorial[total - rank] - factorial[size - place] - factorial[total - rank - size + place]
            - factorial[total] + factorial[size] + factorial[total - size]
        )  # fmt: skip
        terms = last - place
        order = np.argsort(-terms.astype(np.min_scalar_type(-int(terms.max()) - 1)), kind="stable")
        rank, size, found = (1.0 * part[order] for part in (rank, size, last))
        series, spare = np.ones(len(order)), total - rank - size
        # A series that overflows is a tail near 1, which the caller caps.
        for count in np.cumsum(np.bincount(terms)[:0:-1])[::-1]:  # the reagents that have a further term
            k = found[:count]
            ratio = (rank[:count] - k + 1) * (size[:count] - k + 1) / (k * (spare[:count] + k))
            with np.errstate(over="ignore"):
                series[:count] = 1 + series[:count] * ratio
            k -= 1
        first[order] += np.log(series)
        return first
