"""Weighted least squares of many profiles on the same covariates, each profile with its own weights and blanks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from torchdemeter.stats import linear

_COLLINEAR = 1e-9  # of the total weight; the columns have unit variance


@dataclass(frozen=True, eq=False)
class Covariates:
    """An intercept for each group of cell lines, and further columns.

    The factor with the most levels gives the groups. Those need only sums, where columns need a matrix inverted.
    """

    groups: np.ndarray  # [lines]: counted from 0
    columns: np.ndarray  # [lines, columns]

    @classmethod
    def of(cls, lines: int, factors: Sequence[np.ndarray] = (), numbers: Sequence[np.ndarray] = ()) -> Self:
        """From labels and numbers, each [lines]. With neither, there is one intercept."""
        codes = sorted((np.unique(labels, return_inverse=True)[1] for labels in factors), key=np.max)
        groups = codes.pop() if codes else np.zeros(lines, np.intp)
        indicators = [1.0 * (code == level) for code in codes for level in range(code.max())]
        columns = [(column - column.mean()) / column.std() for column in (*indicators, *numbers) if np.ptp(column)]
        return cls(groups, np.array(columns, float).reshape(-1, lines).T)

    def __getitem__(self, lines: np.ndarray) -> "Covariates":
        return Covariates(self.groups[lines], self.columns[lines])

    @cached_property
    def members(self) -> np.ndarray:
        """[lines, groups]: 1 for a line's group."""
        return linear.indicators(self.groups)

    @cached_property
    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column times each group's indicator, and times each column, as [lines, products]."""
        by_group, by_column = (
            np.einsum("la,lc->lac", left, self.columns).reshape(len(left), -1) for left in (self.members, self.columns)
        )
        return by_group, by_column


class Regression:
    """The covariates made orthonormal under each row of `weights` [rows, lines], which is 0 for a blank."""

    def __init__(self, covariates: Covariates, weights: np.ndarray) -> None:
        self._covariates, self._weights = covariates, weights
        sizes, width = weights @ covariates.members, covariates.columns.shape[1]
        self._per_group = _inverse_root(sizes, 0)
        self.rank = np.count_nonzero(sizes, axis=1)  # [rows]: the coefficients that each row's lines determine
        if width:
            by_group, by_column = ((weights @ part).reshape(len(weights), -1, width) for part in covariates.products)
            self._overlap = by_group * self._per_group[:, :, None]  # [rows, groups, columns]
            variances, axes = np.linalg.eigh(by_column - self._overlap.swapaxes(1, 2) @ self._overlap)
            scales = _inverse_root(variances, _COLLINEAR * sizes.sum(axis=1, keepdims=True))
            self._axes = axes * scales[:, None, :]
            self.rank += np.count_nonzero(scales, axis=1)

    def coordinates(self, weighted: np.ndarray) -> np.ndarray:
        """Those of values times their weights. The dot product of two rows' is the cross product of their fits."""
        of_groups = weighted @ self._covariates.members * self._per_group
        if not self._covariates.columns.size:
            return of_groups
        within = weighted @ self._covariates.columns - np.einsum("rg,rgc->rc", of_groups, self._overlap)
        return np.hstack([of_groups, np.einsum("rc,rca->ra", within, self._axes)])

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """`values` [rows, lines] less their fit. They must be finite, also where the weight is 0."""
        members, columns = self._covariates.members, self._covariates.columns
        of_groups, of_axes = np.hsplit(self.coordinates(self._weights * values), [members.shape[1]])
        if columns.size:
            slopes = np.einsum("rca,ra->rc", self._axes, of_axes)
            of_groups = of_groups - np.einsum("rgc,rc->rg", self._overlap, slopes)
            values = values - slopes @ columns.T
        return values - (of_groups * self._per_group) @ members.T


def _inverse_root(values: np.ndarray, least: np.ndarray | float) -> np.ndarray:
    return 1 / np.sqrt(np.where(values > least, values, np.inf))
