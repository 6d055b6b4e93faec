"""Where a run keeps its files."""

from os import PathLike
from pathlib import Path

from torchdemeter.errors import InputError

RESULTS_NAME = "results.h5"
CHECKPOINT_NAME = "checkpoint.h5"
REPORT_NAME = "report.html"
HITS_NAME = "hits.csv"
RUN_FILES = (RESULTS_NAME, CHECKPOINT_NAME, REPORT_NAME, HITS_NAME)


def find_results(run: str | PathLike[str]) -> Path:
    """Return the results file that `run` names: the file itself, or the folder of a finished run."""
    path = Path(run)
    if path.is_file():
        return path
    if (path / RESULTS_NAME).is_file():
        return path / RESULTS_NAME
    folder = path.parent if path.name == RESULTS_NAME else path
    if (folder / CHECKPOINT_NAME).is_file():
        raise InputError(
            f"{folder} is an unfinished run: it has {CHECKPOINT_NAME} but no {RESULTS_NAME}. "
            'Give the same "torchdemeter fit" command again to finish it.'
        )
    cause = f"this folder has no {RESULTS_NAME}" if path.is_dir() else "no such file or folder"
    raise InputError(f'{path}: {cause}. Give the folder that "torchdemeter fit --out" wrote.')
