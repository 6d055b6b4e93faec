"""The text of a table file, plain, gzipped or in a workbook, in blocks of whole lines."""

import codecs
import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import webencodings

from torchdemeter.errors import InputError
from torchdemeter.io.streams import check_size, open_unpacked

BLOCK_BYTES = 8 << 20
MAX_ROW_BYTES = 8 << 20
MAX_BYTES = 16 << 30
MAX_WORKBOOK_BYTES = 256 << 20
MAX_WORKBOOK_CELLS = 10_000_000
EXPANSION_ALLOWANCE = 4 << 20


def read_sheets(path: Path) -> dict[str, Iterator[str]]:
    """Return each sheet's text by its title, with `\\n` for line ends. A text file is one untitled sheet."""
    with open_unpacked(path, MAX_BYTES, EXPANSION_ALLOWANCE) as file:
        is_workbook = file.read(4) == b"PK\x03\x04"
    return _workbook_sheets(path, path.stat().st_size) if is_workbook else {"": _text_blocks(path)}


def cell_text(value: Any) -> str:
    """Spell a workbook's or a DataFrame's cell as a text file would: 1017.0 is `1017`."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return value.date().isoformat()
    return "" if value is None else str(value)


def _windows_text(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8, as Excel's plain CSV means them. U+FFFD is refused in the cells that are used."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    wrong = error.object[error.start : error.end]
    return wrong.decode("cp1252", "replace") if error.encoding == "utf-8" else "\N{REPLACEMENT CHARACTER}", error.end


codecs.register_error("torchdemeter.cp1252", _windows_text)


def _text_blocks(path: Path) -> Iterator[str]:
    pieces, _ = webencodings.iter_decode(_byte_blocks(path), "utf-8", errors="torchdemeter.cp1252")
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


def _byte_blocks(path: Path) -> Iterator[bytes]:
    with open_unpacked(path, MAX_BYTES, EXPANSION_ALLOWANCE) as file:
        yield from iter(partial(file.read, BLOCK_BYTES), b"")


def _workbook_sheets(path: Path, size: int) -> dict[str, Iterator[str]]:
    import openpyxl  # a fifth of a second, which text files need not wait

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            with zipfile.ZipFile(file) as archive:
                unpacked = sum(part.file_size for part in archive.infolist())
            check_size(path, unpacked, MAX_WORKBOOK_BYTES, size, EXPANSION_ALLOWANCE)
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
