"""Each reagent's estimate of a design's effect, and its noise, which depends on the abundance, sample and reagent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from torchdemeter.assays.counts.designs import ContrastDesign
from torchdemeter.stats.linear import LeastSquares, indicators
from torchdemeter.stats.variances import shrink_variances

MOST_BINS, BIN_SIZE = 20, 100
SAMPLE_ROUNDS, SAMPLE_PRIOR = 8, 50.0  # the prior, in reagents, is that replicates are equally good
MOST_PATTERNS = 100  # of missing values, that the samples' weights are learned from
LEAST_VARIANCE = 1e-6

Pattern = tuple[np.ndarray, np.ndarray]  # reagents, and the samples in which they all have a value


@dataclass(frozen=True, eq=False)
class ReagentChanges:
    value: np.ndarray  # [reagents]; NaN where a reagent's values do not determine it
    noise: np.ndarray  # [reagents]: its variance
    sample_weights: np.ndarray  # [samples], with mean 1 among replicates
    degrees: int  # of freedom that a typical reagent has for its noise


def reagent_changes(logs: np.ndarray, design: ContrastDesign, *, weighted: bool = True) -> ReagentChanges:
    """Fit `logs` [reagents, samples] by least squares, in which noisy samples count for less if `weighted`.

    The noise is that of a reagent at its mean abundance over the groups. If it followed the observed level in each,
    depleted reagents would count for less than enriched ones.
    """
    member, patterns = indicators(design.groups), list(_patterns(np.isfinite(logs)))
    # Replicates alone give the noise, if there are any. A curve's distance from its slope is no noise.
    saturated = np.hstack([design.matrix, member])
    matrix = saturated if LeastSquares(saturated).degrees().any() else design.matrix
    weights = _sample_weights(logs, patterns, matrix, design.groups) if weighted else np.ones(logs.shape[1])
    value = np.full(len(logs), np.nan)
    shares, squares, degrees = np.zeros((3, len(logs), member.shape[1]))
    for rows, seen in patterns:
        estimator = LeastSquares(design.matrix[seen], weights[seen]).estimator(design.tested)
        if estimator is not None:
            own, fit = logs[np.ix_(rows, seen)], LeastSquares(matrix[seen], weights[seen])
            value[rows], shares[rows] = own @ estimator, estimator**2 / weights[seen] @ member[seen]
            squares[rows], degrees[rows] = fit.residuals(own) ** 2 @ member[seen], fit.degrees() @ member[seen]
    known, noise = np.isfinite(value), np.full(len(logs), np.nan)
    if known.any():
        means = group_means(2 ** logs[known], design.groups)
        counting = np.where(shares[known] > 1e-12 * shares[known].max(), means, np.nan)
        abundance = np.log2(np.nanmean(counting, axis=1))
        if degrees.any():
            noise[known] = _noise(shares[known], squares[known], degrees[known], np.log2(means), abundance)
        else:
            noise[known] = _unreplicated_noise(value[known], abundance)
    relative = weights / group_means(weights[None], design.groups)[0, design.groups]
    return ReagentChanges(value, noise, relative, round(np.median(degrees[known].sum(1))) if known.any() else 0)


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[reagents, groups] of `values` [reagents, samples]; NaN where a group has none."""
    seen, member = np.isfinite(values), indicators(groups)
    with np.errstate(invalid="ignore"):
        return np.where(seen, values, 0.0) @ member / (seen @ member)


def _patterns(seen: np.ndarray) -> Iterator[Pattern]:
    """The commonest first."""
    packed = np.ascontiguousarray(np.packbits(seen, axis=1))
    codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    for rows in sorted(np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]), key=len)[::-1]:
        if seen[rows[0]].any():
            yield rows, np.flatnonzero(seen[rows[0]])


def _noise(
    shares: np.ndarray, squares: np.ndarray, degrees: np.ndarray, levels: np.ndarray, abundance: np.ndarray
) -> np.ndarray:
    """All but `abundance` are [reagents, groups]. `shares` say how much of each group's variance the estimate has."""
    trends, ratio = np.full(shares.shape, np.nan), np.zeros(len(shares))
    for group in np.flatnonzero(degrees.any(0)):
        rows = degrees[:, group] > 0
        knots = _trend(levels[rows, group], squares[rows, group] / degrees[rows, group])
        ratio[rows] += squares[rows, group] / np.exp(np.interp(levels[rows, group], *knots))
        trends[:, group] = np.exp(np.interp(abundance, *knots))
    trends = np.where(np.isnan(trends), np.nanmin(trends, axis=1, keepdims=True), trends)  # a lone sample borrows
    total = torch.as_tensor(degrees.sum(1))
    factor = shrink_variances(torch.as_tensor(ratio) / total.clamp_min(1e-12), total / 2, 1.0).numpy()
    return (shares * trends).sum(1) * factor


def _unreplicated_noise(value: np.ndarray, abundance: np.ndarray) -> np.ndarray:
    """Most reagents do nothing, so their spread bounds the noise."""
    members = _bins(abundance)
    middles, means = ([part[rows].mean() for rows in members] for part in (abundance, value))
    levels, spread = _trend(abundance, (value - np.interp(abundance, middles, means)) ** 2)
    bound = np.minimum.accumulate(spread)  # a rise with abundance comes from enriched hits, and not from noise
    return np.exp(np.interp(abundance, levels, bound)) / 2


def _bins(level: np.ndarray) -> list[np.ndarray]:
    """Masks of reagents of similar level. They narrow at the low end, where noise rises fast."""
    bins = int(np.clip(len(level) // BIN_SIZE, 1, MOST_BINS))
    power = 2 if len(level) >= BIN_SIZE * bins**2 / 2 else 1
    edges = np.unique(np.quantile(level, np.linspace(0, 1, bins + 1)[1:-1] ** power))
    which = np.searchsorted(edges, level)
    return [which == number for number in np.flatnonzero(np.bincount(which))]


def _trend(level: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots of the log variance against the level."""
    members = _bins(level)
    means = [variance[rows].clip(max=np.quantile(variance[rows], 0.98)).mean() for rows in members]
    # Reagents with no reads in a whole group agree exactly, which is no sign of precision.
    floor = max(variance.mean() / 100, LEAST_VARIANCE)
    return np.array([level[rows].mean() for rows in members]), np.log(np.maximum(means, floor))


def _sample_weights(logs: np.ndarray, patterns: list[Pattern], matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each sample's precision, by restricted maximum likelihood. Two replicates cannot be told apart."""
    scatters, weights = [], np.ones(len(matrix))
    for rows, seen in patterns[:MOST_PATTERNS]:
        left = LeastSquares(matrix[seen]).residuals(logs[np.ix_(rows, seen)])
        size = (left**2).mean(1, keepdims=True)
        left /= np.sqrt(np.maximum(size / (4 * size.mean() + LEAST_VARIANCE), 1))  # tames wild reagents
        scatters.append((seen, len(rows), np.asarray(np.linalg.qr(left, mode="r"))))  # same sums of products
    for _ in range(SAMPLE_ROUNDS):
        squares, degrees, reagents = np.zeros((3, len(matrix)))
        for seen, count, scatter in scatters:
            fit = LeastSquares(matrix[seen], weights[seen])
            squares[seen] += (fit.residuals(scatter) ** 2).sum(0) / weights[seen]
            degrees[seen] += count * fit.degrees()
            reagents[seen] += count * (fit.degrees() > 0)
        if not (judged := degrees > 0).any():
            break
        variance = squares / degrees.clip(1e-12) + LEAST_VARIANCE
        usual = np.full(len(matrix), np.median(variance[judged]))
        for group in np.flatnonzero(np.bincount(groups[judged]) > 1):
            usual[groups == group] = np.median(variance[judged & (groups == group)])
        # A tenth is pooled, so that no replicate takes all the weight: the others may share what it lacks.
        pooled = np.maximum(SAMPLE_PRIOR / (reagents + SAMPLE_PRIOR), 0.1)
        weights = 1 / ((1 - pooled) * variance + pooled * usual)
        weights /= weights.mean()
    return weights
