"""Dependencies that differ between two groups of cell lines."""

from os import PathLike
from os.path import isfile
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from torchdemeter.analysis.adjustment import Adjustment
from torchdemeter.analysis.cell_lines import LineIndex
from torchdemeter.analysis.columns import GENE_COLUMNS, LINEAGE_COLUMNS, in_format
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.analysis.pair_tests import Side, is_confounded, pair_table, within_lineages
from torchdemeter.analysis.searches import Names
from torchdemeter.errors import InputError
from torchdemeter.io.names import listed, some_of
from torchdemeter.io.records import some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source
from torchdemeter.results.lookup import find_lines
from torchdemeter.stats.covariates import Covariates
from torchdemeter.stats.fdr import benjamini_hochberg

Group: TypeAlias = Names | PathLike[str]

LEAST_IN_GROUP = 2

DIFFERENCES = TableFormat(
    "biomarkers-differences",
    "Each gene's difference between two groups of cell lines, the most significant first.",
    (
        *GENE_COLUMNS,
        Column(
            "effect", "float", "Case minus control, after --adjust. Negative: the case lines depend on the gene more."
        ),
        Column("case_mean", "float", "Weighted by precision."),
        Column("control_mean", "float", "Weighted by precision."),
        Column("n_case", "integer", "Case lines with a score."),
        Column("n_control", "integer", "Control lines with a score."),
        Column("p_value", "float", "Two-sided. Blank if a group has fewer than two scores, or they do not vary."),
        Column("fdr", "float", "Benjamini-Hochberg over the genes."),
        *LINEAGE_COLUMNS,
    ),
)


def two_groups(
    scores: Matrix,
    index: LineIndex,
    usable: np.ndarray,
    case: Group,
    control: Group | None,
    groups: Source | None,
    column: str | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the case lines and of the control lines, among the `usable` ones."""
    labels, source = (scores.lines, scores.source) if groups is None else index.groups(groups, column, "groups")

    def members(names: Group, role: str) -> np.ndarray:
        if isinstance(names, PathLike) or (isinstance(names, str) and isfile(names)):  # noqa: PTH113
            return index.listed(names, role)
        known = sorted(set(labels) - {""})
        given = [names] if isinstance(names, str) and names in known else listed(names)  # a name may hold a comma
        if groups is None:
            places = index.find(given)
            find_lines(np.array(given, object)[places < 0].tolist(), scores.lines, source)
            return np.unique(places)
        if unknown := [name for name in given if name not in known]:
            raise InputError(f"{source} puts no line with scores in the group {unknown[0]!r}. It has {some(known, 8)}.")
        return np.flatnonzero(np.isin(labels, given))

    first = members(case, "case")
    second = np.setdiff1d(np.flatnonzero(labels != ""), first) if control is None else members(control, "control")
    if len(both := np.intersect1d(first, second)):
        raise InputError(f"--case and --control both have {some(scores.lines[both])}. Keep each line in one group.")
    first, second = (np.flatnonzero(np.isin(usable, side)) for side in (first, second))
    if min(len(first), len(second)) < LEAST_IN_GROUP:
        raise InputError(
            f"There are {len(first)} case and {len(second)} control lines, and each group needs {LEAST_IN_GROUP}. "
            'For the samples of one screen, use "torchdemeter contrast".'
        )
    return first, second


def compare_groups(
    scores: Matrix, case: np.ndarray, control: np.ndarray, adjustment: Adjustment, paper: bool
) -> pd.DataFrame:
    """`case` and `control` are places among the lines."""
    table, places = scores.labels(), np.concatenate([case, control])
    both, adjustment, is_case = scores.take(lines=places), adjustment.take(places), np.arange(len(places)) < len(case)
    for name, lines in (("case", case), ("control", control)):
        group = scores.take(lines=lines)
        table[f"{name}_mean"], table[f"n_{name}"] = group.means(), (~np.isnan(group.values)).sum(axis=1)
    genes = np.flatnonzero(np.minimum(table.n_case, table.n_control) >= LEAST_IN_GROUP)
    left, right = (
        Side.against_features(both, paper, adjustment.covariates),
        Side(1.0 * is_case[None], adjustment.covariates),
    )
    if not right.searched.values.any():
        raise InputError(
            f"The two groups follow from {some_of(adjustment.names)}, so no difference is left after adjusting for "
            "that. Leave it out of --adjust."
        )
    tests = pair_table(left, right, genes, np.zeros_like(genes), 0)
    tests["lineage_p_value"] = within_lineages(left, right, tests, adjustment.with_lineage)
    tests = tests.set_index("row")
    for name, covariates in {"p_value": adjustment.covariates, "lineage_p_value": adjustment.with_lineage}.items():
        if not paper:
            tests[name] = np.maximum(tests[name], _perfect_split(both.values[tests.index], is_case, covariates))
    tests["fdr"] = benjamini_hochberg(tests.p_value.to_numpy())
    table = table.join(tests[["p_value", "fdr", "lineage_p_value"]])
    table["effect"] = tests.slope if adjustment.covariates else table.case_mean - table.control_mean
    return in_format(DIFFERENCES, table.assign(confounded=is_confounded(table)).sort_values(["p_value", "effect"]))


def _perfect_split(values: np.ndarray, is_case: np.ndarray, covariates: Covariates | None) -> np.ndarray:
    """Ranks can be no more extreme than the two orders that part the groups within every stratum."""
    strata, present = (covariates or Covariates.of(len(is_case))).members, ~np.isnan(values)
    with np.errstate(over="ignore"):
        return np.minimum(2 / special.binom(present @ strata, (present & is_case) @ strata).prod(axis=1), 1)
