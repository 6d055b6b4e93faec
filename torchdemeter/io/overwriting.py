"""The rule that an existing file is replaced only when the user says so."""

import os
from collections.abc import Iterable
from pathlib import Path

from torchdemeter.errors import InputError


def claim_files(folder: Path, names: Iterable[str], *, overwrite: bool) -> list[Path]:
    """Return the paths of `names` in `folder`, or refuse if writing them would fail or lose something."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, where a folder is needed. Choose another --out.")
    paths = [folder / name for name in names]
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is to be written. Move it, or choose another --out.")
    if not overwrite and (taken := [path.name for path in paths if path.exists()]):
        where = folder if folder.name else folder.resolve()
        raise InputError(f"{where} already has {', '.join(taken)}. Give --overwrite, or choose another --out.")
    return paths


def spare_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Refuse to write over an input, even with --overwrite. Inputs that are not paths are passed over."""
    read = {Path(source).resolve() for source in inputs if isinstance(source, str | os.PathLike)}
    for path in outputs:
        if path.resolve() in read:
            raise InputError(f"{path} is one of the inputs. Choose another --out.")
