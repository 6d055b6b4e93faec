"""The columns that the analyses' tables share."""

import pandas as pd

from torchdemeter.io.schemas import Column, TableFormat

GENE_COLUMNS = (
    Column("gene", "text", "The gene's id, or its label in a matrix without ids."),
    Column("symbol", "text", "Its symbol."),
)
TEST_COLUMNS = (
    Column("n_lines", "integer", "Cell lines that have both values."),
    Column("p_value", "float", "Two-sided, from normal scores; with the paper preset, from the correlation."),
    Column("fdr", "float", "Benjamini-Hochberg over all pairs tested, with those not listed counted as p = 1."),
)
LINEAGE_COLUMNS = (
    Column("lineage_p_value", "float", "The p-value within lineages. Blank if they are unknown or in --adjust."),
    Column("confounded", "flag", "At FDR 0.1, with lineage_p_value above the square root of p_value."),
)


def in_format(layout: TableFormat, table: pd.DataFrame) -> pd.DataFrame:
    """A table with a format's columns, in its order."""
    return table[[column.name for column in layout.columns]].reset_index(drop=True)
