"""From counts or intensities to normalised log2 values. Arrays are [reagents, samples], with NaN for missing."""

import numpy as np

from torchdemeter.stats.normal_scores import doubled_ranks
from torchdemeter.stats.spread import column_medians

PAPER_TOTAL = 1e6
PSEUDOCOUNT = 1.0
FEWEST_RATIOS = 10


def normalised(raw: np.ndarray, negative: np.ndarray, *, counted: bool, paper: bool, normalise: str) -> np.ndarray:
    """`negative` [reagents] marks the controls."""
    rows = {"median": np.ones_like(negative), "controls": negative}.get(normalise)
    if not counted:
        logs = raw if rows is None else raw - offsets(raw[rows])
        if normalise == "total":
            logs = raw - np.log2(size_factors(2**raw, None))
    elif paper and rows is None:
        logs = np.log2(paper_counts(raw, scale=normalise == "total"))
    else:
        scaled = raw if normalise == "none" else raw / size_factors(raw, rows)
        logs = np.log2(paper_counts(scaled, scale=False) if paper else scaled + PSEUDOCOUNT)
    return quantile_normalised(logs) if normalise == "quantile" else logs


def paper_counts(counts: np.ndarray, *, scale: bool) -> np.ndarray:
    """ScreenBEAM's counts: scaled to one total and rounded, with 1 added everywhere whenever there is a zero."""
    counts = counts + (counts == 0).any()
    if not scale:
        return counts
    totals = _totals(counts)
    scaled = np.round(counts * ((PAPER_TOTAL if totals.max() < PAPER_TOTAL else np.floor(totals.mean())) / totals))
    return scaled + (scaled == 0).any()


def size_factors(counts: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """Each sample's depth over the geometric mean of all: by the median ratio in `rows`, or without them by totals.

    Totals also serve when so few reagents are seen in every sample that their median means little.
    """
    seen = counts[:0] if rows is None else counts[rows & (counts > 0).all(1)]
    logs = offsets(np.log2(seen)) if len(seen) >= FEWEST_RATIOS else np.log2(_totals(counts))
    return 2 ** (logs - logs.mean())


def offsets(logs: np.ndarray) -> np.ndarray:
    """Each sample's median distance from the reagents' means."""
    logs = logs[np.isfinite(logs).any(1)]
    return column_medians(logs - np.nanmean(logs, axis=1, keepdims=True))


def quantile_normalised(values: np.ndarray) -> np.ndarray:
    """Give every sample the samples' mean distribution. Ties share their mean rank."""
    places = np.linspace(0, 1, len(values))
    seen = [np.sort(column[np.isfinite(column)]) for column in values.T]
    target = np.mean([np.interp(places, np.linspace(0, 1, len(column)), column) for column in seen], axis=0)
    ranks = np.column_stack([doubled_ranks(*pair) / 2 for pair in zip(seen, values.T, strict=True)])
    ranks[np.isnan(values)] = np.nan
    return np.interp(ranks / (np.isfinite(values).sum(0) - 1).clip(1), places, target)


def _totals(counts: np.ndarray) -> np.ndarray:
    """Column sums, with a missing count filled in from its reagent's other samples."""
    blank = np.isnan(counts)
    if not blank.any():
        return counts.sum(0)
    depth = np.nanmean(counts, axis=0)
    share = np.nansum(counts, axis=1) / (~blank @ depth).clip(1e-12)
    return np.where(blank, share[:, None] * depth, counts).sum(0)
