"""Checksums for text and scalars, which HDF5's own checksum filter cannot cover."""

import zlib
from typing import Any

import h5py
import numpy as np

from torchdemeter.io import hdf5


def write_checked(file: h5py.File, path: str, values: Any) -> None:
    hdf5.write(file, path, values)
    if not file[path].fletcher32:
        file[path].attrs["crc32"] = _checksum(hdf5.read(file, path))


def read_checked(file: h5py.File, path: str, selection: Any = ()) -> Any:
    with hdf5.damage_reported(file.filename):
        if file[path].fletcher32 or not file[path].size:
            return hdf5.read(file, path, selection)
        values = hdf5.read(file, path)
        if _checksum(values) != file[path].attrs["crc32"]:
            raise ValueError(f"{path} does not match its checksum")
    return values[selection] if np.ndim(values) else values


def _checksum(values: Any) -> np.uint32:
    items = [values] if isinstance(values, str) else np.ravel(values).tolist()
    return np.uint32(zlib.crc32("\0".join(map(str, items)).encode()))
