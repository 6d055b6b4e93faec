"""The bytes of a plain, gzipped or zipped file, within limits."""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from torchdemeter.errors import InputError
from torchdemeter.io.records import some

# Tables and reads shrink about tenfold. Past an allowance, a file that grows more than this is taken for a bomb.
MAX_EXPANSION = 100
ZIP_START = b"PK\x03\x04"


@contextmanager
def open_unpacked(path: Path, limit: int, allowance: int) -> Iterator[io.BufferedReader]:
    """Open a file that may hold `limit` bytes, and may grow to `allowance` bytes however small it is."""
    check_file(path, limit)
    with readable(path):
        stored = path.open("rb")
    with stored, _unpacked(path, stored) as file:
        yield io.BufferedReader(_Limited(path, file, stored, limit, allowance))


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from error


def file_sha256(path: Path) -> str:
    with readable(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _unpacked(path: Path, stored: io.BufferedReader) -> IO[bytes]:
    """A workbook, though a zip file, is left as it is."""
    start = stored.peek(4)[:4]
    if start.startswith(b"\x1f\x8b"):
        return xopen(stored, "rb", threads=0, format="gz")
    if start != ZIP_START:
        return stored
    try:
        archive = zipfile.ZipFile(stored)
        # macOS adds hidden files of its own.
        names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
        if len(names) == 1:
            return archive.open(names[0])
    except Exception as error:  # zipfile has several errors for damage, and others for passwords and rare methods
        raise InputError(f"{path} is a damaged zip file or .xlsx workbook ({error}). Copy it again.") from error
    if "[Content_Types].xml" not in names:
        raise InputError(f"{path} is a zip of {len(names):,} files ({some(names)}). Give the one to use by itself.")
    stored.seek(0)
    return stored


def check_file(path: Path, limit: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a file' if path.exists() else 'no such file'}. Check the path.")
    check_size(path, path.stat().st_size, limit)


def check_size(path: Path, size: int, limit: int, stored: int = 0, allowance: int = 0) -> None:
    if size > limit:
        raise InputError(f"{path} holds more than the limit of {limit >> 20:,} MiB. Split it into several files.")
    if stored and size > max(allowance, MAX_EXPANSION * stored):
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_EXPANSION} times its size. "
            "If it really is your data, give it as plain text."
        )


class _Limited(io.RawIOBase):
    def __init__(self, path: Path, file: Any, stored: IO[bytes], limit: int, allowance: int) -> None:
        self._path, self._file, self._stored, self._limit, self._allowance = path, file, stored, limit, allowance
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._file.readinto(buffer)
        except Exception as error:  # each of xopen's gzip libraries has errors of its own
            if self._file is self._stored or isinstance(error, MemoryError):
                raise
            kind = "zip" if isinstance(self._file, zipfile.ZipExtFile) else "gzip"
            raise InputError(f"{self._path} is a damaged or cut-off {kind} file ({error}). Copy it again.") from error
        self._size += size
        check_size(self._path, self._size, self._limit, self._stored.tell(), self._allowance)
        return size
