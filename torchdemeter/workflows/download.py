"""The inputs of the published DEMETER2 release."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from torchdemeter.errors import InputError
from torchdemeter.io.archives import fetch_files
from torchdemeter.io.records import some
from torchdemeter.workflows.options import command

DOI = "10.6084/m9.figshare.6025238.v6"
SCREENS = {
    "achilles": tuple(f"achilles-{batch}-repcollapsed-lfc.csv" for batch in ("55k-batch1", "55k-batch2", "98k")),
    "drive": tuple(f"drive-{pool}-lfc-mat.csv" for pool in ("bgpd", "poola", "poolb")),
    "marcotte": ("Marcotte_LFC_matrix.csv",),
    "annotations": (),
}
ANNOTATIONS = ("shRNA-mapping.csv", "Hart-pos-controls.csv", "Hart-neg-controls.csv", "sample_info.csv")


@command
def download(datasets: str | Sequence[str] = (), *, out: str | os.PathLike[str], overwrite: bool = False) -> list[Path]:
    """Fetch the published Achilles, DRIVE and Marcotte screens.

    The targets file, the control lists and the table of cell lines come with them.

    Args:
        datasets: Any of achilles, drive and marcotte; by default, all. annotations fetches no fold changes.
        out: The folder for the files.
        overwrite: Replace files that differ from the published ones.

    Returns:
        The files' paths.
    """
    chosen = [name.lower() for name in ([datasets] if isinstance(datasets, str) else datasets)] or list(SCREENS)
    if unknown := [name for name in chosen if name not in SCREENS]:
        raise InputError(f"There is no data set {some(unknown)}. Choose from {', '.join(SCREENS)}.")
    names = [*ANNOTATIONS, *(file for name, files in SCREENS.items() if name in chosen for file in files)]
    return fetch_files(DOI, names, Path(out), overwrite=overwrite, progress=sys.stderr.isatty())
