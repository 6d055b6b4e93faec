"""The text of a table file, plain, packed or in a workbook, in blocks of whole lines."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from torchdemeter.errors import InputError
from torchdemeter.io.streams import ZIP_START, check_size, open_unpacked
from torchdemeter.io.text import read_text

BLOCK_BYTES = 8 << 20
MAX_ROW_BYTES = 8 << 20
MAX_BYTES = 16 << 30
MAX_WORKBOOK_BYTES = 256 << 20
MAX_WORKBOOK_CELLS = 10_000_000
EXPANSION_ALLOWANCE = 4 << 20


def read_sheets(path: Path) -> dict[str, Iterator[str]]:
    """Return each sheet's text by its title, with `\\n` for line ends. A text file is one untitled sheet."""
    with open_unpacked(path, MAX_BYTES, EXPANSION_ALLOWANCE) as file:
        is_workbook = file.read(4) == ZIP_START
    return _workbook_sheets(path, path.stat().st_size) if is_workbook else {"": _text_blocks(path)}


def cell_text(value: Any) -> str:
    """Spell a workbook's or a DataFrame's cell as a text file would: 1017.0 is `1017`."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return value.date().isoformat()
    return "" if value is None else str(value)


def _text_blocks(path: Path) -> Iterator[str]:
    rest = ""
    for piece in read_text(path, MAX_BYTES, EXPANSION_ALLOWANCE, BLOCK_BYTES):
        if "\0" in piece:
            raise InputError(f"{path} is not a text table or an .xlsx workbook. Save it as CSV (UTF-8) or .xlsx.")
        rest += piece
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


def _workbook_sheets(path: Path, size: int) -> dict[str, Iterator[str]]:
    import openpyxl  # a fifth of a second, which text files need not wait

    try:
        with open_unpacked(path, MAX_WORKBOOK_BYTES, EXPANSION_ALLOWANCE) as stream:
            file = io.BytesIO(stream.read())
        with warnings.catch_warnings(action="ignore"):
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
