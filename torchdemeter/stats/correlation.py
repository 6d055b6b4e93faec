"""Weighted Pearson correlations between profiles with missing values, and their tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from torchdemeter.stats.covariates import Covariates, Regression

_TILE = (512, 2048)
_FLAT = 1e-4  # a variance under this share of the sum of squares is rounding error


@dataclass(frozen=True, eq=False)
class Profiles:
    """Rows of values over cell lines. In a pair of rows, a line's weight is the product of its two weights."""

    values: np.ndarray  # [rows, lines]: centred, in `unit`s, and 0 where missing
    weights: np.ndarray  # [rows, lines]: 0 where missing
    unit: np.ndarray  # [rows]

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """From `values` [rows, lines] with NaN for blanks. Centring and scaling keep float32 sums accurate."""
        made = cls(np.empty(values.shape, np.float32), np.empty(values.shape, np.float32), np.empty(len(values)))
        for part in row_blocks(len(values)):
            blank, kept = np.isnan(values[part]), made.weights[part]
            kept[:] = ~blank
            filled = np.fmax(values[part], 0) + np.fmin(values[part], 0)  # 0 for NaN, faster than by a mask
            filled -= filled.sum(axis=1, keepdims=True) / np.maximum(kept.sum(axis=1, keepdims=True), 1)
            filled *= kept
            unit = np.abs(filled).max(axis=1, keepdims=True)
            unit[unit == 0] = 1
            made.values[part], made.unit[part] = filled / unit, unit.ravel()
            if weights is not None:
                kept[:] = np.where(blank, 0, weights[part])
                kept /= np.maximum(kept.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        return made

    def adjusted(self, covariates: Covariates) -> "Profiles":
        """Each row less its own weighted fit. A row that the covariates explain is 0 throughout."""
        values = np.empty_like(self.values)
        for part in row_blocks(len(values)):
            weights, given = self.weights[part].astype(np.float64), self.values[part]
            left = Regression(covariates, weights).residuals(given) * (weights > 0)
            after, before = (np.einsum("rl,rl,rl->r", weights, x, x) for x in (left, given))
            values[part] = left * (after > _FLAT * before)[:, None]
        return Profiles(values, self.weights, self.unit)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Profiles":
        return Profiles(self.values[rows], self.weights[rows], self.unit[rows])

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and their squares, each times the weights."""
        weighted = self.weights * self.values
        return weighted, weighted * self.values

    @cached_property
    def patterns(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The distinct rows of weights, and which one each row has; None if they line up or broadcast.

        Blanks follow batches, so without precisions there are few patterns, and most products are small.
        """
        which, _ = pd.factorize(np.array([row.tobytes() for row in self.weights], object))
        first = np.unique(which, return_index=True)[1]
        if 2 * len(first) > len(self):
            return self.weights, None
        return self.weights[first], which if len(first) > 1 else None


def correlate(left: Profiles, right: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """The correlations [left, right], NaN where a side does not vary, and the numbers of shared lines."""
    (left_weights, rows), (right_weights, columns) = left.patterns, right.patterns

    def spread(sums: np.ndarray, rows: np.ndarray | None, columns: np.ndarray | None) -> np.ndarray:
        sums = sums if columns is None else sums.take(columns, axis=1)
        return sums if rows is None else sums.take(rows, axis=0)

    total = count = spread(left_weights @ right_weights.T, rows, columns)
    left_present, right_present = np.sign(left_weights), np.sign(right_weights)
    if not (np.array_equal(left_present, left_weights) and np.array_equal(right_present, right_weights)):
        count = spread(left_present @ right_present.T, rows, columns)
    x, xx = (spread(moment @ right_weights.T, None, columns) for moment in left.moments)
    y, yy = (spread(left_weights @ moment.T, rows, None) for moment in right.moments)
    xy = left.moments[0] @ right.moments[0].T
    with np.errstate(divide="ignore", invalid="ignore"):
        x_mean = x / total
        xy -= x_mean * y
        correlation = _pearson(xx - x * x_mean, yy - y * y / total, xy, xx, yy)
    return correlation, np.broadcast_to(count, correlation.shape)


def paired(
    left: Profiles, right: Profiles, rows: np.ndarray, columns: np.ndarray, covariates: Covariates | None = None
) -> pd.DataFrame:
    """Regress each of `left[rows]` on `right[columns]` and the covariates, over the lines that both have.

    The table has the partial `correlation`, the `slope`, `n_lines`, and `n_free`: the lines, less one for each
    coefficient of the covariates beyond the first.
    """
    covariates = covariates or Covariates.of(left.values.shape[1])
    sums, counts = np.empty((2, 3, len(rows))), np.empty((2, len(rows)), np.int64)
    for part in row_blocks(len(rows), 64):
        weights = (left.weights[rows[part]] * right.weights[columns[part]]).astype(np.float64)
        x, y = left.values[rows[part]].astype(np.float64), right.values[columns[part]].astype(np.float64)
        wx, wy, regression = weights * x, weights * y, Regression(covariates, weights)
        u, v = regression.coordinates(wx), regression.coordinates(wy)
        for found, products in zip(sums, (((wx, x), (wy, y), (wx, y)), ((u, u), (v, v), (u, v))), strict=True):
            found[:, part] = [np.einsum("pl,pl->p", *factors) for factors in products]
        counts[:, part] = np.count_nonzero(weights, axis=1), regression.rank
    (xx, yy, xy), (count, rank) = sums[0] - sums[1], counts
    correlation = _pearson(xx, yy, xy, *sums[0, :2])
    slope = correlation * np.sqrt(xx / yy) * left.unit[rows] / right.unit[columns]
    return pd.DataFrame({"correlation": correlation, "slope": slope, "n_lines": count, "n_free": count - rank + 1})


def strongest(
    left: Profiles, right: Profiles, top: int, min_lines: int, own: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each left row's `top` most significant right rows, as two arrays of indices, and the number of pairs tested.

    A pair is tested if both sides vary over `min_lines` shared lines. Left row i is not tested against `own[i]`.
    """
    parts = list(row_blocks(len(right), _TILE[1]))
    chunks, top = [right[part] for part in parts], min(top, len(right))
    rows, columns, tested = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)], 0
    for block in row_blocks(len(left) if top else 0, _TILE[0]):
        some = left[block]
        strength = np.empty((len(some), len(right)), np.float32)
        for part, chunk in zip(parts, chunks, strict=True):
            correlation, count = correlate(some, chunk)
            np.fmax(evidence(correlation, count), -1, out=strength[:, part])
            strength[:, part][count < min_lines] = -1
        if own is not None:
            strength[np.arange(len(some)), own[block]] = -1
        tested += int(np.count_nonzero(strength >= 0))
        for row, values in enumerate(strength, block.start):
            best = np.argpartition(values, -top)[-top:]
            columns.append(best[values[best] >= 0])
            rows.append(np.full(len(columns[-1]), row))
    return np.concatenate(rows), np.concatenate(columns), tested


def evidence(correlation: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Nearly the square of the z that has the t-test's p-value, so it orders pairs that differ in their lines."""
    unexplained = np.maximum(1 - np.square(correlation), 1e-30)
    return np.log(unexplained, out=unexplained) * (2.5 - count)


def p_value(correlation: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Two-sided, from the t-test of weighted least squares with `count` - 2 degrees of freedom."""
    return special.betainc((count - 2) / 2, 0.5, 1 - np.square(correlation))


def _pearson(xx: np.ndarray, yy: np.ndarray, xy: np.ndarray, raw_xx: np.ndarray, raw_yy: np.ndarray) -> np.ndarray:
    """The correlation from sums of products of residuals, which it overwrites, and of the squares before the fit."""
    xx[xx <= _FLAT * raw_xx] = np.nan
    yy[yy <= _FLAT * raw_yy] = np.nan
    xy /= np.sqrt(xx * yy)
    return np.clip(xy, -1, 1, out=xy)


def row_blocks(length: int, step: int = 128) -> Iterator[slice]:
    """Consecutive rows, by default as many as keep temporary arrays in the cache."""
    return (slice(start, start + step) for start in range(0, length, step))
