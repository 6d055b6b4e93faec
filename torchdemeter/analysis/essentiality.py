"""Genes that all cell lines need, and genes that only some do."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.columns import GENE_COLUMNS, in_format
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.io.schemas import Column, TableFormat

COMMON_SHARE = 0.9
SELECTIVE_SHARE = 0.01
CLEAR_SDS = 2

DEPENDENCIES = TableFormat(
    "biomarkers-dependencies",
    "How widely each gene is needed, from the lowest average effect.",
    (
        *GENE_COLUMNS,
        Column("average_effect", "float", "Over lines, weighted by precision."),
        Column("n_lines", "integer", "Lines with a score."),
        Column("n_below", "integer", "Lines whose score is below the threshold."),
        Column("n_clearly_below", "integer", "Lines whose score is below it by over two SDs."),
        Column("n_clearly_above", "integer", "Lines whose score is above it by over two SDs."),
        Column("common_essential", "flag", "At least 90% of lines depend on it: by n_dependent, or else n_below."),
        Column("selective", "flag", "Clearly below it in at least 1% of lines, and clearly above it in over 10%."),
        Column("n_dependent", "float", "Lines that depend on it at FDR 0.1. Only for a run, at its own threshold."),
    ),
)


def classify_dependencies(
    scores: Matrix, threshold: float, genes: np.ndarray, dependent: pd.Series | None
) -> pd.DataFrame:
    """The table for `genes`. Without SDs, the noise is the median gene's SD between lines, as most do nothing."""
    sd = pd.DataFrame(scores.values).std(axis=1).median() if scores.sd is None else scores.sd
    n_lines = (~np.isnan(scores.values)).sum(axis=1)
    below = (scores.values < threshold).sum(axis=1)
    clearly_below = (scores.values < threshold - CLEAR_SDS * sd).sum(axis=1)
    clearly_above = (scores.values > threshold + CLEAR_SDS * sd).sum(axis=1)
    n_dependent = np.nan if dependent is None else dependent[scores.ids].to_numpy(float)
    lines = np.maximum(n_lines, 1)
    table = scores.labels().assign(
        average_effect=scores.means(),
        n_lines=n_lines,
        n_below=below,
        n_clearly_below=clearly_below,
        n_clearly_above=clearly_above,
        n_dependent=n_dependent,
        common_essential=(below if dependent is None else n_dependent) / lines >= COMMON_SHARE,
        selective=(clearly_below / lines >= SELECTIVE_SHARE) & ((lines - clearly_above) / lines < COMMON_SHARE),
    )
    return in_format(DEPENDENCIES, table.iloc[genes].sort_values("average_effect", kind="stable"))
