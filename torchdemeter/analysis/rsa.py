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
    reagents = pd.DataFrame({"score": np.asarray(scores, float), "gene": np.asarray(genes)}).dropna()
    reagents = reagents.sort_values("score")
    by_gene, total = reagents.groupby("gene").score, len(reagents)
    rank, size = reagents.score.rank(method="max").to_numpy(), by_gene.transform("size").to_numpy()
    place = by_gene.cumcount().to_numpy() + 1
    tail = np.full(total, -np.inf)
    rows, found = np.arange(total), place
    while len(rows):  # scipy's hypergeom.logsf loops in Python over reagents; this loops over the terms
        terms = _log_choose(rank[rows], found) + _log_choose(total - rank[rows], size[rows] - found)
        tail[rows] = np.logaddexp(tail[rows], terms)
        more = found < size[rows]
        rows, found = rows[more], found[more] + 1
    reagents["log10_p"] = np.minimum(tail - _log_choose(np.full(total, total), size), 0) / np.log(10)
    return reagents.groupby("gene").log10_p.min()


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(np.maximum(n - k + 1, 0))
