"""Writing a run in the formats of other programs."""

from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Literal

from torchdemeter.io.outputs import Output
from torchdemeter.results.exports import demeter2, depmap, h5ad
from torchdemeter.results.reader import Results
from torchdemeter.workflows.options import check_choice

FORMATS = {"demeter2": demeter2, "depmap": depmap, "h5ad": h5ad}


def export(
    run: str | PathLike[str] | Results,
    *,
    format: Literal["demeter2", "depmap", "h5ad"],
    out: str | PathLike[str],
    overwrite: bool = False,
) -> list[Path]:
    """Write a run's results into the folder `out`, and return the files' paths.

    The files appear only once all of them are whole. Files of the same names are replaced only with `overwrite`,
    and others in the folder are left alone.
    """
    check_choice("--format", str(format), list(FORMATS))
    with nullcontext(run) if isinstance(run, Results) else Results(run) as results:
        output = Output(out, FORMATS[format].FILES, overwrite=overwrite, inputs=[results.path])
        with output.writing() as staging:
            FORMATS[format].write(results, staging)
    return output.paths
