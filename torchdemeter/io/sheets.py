"""The text of a table file, plain, gzipped or in a workbook, in blocks of whole lines."""

import csv
import gzip
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import webencodings

from torchdemeter.errors import InputError

BLOCK_BYTES = 8 << 20
MAX_ROW_BYTES = 8 << 20
MAX_BYTES = 16 << 30
MAX_WORKBOOK_BYTES = 256 << 20
MAX_WORKBOOK_CELLS = 10_000_000
# Tables shrink about tenfold. Past the allowance, a file that grows more than this is taken for a bomb.
MAX_EXPANSION = 100
EXPANSION_ALLOWANCE = 4 << 20


def read_sheets(path: Path) -> dict[str, Iterator[str]]:
    """Return each sheet's text by its title, with `\\n` for line ends. A text file is one untitled sheet."""
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a file' if path.exists() else 'no such file'}. Check the path.")
    size = path.stat().st_size
    _check_size(path, size, MAX_BYTES)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        return _workbook_sheets(path, size)
    return {"": _text_blocks(path, zipped=magic.startswith(b"\x1f\x8b"))}


def cell_text(value: Any) -> str:
    """Spell a workbook's or a DataFrame's cell as a text file would: 1017.0 is `1017`."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return value.date().isoformat()
    return "" if value is None else str(value)


def _text_blocks(path: Path, *, zipped: bool) -> Iterator[str]:
    # Bytes that are not UTF-8 become U+FFFD, which the table reader refuses in the cells that it uses.
    pieces, _ = webencodings.iter_decode(_byte_blocks(path, zipped=zipped), "utf-8", errors="replace")
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    for piece in pieces:
        if "\0" in piece:
            raise InputError(f"{path} is not a text table or an .xlsx workbook. Save it as CSV (UTF-8) or .xlsx.")
        rest += line_ends.decode(piece)
        if len(rest) >= BLOCK_BYTES // 2:
            lines, end, rest = rest.rpartition("\n")
            if len(rest) > MAX_ROW_BYTES:
                raise InputError(
                    f"{path} has a row longer than the limit of {MAX_ROW_BYTES >> 20} MiB. Split the table."
                )
            if end:
                yield lines + end
    if rest:
        yield rest if rest.endswith("\n") else rest + "\n"


def _byte_blocks(path: Path, *, zipped: bool) -> Iterator[bytes]:
    try:
        with path.open("rb") as stored, gzip.open(stored) if zipped else stored as file:
            for block in iter(partial(file.read, BLOCK_BYTES), b""):
                _check_size(path, file.tell(), MAX_BYTES, stored=stored.tell())
                yield block
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file ({error}). Copy it again.") from error


def _check_size(path: Path, size: int, limit: int, stored: int | None = None) -> None:
    if size > limit:
        raise InputError(f"{path} holds more than the limit of {limit >> 20:,} MiB. Split it into several CSV files.")
    if stored and size > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * stored):
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_EXPANSION} times its size. "
            "If it really is a table, give it as plain CSV."
        )


def _workbook_sheets(path: Path, size: int) -> dict[str, Iterator[str]]:
    import openpyxl  # a fifth of a second, which text files need not wait

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            with zipfile.ZipFile(file) as archive:
                _check_size(path, sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES, stored=size)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: iter([_sheet_text(path, sheet)]) for sheet in visible}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(
            f"{path} is damaged, or is a zip file but not an .xlsx workbook ({error}). Save it as CSV or .xlsx."
        ) from error


def _sheet_text(path: Path, sheet: Any) -> str:
    sheet.reset_dimensions()  # some programs store the wrong ones, and openpyxl would cut the table to them
    rows: list[list[str]] = []
    width = 1
    for cells in sheet.iter_rows(values_only=True):
        rows.append([cell_text(cell) for cell in cells])
        width = max(width, len(cells))
        if len(rows) * width > MAX_WORKBOOK_CELLS:
            raise InputError(f"{path} has a sheet with over {MAX_WORKBOOK_CELLS:,} cells, the limit. Save it as CSV.")
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().replace("\r", " ")
