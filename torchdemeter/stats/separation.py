"""How far apart positive and negative controls lie."""

import warnings

import numpy as np
from numpy.typing import ArrayLike


def ssmd(positive: ArrayLike, negative: ArrayLike, axis: int = -1) -> np.ndarray:
    """The strictly standardised mean difference along `axis`, negative where the positive controls lie lower.

    NaN is left out, and a side with fewer than two values gives NaN.
    """
    gap, positive_sd, negative_sd = _gap_and_spreads(positive, negative, axis)
    with np.errstate(divide="ignore", invalid="ignore"):
        return gap / np.hypot(positive_sd, negative_sd)


def z_prime(positive: ArrayLike, negative: ArrayLike, axis: int = -1) -> np.ndarray:
    """The Z' factor: 1 for noiseless controls, and 0 where their bands of three SDs touch. NaN is as in `ssmd`."""
    gap, positive_sd, negative_sd = _gap_and_spreads(positive, negative, axis)
    with np.errstate(divide="ignore", invalid="ignore"):
        return 1 - 3 * (positive_sd + negative_sd) / np.abs(gap)


def auc(positive: ArrayLike, negative: ArrayLike) -> float:
    """The share of pairs in which the positive control lies lower, with ties as half. Neither side may have NaN."""
    ordered, others = np.sort(positive), np.asarray(negative)
    lower = sum(np.searchsorted(ordered, others, side).sum() for side in ("left", "right")) / 2
    return float(lower / (len(ordered) * len(others)))


def _gap_and_spreads(positive: ArrayLike, negative: ArrayLike, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sides = [np.asarray(side, np.float64) for side in (positive, negative)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # too few values
        means = [np.nanmean(side, axis) for side in sides]
        spreads = [np.nanstd(side, axis, ddof=1) for side in sides]
    return means[0] - means[1], spreads[0], spreads[1]
