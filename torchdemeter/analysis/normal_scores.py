"""Scores made Gaussian by rank, so that a test does not hang on a few extreme cell lines."""

import numpy as np
from scipy import special

from torchdemeter.analysis.matrices import Matrix

_GENES_AT_ONCE = 128


def normal_scores(scores: Matrix) -> np.ndarray:
    """[genes, lines]: the normal quantile of each line's rank by (score - the gene's mean) / SD.

    Ties share their mean rank. A blank stays NaN, and a gene that does not vary is 0 throughout.
    """
    result = np.empty(scores.values.shape, np.float32)
    quantiles: dict[int, np.ndarray] = {}
    for start in range(0, len(result), _GENES_AT_ONCE):
        part = scores.take(genes=slice(start, start + _GENES_AT_ONCE))
        residuals = part.values
        if part.sd is not None:
            varies = np.fmax.reduce(residuals, axis=1) > np.fmin.reduce(residuals, axis=1)
            residuals = (residuals - part.means()[:, None].astype(np.float32)) / part.sd * varies[:, None]
        blank = np.isnan(residuals)
        filled = np.where(blank, np.inf, residuals)  # NumPy's vectorised sort does not take NaN
        order = np.argsort(filled, axis=1)
        counts = (~blank).sum(axis=1).tolist()
        for row, values, places, count in zip(result[start:], filled, order, counts, strict=False):
            if count not in quantiles:
                quantiles[count] = special.ndtri(np.arange(1, 2 * count) / (2 * count)).astype(np.float32)
            row[places[count:]] = np.nan
            row[places[:count]] = quantiles[count][_doubled_ranks(values[places[:count]])]
    return result


def _doubled_ranks(ordered: np.ndarray) -> np.ndarray | slice:
    """Twice the mean rank of each value, counted from 0."""
    steps = ordered[1:] != ordered[:-1]
    if steps.all():
        return slice(None, None, 2)
    edges = np.flatnonzero(np.concatenate([[True], steps, [True]]))
    return np.repeat(edges[:-1] + edges[1:] - 1, edges[1:] - edges[:-1])
