"""Versioned HDF5 files: written atomically, and checked against their format when opened."""

import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from torchdemeter.errors import InputError
from torchdemeter.io.outputs import replacing
from torchdemeter.io.schemas import Hdf5Format

_CHECKSUMMED = ("v110", "v110")  # the oldest layout whose own structures all carry checksums
_CHUNK_BYTES = 2**20
_DTYPE_KINDS = {"text": "SO", "float": "f", "integer": "iu", "flag": "iu"}


class _QuietFile(io.FileIO):
    """Keeps a failed write's cause for later, because HDF5 crashes if a write fails while it closes a file."""

    errno: int | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.errno = error.errno
            self.seek(len(data), io.SEEK_CUR)
            return len(data)

    def readinto(self, buffer: Any) -> int:
        """What was not written reads as zeros. After a short read, HDF5 would follow addresses in unset memory."""
        count = super().readinto(buffer) or 0
        if self.errno is None:
            return count
        buffer[count:] = bytes(len(buffer) - count)
        self.seek(len(buffer) - count, io.SEEK_CUR)
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.errno = error.errno
            return size or 0


@contextmanager
def create(path: Path, layout: Hdf5Format | None = None) -> Iterator[h5py.File]:
    """Yield a new file that replaces `path` on success. Without `layout` it is in another program's format."""
    # Through a Python file, no lock is asked of a cluster file system.
    with replacing(path) as partial:
        raw = _QuietFile(partial, "w+")
        try:
            with io.BufferedRandom(raw) as stream, h5py.File(stream, "w", libver=_CHECKSUMMED) as file:
                if layout:
                    file.attrs.update(format=np.bytes_(layout.name), format_version=layout.version)
                yield file
                if layout:
                    _check_datasets(file, layout)
        finally:
            if raw.errno:
                raise OSError(raw.errno, os.strerror(raw.errno), path.name)


def open_any(path: Path) -> h5py.File:
    """Open `path` for reading, as a user's own `h5py.File(path)` does: one process cannot have it open in two ways."""
    try:
        return h5py.File(path, "r")
    except OSError:  # the file system has no locks, or the file is already open without one
        return h5py.File(path, "r", locking=False)


def open_checked(path: Path, layout: Hdf5Format) -> h5py.File:
    """Open `path` for reading, refusing another format, a newer version or a damaged file."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    with damage_reported(path), ExitStack() as refused:
        file = refused.enter_context(open_any(path))
        if file.attrs.get("format") != layout.name.encode():
            raise InputError(f"{path} is not a {layout.name} file.")
        version = int(file.attrs["format_version"])
        if version > layout.version:
            raise InputError(
                f"{path} has format version {version}, and this torchdemeter reads up to {layout.version}. "
                "Upgrade torchdemeter."
            )
        _check_datasets(file, layout)
        refused.pop_all()
    return file


@contextmanager
def damage_reported(path: Path | str) -> Iterator[None]:
    """Turn what h5py raises on reading a damaged file into one clear error."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read (Permission denied).") from error
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not HDF5 ({error}). Restore it or make it again.") from error


def write(group: h5py.Group, path: str, values: ArrayLike) -> None:
    """Store a small array with a checksum: flags as 0 and 1, and text as UTF-8.

    Text has a fixed length, because HDF5 keeps other text in a heap that no checksum covers.
    """
    array = np.asarray(values)
    if array.dtype.kind in "OUT":
        array = np.array([str(item).encode() for item in array.ravel().tolist()], bytes).reshape(array.shape)
        array = array.view(h5py.string_dtype(length=array.itemsize))
    elif array.dtype == bool:
        array = array.astype(np.uint8)
    if array.ndim and array.size:
        rows = min(len(array), max(_CHUNK_BYTES // array[:1].nbytes, 1))  # h5py's own choice takes twice as long
        data = None if array.dtype.kind == "f" and not array.any() else array  # what is not written reads as zeros
        group.create_dataset(path, array.shape, array.dtype, data, chunks=(rows, *array.shape[1:]), fletcher32=True)
    else:  # HDF5's own checksum needs chunks
        group.create_dataset(path, data=array).attrs["crc32"] = np.uint32(zlib.crc32(array.tobytes()))


def read(group: h5py.Group, path: str, selection: Any = ()) -> Any:
    """Return a dataset, or a part of it; text comes back as `str` objects."""
    with damage_reported(group.file.filename):
        dataset = group[path]
        if dataset.shape == () and zlib.crc32(dataset[...].tobytes()) != dataset.attrs["crc32"]:
            raise ValueError(f"{path} does not match its checksum")
        if dataset.dtype.kind not in "SO":
            return dataset[selection]
        stored = np.asarray(dataset[selection])  # h5py's own `asstr` takes three times as long
        return np.array([*map(bytes.decode, stored.ravel().tolist())], object).reshape(stored.shape)[()]


def write_json(group: h5py.Group, path: str, value: Any) -> None:
    write(group, path, json.dumps(value, allow_nan=False))


def read_json(group: h5py.Group, path: str) -> Any:
    with damage_reported(group.file.filename):
        return json.loads(read(group, path))


def _check_datasets(file: h5py.File, layout: Hdf5Format) -> None:
    lengths: dict[tuple[str, str], int] = {}
    for expected in layout.datasets:
        parent, star, _ = expected.path.partition("/*")
        for member in file.get(parent, ()) if star else [""]:
            path = expected.path.replace("*", member)
            if path not in file:
                if expected.required:
                    raise ValueError(f"{path} is missing")
                continue
            found = file[path]
            if not isinstance(found, h5py.Dataset) or found.dtype.kind not in _DTYPE_KINDS[expected.kind]:
                raise ValueError(f"{path} does not hold {expected.kind} values")
            for axis, length in zip(expected.axes, found.shape, strict=True):
                if lengths.setdefault((axis, member if axis.startswith("*") else ""), length) != length:
                    raise ValueError(f"{path} has the wrong number of {axis.lstrip('*')}")
