"""Scores made Gaussian by rank, so that a test does not hang on a few extreme cell lines."""

import numpy as np
from scipy import special

from torchdemeter.stats.correlation import row_blocks
from torchdemeter.stats.covariates import Covariates, Regression

_PRIOR_GENES = 100  # a line's spread is taken for 1 until more genes than this say otherwise


def normal_scores(values: np.ndarray, sd: np.ndarray | None, covariates: Covariates | None = None) -> np.ndarray:
    """[genes, lines]: the normal quantile of each line's rank by (score - the gene's weighted fit) / SD.

    The fit is the mean, or that of the covariates. Ties share their mean rank. A blank stays NaN, and a gene that
    does not vary is 0 throughout.
    """
    result = np.empty(values.shape, np.float32)
    quantiles: dict[int, np.ndarray] = {}
    for genes in row_blocks(len(result)):
        residuals = values[genes]
        if sd is not None or covariates is not None:
            residuals = _standardised(residuals, np.ones((1, 1)) if sd is None else sd[genes], covariates)
        filled = np.fmin(residuals, np.inf)  # NumPy's vectorised sort does not take NaN
        order, ordered = np.argsort(filled, axis=1), np.sort(filled, axis=1)
        counts = np.count_nonzero(~np.isnan(residuals), axis=1).tolist()
        tied = ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] < np.inf)).any(axis=1).tolist()
        for row, count, has_ties in zip(ordered, counts, tied, strict=True):
            if count not in quantiles:
                quantiles[count] = special.ndtri(np.arange(1, 2 * count) / (2 * count)).astype(np.float32)
            row[:count] = quantiles[count][doubled_ranks(row[:count], row[:count]) if has_ties else np.s_[::2]]
            row[count:] = np.nan
        order += np.arange(0, order.size, order.shape[1])[:, None]
        result[genes].ravel()[order.ravel()] = ordered.ravel()
    return result


def even_lines(scores: np.ndarray, covariates: Covariates | None = None) -> np.ndarray:
    """Give each line of normal `scores` [genes, lines] the same spread over genes, in place.

    Where SDs are absent or rough, a noisy line is extreme in both genes of a pair, which inflates their correlation.
    A line in a group of n keeps only 1 - 1/n of its variance after the group's mean is taken out, and is left so.
    """
    squares, counts = np.full((2, scores.shape[1]), float(_PRIOR_GENES))
    for genes in row_blocks(len(scores)):
        squares += np.fmax(np.square(scores[genes]), 0).sum(axis=0)
        kept = 1.0 * ~np.isnan(scores[genes])
        if covariates:
            kept *= (1 - 1 / np.maximum(kept @ covariates.members, 1)) @ covariates.members.T
        counts += kept.sum(axis=0)
    scores /= np.sqrt(squares / counts).astype(np.float32)
    return scores


def doubled_ranks(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Twice the mean rank, counted from 0, that each of `values` has among the same values once `ordered`."""
    return np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") - 1


def _standardised(values: np.ndarray, sd: np.ndarray, covariates: Covariates | None) -> np.ndarray:
    blank, varies = np.isnan(values), np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    weights = np.where(blank, 0, 1 / np.square(sd, dtype=np.float64))
    residuals = Regression(covariates or Covariates.of(values.shape[1]), weights).residuals(np.where(blank, 0, values))
    return np.where(blank, np.nan, residuals / sd * varies[:, None]).astype(np.float32)
