"""`hits.csv`: the calls of a fit, for people who will not open `results.h5`."""

from pathlib import Path

from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.results.locations import HITS_NAME
from torchdemeter.results.reader import Results

HITS = TableFormat(
    "fit-hits",
    "hits.csv: a row for each gene that a cell line depends on at an FDR of 0.1, by line and then the surest first.",
    (
        Column("cell_line", "text", "The cell line."),
        Column("gene", "text", "Gene ID."),
        Column("symbol", "text", "Gene symbol; the id where none was given."),
        Column("effect", "float", "Posterior mean effect of knockdown, on the reported scale."),
        Column("sd", "float", "Its posterior SD."),
        Column("probability", "float", "Probability that the effect is below the threshold."),
        Column("fdr", "float", "Expected share of false calls among the line's genes down to this one."),
        Column("filtered", "flag", "Whether the gene fails a filter, and so is left out of the depmap export."),
    ),
)


def write_hits(folder: Path) -> None:
    """Write the calls of the results in `folder` beside them."""
    with Results(folder) as results:
        write_csv(folder / HITS_NAME, results.hits[[column.name for column in HITS.columns]], index=False)
