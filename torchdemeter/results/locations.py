"""Where a run keeps its files."""

from os import PathLike
from pathlib import Path

from torchdemeter.errors import InputError

RESULTS_NAME = "results.h5"
CHECKPOINT_NAME = "checkpoint.h5"
REPORT_NAME = "report.html"
HITS_NAME = "hits.csv"
REPLACED_NAME = "replaced-run"  # the subfolder in which a run waits until the fit that overwrites it is finished
RUN_FILES = (RESULTS_NAME, CHECKPOINT_NAME, REPORT_NAME, HITS_NAME)


def is_unfinished(folder: Path) -> bool:
    begun = (folder / CHECKPOINT_NAME).is_file() or (folder / REPLACED_NAME).is_dir()
    return begun and not (folder / RESULTS_NAME).is_file()


def find_results(run: str | PathLike[str]) -> Path:
    """Return the results file that `run` names: the file itself, or the folder of a finished run."""
    path = Path(run)
    if path.is_file():
        return path
    if (path / RESULTS_NAME).is_file():
        return path / RESULTS_NAME
    folder = path.parent if path.name == RESULTS_NAME else path
    if is_unfinished(folder):
        earlier = folder / REPLACED_NAME
        raise InputError(
            f'{folder} is an unfinished run, with no {RESULTS_NAME} yet. Give the same "torchdemeter fit" command '
            "again to finish it." + f" The run that it replaces is in {earlier}." * (earlier / RESULTS_NAME).is_file()
        )
    cause = f"this folder has no {RESULTS_NAME}" if path.is_dir() else "no such file or folder"
    raise InputError(f'{path}: {cause}. Give the folder that "torchdemeter fit --out" wrote.')
