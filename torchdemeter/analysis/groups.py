"""Dependencies that differ between two groups of cell lines."""

import numpy as np
import pandas as pd
from scipy import special

from torchdemeter.analysis.findings import GENE_COLUMNS, in_format
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.analysis.pair_tests import Side, pair_table
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.stats.fdr import benjamini_hochberg

LEAST_IN_GROUP = 2

DIFFERENCES = TableFormat(
    "biomarkers-differences",
    "Each gene's difference between two groups of cell lines, the most significant first.",
    (
        *GENE_COLUMNS,
        Column("effect", "float", "Case minus control. Negative: the case lines depend on the gene more."),
        Column("case_mean", "float", "Weighted by precision."),
        Column("control_mean", "float", "Weighted by precision."),
        Column("n_case", "integer", "Case lines with a score."),
        Column("n_control", "integer", "Control lines with a score."),
        Column("p_value", "float", "Two-sided. Blank if a group has fewer than two scores, or they do not vary."),
        Column("fdr", "float", "Benjamini-Hochberg over the genes."),
    ),
)


def compare_groups(scores: Matrix, case: np.ndarray, control: np.ndarray, paper: bool) -> pd.DataFrame:
    """`case` and `control` are places among the lines."""
    table, both = scores.labels(), scores.take(lines=np.concatenate([case, control]))
    for name, lines in (("case", case), ("control", control)):
        group = scores.take(lines=lines)
        table[f"{name}_mean"], table[f"n_{name}"] = group.means(), (~np.isnan(group.values)).sum(axis=1)
    genes = np.flatnonzero(np.minimum(table.n_case, table.n_control) >= LEAST_IN_GROUP)
    is_case = Side.of_features(np.repeat([[1.0, 0.0]], [len(case), len(control)], axis=1))
    tests = pair_table(Side.against_features(both, paper), is_case, genes, np.zeros_like(genes), 0)
    p_values = tests.set_index("row").p_value
    if not paper:  # ranks can be no more extreme than the two orders that part the groups
        p_values = p_values.clip(lower=2 / special.binom(table.n_case + table.n_control, table.n_case)[p_values.index])
    fdr = pd.Series(benjamini_hochberg(p_values.to_numpy()), p_values.index)
    table = table.assign(effect=table.case_mean - table.control_mean, p_value=p_values, fdr=fdr)
    return in_format(DIFFERENCES, table.sort_values(["p_value", "effect"]))
