"""False discovery rates from posterior probabilities, and from p-values."""

import numpy as np
from numpy.typing import ArrayLike


def benjamini_hochberg(p_values: np.ndarray, tested: int | None = None) -> np.ndarray:
    """The FDR of each p-value. If these are taken from `tested` tests, the others count as p = 1."""
    order = np.argsort(p_values)
    rates = np.empty(len(order))
    scaled = p_values[order] * (len(order) if tested is None else tested) / np.arange(1, len(order) + 1)
    rates[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(rates, 1)


def call_fdr(lfdr: ArrayLike) -> np.ndarray:
    """The Bayesian FDR in each row, or the local one where that is a half or more.

    A list of many sure hits has room for false ones, but must not be filled with genes that more likely do nothing.
    """
    rates = np.array(lfdr)
    for row in np.atleast_2d(rates):
        likely = row < 0.5
        row[likely] = bayesian_fdr(row[likely])
    return rates


def bayesian_fdr(lfdr: ArrayLike, axis: int = -1) -> np.ndarray:
    """For each local FDR, the mean of those at or below it along `axis`.

    That is the expected share of false calls in the shortest list that holds the item. Ties get one value. NaN
    stays NaN and counts for nothing.
    """
    local = np.moveaxis(np.asarray(lfdr), axis, -1)
    blank = np.isnan(local)
    filled = np.where(blank, np.inf, local)  # NumPy's vectorised sort does not take NaN
    order = np.argsort(filled, axis=-1)
    ranked = np.take_along_axis(filled, order, axis=-1)
    running = np.cumsum(ranked, axis=-1, dtype=np.float64) / np.arange(1, ranked.shape[-1] + 1)
    # The running mean never falls, so a minimum from the right hands each tie the value of its last member.
    running[..., :-1][ranked[..., :-1] == ranked[..., 1:]] = np.inf
    running = np.minimum.accumulate(running[..., ::-1], axis=-1)[..., ::-1]
    rates = np.empty_like(filled)
    np.put_along_axis(rates, order, running, axis=-1)
    rates[blank] = np.nan
    return np.moveaxis(rates, -1, axis)
