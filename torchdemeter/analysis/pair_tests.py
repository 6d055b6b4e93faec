"""Testing genes against genes or features: the step that co-dependencies and biomarkers share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from torchdemeter.analysis.matrices import Matrix
from torchdemeter.results.datasets import HIT_FDR
from torchdemeter.stats.correlation import Profiles, evidence, p_value, paired
from torchdemeter.stats.covariates import Covariates
from torchdemeter.stats.normal_scores import even_lines, normal_scores


@dataclass(frozen=True, eq=False)
class Side:
    """One side of the pairs: the values whose correlation is reported, and how they are made ready for its test."""

    values: np.ndarray  # [rows, lines]
    covariates: Covariates | None = None
    sd: np.ndarray | None = None
    by_rank: bool = False
    between_genes: bool = False

    @classmethod
    def against_genes(cls, scores: Matrix, paper: bool, covariates: Covariates | None = None) -> "Side":
        return cls(scores.values, covariates, scores.sd, by_rank=not paper, between_genes=True)

    @classmethod
    def against_features(cls, scores: Matrix, paper: bool, covariates: Covariates | None = None) -> "Side":
        return cls(scores.values, covariates, scores.sd, by_rank=not paper)

    @cached_property
    def tested(self) -> Profiles:
        if not self.by_rank:
            return self.reported(slice(None))
        scores = normal_scores(self.values, self.sd, self.covariates)
        return Profiles.of(even_lines(scores, self.covariates) if self.between_genes else scores)

    @cached_property
    def searched(self) -> Profiles:
        """Each row is adjusted over its own lines, so these give a pair's test exactly only where it has no blanks."""
        return self.tested if self.covariates is None else self.tested.adjusted(self.covariates)

    def reported(self, rows: slice | np.ndarray) -> Profiles:
        weights = None if self.sd is None else 1 / (self.sd[rows] if self.between_genes else np.square(self.sd[rows]))
        return Profiles.of(self.values[rows], weights)


def candidates(top: int, side: Side) -> int:
    """How many pairs the search hands to the exact test, so that `top` can be kept."""
    return top if side.covariates is None else 2 * top


def pair_table(left: Side, right: Side, rows: np.ndarray, columns: np.ndarray, min_lines: int) -> pd.DataFrame:
    """For the pairs that can be tested: `row`, `column`, `paired`'s columns, `tested`, `p_value` and `evidence`."""
    (some_rows, row_places), (some_columns, column_places) = (
        np.unique(s, return_inverse=True) for s in (rows, columns)
    )
    table = paired(left.reported(some_rows), right.reported(some_columns), row_places, column_places, left.covariates)
    tested = paired(left.tested, right.tested, rows, columns, left.covariates).correlation.to_numpy()
    count = table.n_free.to_numpy()
    table = table.assign(row=rows, column=columns, tested=tested)
    table = table.assign(p_value=p_value(tested, count), evidence=evidence(tested, count))
    return table[(count >= max(min_lines, 3)) & table.p_value.notna() & table.correlation.notna()]


def within_lineages(left: Side, right: Side, table: pd.DataFrame, with_lineage: Covariates | None) -> np.ndarray:
    """The p-value of each pair of `table`, adjusted for lineage too. It is 1 where lineage leaves nothing to test."""
    if with_lineage is None:
        return np.full(len(table), np.nan)
    again = replace(left, covariates=with_lineage)
    other = again if right is left else right
    found = paired(again.tested, other.tested, table.row.to_numpy(), table.column.to_numpy(), with_lineage)
    return np.nan_to_num(p_value(found.correlation.to_numpy(), found.n_free.to_numpy()), nan=1)


def is_confounded(table: pd.DataFrame) -> pd.Series:
    """Significant, with over half of its -log p lost when lineage is adjusted for."""
    return (table.fdr <= HIT_FDR) & (table.lineage_p_value > np.sqrt(table.p_value.clip(lower=1e-300)))


def ranked(table: pd.DataFrame, ties: tuple[str, ...] = ("column",)) -> pd.DataFrame:
    """Sorted by `row` and then from the most significant, with each pair's `rank` within its row."""
    order = ["row", "p_value", "evidence", *ties]  # p-values underflow where the evidence does not
    table = table.sort_values(order, ascending=[name != "evidence" for name in order], ignore_index=True)
    return table.assign(rank=table.groupby("row").cumcount() + 1)
