"""A labelled matrix in the HDF5 layout of DepMap and Chronos: `data`, with `dim_0` and `dim_1` as its labels."""

from os import PathLike
from pathlib import Path

import h5py
import numpy as np

from torchdemeter.errors import InputError
from torchdemeter.io.hdf5 import damage_reported, open_any
from torchdemeter.io.streams import file_sha256
from torchdemeter.io.tables import Table

MAX_CELLS = 1_000_000_000
_NAMES = ("data", "dim_0", "dim_1")


def is_depmap_hdf5(source: object) -> bool:
    if not (isinstance(source, str | PathLike) and Path(source).is_file() and h5py.is_hdf5(source)):
        return False
    with damage_reported(str(source)), open_any(Path(source)) as file:
        return any(name in file for name in _NAMES)


def read_depmap_hdf5(path: Path, label: str) -> Table:
    """The matrix as a table, whose column `label` is `dim_0`."""
    with damage_reported(path), open_any(path) as file:
        data, rows, columns = parts = [file.get(name) for name in _NAMES]
        if not all(isinstance(part, h5py.Dataset) for part in parts) or data.shape != (*rows.shape, *columns.shape):
            raise InputError(f"{path} is not a matrix in DepMap's layout: data, with its labels in dim_0 and dim_1.")
        if data.ndim != 2 or not 0 < data.size <= MAX_CELLS or data.dtype.kind not in "fiub":
            raise InputError(f"{path}: data must be a matrix of 1 to {MAX_CELLS:,} numbers, and is {data!r}.")
        with np.errstate(over="ignore"):
            cells = data[()].astype(np.float32, copy=False).T
        rows, columns = (np.array([_text(name) for name in part[()]], object) for part in (rows, columns))
    if "" in columns or len(set(columns)) < len(columns):
        raise InputError(f"{path}: dim_1 has a blank or repeated label. Give each column its own.")
    return Table(str(path), file_sha256(path), np.arange(1, len(rows) + 1), {label: rows}, columns, cells)


def _text(label: object) -> str:
    return (label.decode() if isinstance(label, bytes) else str(label)).strip()
