"""Writing a run in the formats of other programs."""

from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Literal

from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.outputs import Output
from torchdemeter.results.exports import demeter2, depmap, h5ad
from torchdemeter.results.reader import Results
from torchdemeter.workflows.options import command

FORMATS = {"demeter2": demeter2, "depmap": depmap, "h5ad": h5ad}
CELL_LINES_NAME = "cell_lines.csv"


@command
def export(
    run: str | PathLike[str] | Results,
    *,
    format: Literal["demeter2", "depmap", "h5ad"],
    out: str | PathLike[str],
    overwrite: bool = False,
) -> list[Path]:
    """Write a run in the formats of other programs.

    The files appear only once all of them are whole.

    Args:
        run: The folder of a finished fit.
        format: The original program's files; DepMap's filtered and scaled release; or AnnData.
        out: The folder to write to.
        overwrite: Replace files of the same names. Others in the folder are always left alone.

    Returns:
        The files' paths.
    """
    with nullcontext(run) if isinstance(run, Results) else Results(run) as results:
        tables = [CELL_LINES_NAME] if results.cell_lines.size and format != "h5ad" else []
        output = Output(out, [*FORMATS[format].FILES, *tables], overwrite=overwrite, inputs=[results.path])
        with output.writing() as staging:
            FORMATS[format].write(results, staging)
            if tables:
                write_csv(staging / CELL_LINES_NAME, results.cell_lines)
    return output.paths
