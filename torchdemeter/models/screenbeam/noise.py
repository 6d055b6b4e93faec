"""Each reagent's fold change and its noise, which depends on the abundance, the sample and the reagent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

MOST_BINS, BIN_SIZE = 20, 100
SAMPLE_ROUNDS, SAMPLE_PRIOR = 8, 50.0  # the prior, in reagents, is that replicates are equally good
LEAST_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Arm:
    """Replicates of one quantity: a group's log2 values, or the differences within pairs."""

    sign: int  # in the contrast
    values: np.ndarray  # [reagents, replicates]; every reagent has at least one
    level: np.ndarray  # [reagents]: the log2 abundance that sets their noise


@dataclass(frozen=True, eq=False)
class ReagentChanges:
    value: np.ndarray  # [reagents]
    noise: np.ndarray  # [reagents]: its variance
    sample_weights: list[np.ndarray]  # for each arm, [replicates], with mean 1


def fold_changes(arms: Sequence[Arm], abundance: np.ndarray, *, weighted: bool = True) -> ReagentChanges:
    """Combine the arms' means, in which noisy replicates count for less if `weighted`.

    The noise is that of a reagent at `abundance`, the log2 of its mean over both conditions. If it followed the
    observed level in each, depleted reagents would count for less than enriched ones.
    """
    value, squares, degrees = np.zeros((3, len(abundance)))
    trends, shares, sample_weights = [], [], []
    for arm in arms:
        seen = np.isfinite(arm.values)
        filled, spare = np.where(seen, arm.values, 0.0), seen.sum(1) - 1
        sample_weights.append(_sample_weights(arm.values[seen.all(1) & weighted]))
        weight = seen * sample_weights[-1]
        mean = (weight * filled).sum(1) / weight.sum(1)
        value += arm.sign * mean
        shares.append(1 / weight.sum(1))
        trend = None
        if (replicated := spare > 0).any():
            scatter = (weight * (filled - mean[:, None]) ** 2).sum(1)
            knots = _trend(arm.level[replicated], scatter[replicated] / spare[replicated])
            squares += scatter / np.exp(np.interp(arm.level, *knots))
            degrees += spare
            trend = np.exp(np.interp(abundance, *knots))
        trends.append(trend)
    known = [trend for trend in trends if trend is not None]
    if not known:  # one against one: most reagents do nothing, so their spread bounds the noise
        members = _bins(abundance)
        middles, means = ([part[rows].mean() for rows in members] for part in (abundance, value))
        drift = np.interp(abundance, middles, means)
        levels, spread = _trend(abundance, (value - drift) ** 2)
        bound = np.minimum.accumulate(spread)  # a rise with abundance comes from enriched hits, and not from noise
        return ReagentChanges(value, np.exp(np.interp(abundance, levels, bound)) / 2, sample_weights)
    borrowed = np.min(known, axis=0)
    noise = sum(share * (borrowed if trend is None else trend) for share, trend in zip(shares, trends, strict=True))
    return ReagentChanges(value, noise * _moderated(squares, degrees), sample_weights)


def _bins(level: np.ndarray) -> list[np.ndarray]:
    """Masks of reagents of similar level. They narrow at the low end, where noise rises fast."""
    bins = int(np.clip(len(level) // BIN_SIZE, 1, MOST_BINS))
    power = 2 if len(level) >= BIN_SIZE * bins**2 / 2 else 1
    edges = np.unique(np.quantile(level, np.linspace(0, 1, bins + 1)[1:-1] ** power))
    which = np.searchsorted(edges, level)
    return [which == number for number in np.unique(which)]


def _trend(level: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots of the log variance against the level."""
    members = _bins(level)
    means = [variance[rows].clip(max=np.quantile(variance[rows], 0.98)).mean() for rows in members]
    # Reagents with no reads in a whole group agree exactly, which is no sign of precision.
    floor = max(variance.mean() / 100, LEAST_VARIANCE)
    return np.array([level[rows].mean() for rows in members]), np.log(np.maximum(means, floor))


def _sample_weights(values: np.ndarray) -> np.ndarray:
    """Each replicate's relative precision, by restricted maximum likelihood. Two cannot be told apart."""
    reagents, replicates = values.shape
    weight = np.ones(replicates)
    if replicates < 3 or reagents < 2:
        return weight
    centred = values - values.mean(1, keepdims=True)
    size = (centred**2).mean(1, keepdims=True)
    centred = centred / np.sqrt(np.maximum(size / (4 * size.mean() + LEAST_VARIANCE), 1))  # tames wild reagents
    covariance = centred.T @ centred / reagents
    for _ in range(SAMPLE_ROUNDS):
        residual = np.eye(replicates) - weight / weight.sum()
        variance = np.diag(residual @ covariance @ residual.T) / np.diag(residual) + LEAST_VARIANCE
        # A tenth is pooled, so that no replicate takes all the weight: the others may share what it lacks.
        pooled = max(SAMPLE_PRIOR / (reagents + SAMPLE_PRIOR), 0.1)
        weight = 1 / ((1 - pooled) * variance + pooled * np.median(variance))
    return weight / weight.mean()


def _moderated(squares: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Each reagent's variance over the trend, under an inverse-gamma prior matched to the scatter of the logs."""
    used = (degrees > 0) & (squares > 0)
    if used.sum() < BIN_SIZE:
        return np.ones(len(squares))
    half = degrees[used] / 2
    logs = np.log((squares[used] / degrees[used]).clip(1e-3)) - special.digamma(half) + np.log(half)
    excess = max(logs.var() - special.polygamma(1, half).mean(), 1e-3)
    prior_degrees = 2 / excess + 1  # inverts the trigamma function closely enough
    factor = (squares + prior_degrees) / (degrees + prior_degrees)
    return factor / factor.mean()
