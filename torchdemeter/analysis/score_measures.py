"""Measures of a score matrix: control separation, agreement with another, and leftover biases."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.control_genes import ControlGenes
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.stats.correlation import Profiles, correlate, paired
from torchdemeter.stats.separation import auc, ssmd

LEAST_LINES = 5  # for a correlation across lines
_MOST_POSITIVES = 2_000


def separation(positive: np.ndarray, negative: np.ndarray) -> dict[str, float]:
    """SSMD, NNMD and AUC of two samples with NaN for blanks. NNMD is DepMap's: medians, over the negatives' MAD."""
    positive, negative = (np.sort(side[~np.isnan(side)]).astype(np.float64) for side in (positive, negative))
    counts = {"n_positive": len(positive), "n_negative": len(negative)}
    if min(counts.values()) < 2:
        return counts | {"ssmd": np.nan, "nnmd": np.nan, "auc": np.nan}
    centre = _middle(negative)
    deviation = _middle(np.sort(np.abs(negative - centre))) or np.nan
    return counts | {
        "ssmd": float(ssmd(positive, negative)),
        "nnmd": float((_middle(positive) - centre) / deviation),
        "auc": auc(positive, negative),
    }


def _middle(ordered: np.ndarray) -> float:
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def separation_by_line(scores: Matrix, controls: ControlGenes) -> pd.DataFrame:
    lines = zip(scores.values.T, controls.negative_by_line.T, strict=True)
    return pd.DataFrame([separation(values[controls.positive], values[negative]) for values, negative in lines])


def row_correlations(values: np.ndarray, others: np.ndarray, weights: np.ndarray | None, least: int) -> pd.Series:
    """Each row's correlation with the same row of `others`; NaN with fewer than `least` values in common."""
    rows = np.arange(len(values))
    table = paired(Profiles.of(values, weights), Profiles.of(others), rows, rows)
    return table.correlation.where(table.n_lines >= least)


def essential_correlation(scores: Matrix, positive: np.ndarray) -> float:
    """The mean correlation between two positive controls across lines, which a line's screen quality inflates."""
    genes = np.flatnonzero(positive)
    part = scores.take(genes[:: len(genes) // _MOST_POSITIVES + 1])
    profiles = Profiles.of(part.values, None if part.sd is None else 1 / part.sd)
    correlation, count = correlate(profiles, profiles)
    return pd.Series(correlation[np.triu(count >= LEAST_LINES, 1)], dtype=float).mean()


def quality_correlation(scores: Matrix, judge: Matrix, controls: ControlGenes) -> float:
    """The mean correlation of a positive control with screen quality, which is -SSMD in `judge`.

    Each half of the controls is compared with the quality that the other half gives, so no gene meets its own noise.
    """
    genes, found = np.flatnonzero(controls.positive), []
    negative = np.where(controls.negative_by_line, judge.values, np.nan)[controls.negative_by_line.any(axis=1)]
    for tested, others in ((genes[::2], genes[1::2]), (genes[1::2], genes[::2])):
        part, quality = scores.take(tested), -ssmd(judge.values[others], negative, axis=0)
        quality = np.broadcast_to(np.where(np.isfinite(quality), quality, np.nan), part.values.shape)
        found.append(row_correlations(part.values, quality, part.precision, LEAST_LINES))
    return pd.concat(found).mean()


def batch_variance(scores: Matrix, batches: np.ndarray) -> float:
    """The share of a gene's variance between lines that their batches explain beyond chance, averaged over genes.

    This is the adjusted R² of a one-way analysis of variance. A line whose batch is blank is left out.
    """
    known = batches != ""
    codes, names = pd.factorize(batches[known])
    if len(names) < 2:
        return np.nan
    profiles = Profiles.of(scores.values[:, known])
    members = np.eye(len(names), dtype=np.float32)[codes]
    sizes, sums = profiles.weights @ members, profiles.values @ members
    lines, groups = sizes.sum(axis=1), (sizes > 0).sum(axis=1)
    total = np.square(profiles.values).sum(axis=1)
    within = total - (np.square(sums) / np.maximum(sizes, 1)).sum(axis=1)
    usable = (groups > 1) & (lines > groups) & (np.fmax.reduce(scores.values, 1) > np.fmin.reduce(scores.values, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = 1 - within / (lines - groups) / (total / (lines - 1))
    return pd.Series(shares[usable], dtype=float).mean()
