"""Testing genes against genes or features: the step that co-dependencies and biomarkers share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from torchdemeter.analysis.correlation import Profiles, evidence, p_value, paired
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.analysis.normal_scores import even_lines, normal_scores


@dataclass(frozen=True, eq=False)
class Side:
    """One side of the pairs: the profiles that are tested, and the values whose correlation is reported."""

    tested: Profiles
    values: np.ndarray  # [rows, lines]
    weights: np.ndarray | None = None

    @classmethod
    def against_genes(cls, scores: Matrix, paper: bool) -> Self:
        weights = None if scores.sd is None else 1 / scores.sd
        tested = Profiles.of(scores.values, weights) if paper else Profiles.of(even_lines(normal_scores(scores)))
        return cls(tested, scores.values, weights)

    @classmethod
    def against_features(cls, scores: Matrix, paper: bool) -> Self:
        weights = scores.precision
        tested = Profiles.of(scores.values, weights) if paper else Profiles.of(normal_scores(scores))
        return cls(tested, scores.values, weights)

    @classmethod
    def of_features(cls, values: np.ndarray) -> Self:
        return cls(Profiles.of(values), values)

    def reported(self, rows: np.ndarray) -> Profiles:
        return Profiles.of(self.values[rows], None if self.weights is None else self.weights[rows])


def pair_table(left: Side, right: Side, rows: np.ndarray, columns: np.ndarray, min_lines: int) -> pd.DataFrame:
    """For the pairs that can be tested: `row`, `column`, `paired`'s columns, `tested`, `p_value` and `evidence`."""
    (some_rows, row_places), (some_columns, column_places) = (
        np.unique(s, return_inverse=True) for s in (rows, columns)
    )
    table = paired(left.reported(some_rows), right.reported(some_columns), row_places, column_places)
    tested, count = paired(left.tested, right.tested, rows, columns).correlation.to_numpy(), table.n_lines.to_numpy()
    table = table.assign(row=rows, column=columns, tested=tested)
    table = table.assign(p_value=p_value(tested, count), evidence=evidence(tested, count))
    return table[(count >= min_lines) & table.p_value.notna() & table.correlation.notna()]


def ranked(table: pd.DataFrame, ties: tuple[str, ...] = ("column",)) -> pd.DataFrame:
    """Sorted by `row` and then from the most significant, with each pair's `rank` within its row."""
    order = ["row", "p_value", "evidence", *ties]  # p-values underflow where the evidence does not
    table = table.sort_values(order, ascending=[name != "evidence" for name in order], ignore_index=True)
    return table.assign(rank=table.groupby("row").cumcount() + 1)
