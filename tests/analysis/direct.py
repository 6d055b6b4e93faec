"""The statistics of the analyses, one pair at a time from their definitions, and scores to try them on."""

import numpy as np
import pandas as pd
from scipy import stats


def weighted_fit(x, y, weights):
    """The correlation, the slope of x on y and its p-value by weighted least squares, and the lines used."""
    kept = ~np.isnan(x) & ~np.isnan(y)
    x, y, weights = (np.broadcast_to(part, kept.shape)[kept].astype(float) for part in (x, y, weights))
    covariance = np.cov(x, y, aweights=weights)
    design = np.column_stack([np.ones(len(y)), y]) * np.sqrt(weights)[:, None]
    (_, slope), (residual,), *_ = np.linalg.lstsq(design, x * np.sqrt(weights), rcond=None)
    error = np.sqrt(residual / (len(x) - 2) * np.linalg.inv(design.T @ design)[1, 1])
    p_value = 2 * stats.t.sf(abs(slope) / error, len(x) - 2)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), slope, p_value, len(x)


def by_rank(x, sd):
    kept = ~np.isnan(x)
    residuals = (x[kept] - np.average(x[kept], weights=sd[kept] ** -2)) / sd[kept]
    scores = np.full(len(x), np.nan)
    scores[kept] = stats.norm.ppf((stats.rankdata(residuals) - 0.5) / kept.sum())
    return scores


def random_scores(genes=30, lines=40, seed=0, missing=0.15):
    """Scores and their SDs, genes by lines."""
    rng = np.random.default_rng(seed)
    rows = pd.Index([f"S{number} ({100 + number})" for number in range(genes)])
    columns = [f"L{number}_LUNG" for number in range(lines)]
    sd = rng.uniform(0.1, 0.5, (genes, lines))
    values = rng.normal(-0.2, 0.2, (genes, 1)) + sd * rng.standard_normal(sd.shape)
    values[rng.random(sd.shape) < missing] = np.nan
    return pd.DataFrame(values, rows, columns), pd.DataFrame(sd, rows, columns)


def by_id(frame):
    return {label.split("(")[1][:-1]: row.to_numpy() for label, row in frame.iterrows()}
