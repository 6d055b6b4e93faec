"""The inputs of the published DEMETER2 release."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from torchdemeter.errors import InputError
from torchdemeter.io.archives import fetch_files
from torchdemeter.io.records import some

DOI = "10.6084/m9.figshare.6025238.v6"
SCREENS = {
    "achilles": tuple(f"achilles-{batch}-repcollapsed-lfc.csv" for batch in ("55k-batch1", "55k-batch2", "98k")),
    "drive": tuple(f"drive-{pool}-lfc-mat.csv" for pool in ("bgpd", "poola", "poolb")),
    "marcotte": ("Marcotte_LFC_matrix.csv",),
    "annotations": (),
}
ANNOTATIONS = ("shRNA-mapping.csv", "Hart-pos-controls.csv", "Hart-neg-controls.csv", "sample_info.csv")


def download(datasets: str | Iterable[str] = (), *, out: str | os.PathLike[str], overwrite: bool = False) -> list[Path]:
    """Fetch published fold changes into the folder `out`, with the targets file, control lists and cell lines' table.

    Args:
        datasets: Any of "achilles", "drive" and "marcotte"; all by default. "annotations" fetches no fold changes.
        overwrite: Replace files that differ from the published ones.
    """
    chosen = [name.lower() for name in ([datasets] if isinstance(datasets, str) else datasets)] or list(SCREENS)
    if unknown := [name for name in chosen if name not in SCREENS]:
        raise InputError(f"There is no data set {some(unknown)}. Choose from {', '.join(SCREENS)}.")
    names = [*ANNOTATIONS, *(file for name, files in SCREENS.items() if name in chosen for file in files)]
    return fetch_files(DOI, names, Path(out), overwrite=overwrite, progress=sys.stderr.isatty())
